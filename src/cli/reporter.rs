//! Showing what the engine reports.

use std::sync::Arc;

use super::console::{Console, say};
use super::progress::Progress;
use crate::engine::doctor::{Finding, Verdict};
use crate::engine::{Event, Frontend, Listener, Proposal};
use crate::render::{CommandLine, Heading, Tone, note_text, reason_lines, safe};

struct Reporter {
    console: Console,
    progress: Progress,
}

impl Console {
    /// What the engine gets of this process.
    pub fn frontend(&self) -> Frontend {
        let progress = Progress::new(self.secrets.clone(), self.events());
        Frontend {
            environment: self.environment.clone(),
            secrets: self.secrets.clone(),
            person: self.person(),
            listener: Arc::new(Reporter { console: self.clone(), progress }),
            interrupt: self.interrupt.clone(),
            abort: self.abort.clone(),
        }
    }
}

/// What the first line of a plan says.
pub fn heading(Proposal { host, version, round, .. }: &Proposal) -> Heading {
    Heading { host: host.as_deref().unwrap_or("the sandbox").to_owned(), version: *version, round: *round }
}

impl Reporter {
    fn print_finding(&self, Finding { verdict, subject, text }: &Finding) {
        let word = match verdict {
            Verdict::Passed => Tone::Good.paint("ok  "),
            Verdict::Doubtful => Tone::Doubtful.paint("warn"),
            Verdict::Failed => Tone::Bad.paint("FAIL"),
        };
        let lines: Vec<String> = self.console.secrets.scrub(text).lines().map(safe).collect();
        self.console.print(&format!("{word}  {subject:11}  {}\n", lines.join(&format!("\n{:19}", ""))));
    }
}

impl Listener for Reporter {
    fn notice(&self, event: Event) {
        let console = &self.console;
        match event {
            Event::Loaded(sources) => console.quote_from(sources),
            Event::Warning(warning) => console.report(std::slice::from_ref(warning)),
            Event::Note(text) => say(&safe(console.secrets.scrub(text))),
            Event::PlanNote(note) => self.notice(Event::Note(&note_text(note, &CommandLine))),
            Event::Forgotten(reason) => self.notice(Event::Note(&reason_lines(reason, &CommandLine).join("; "))),
            Event::Applying { changes } => self.progress.begin(changes),
            Event::Step(step) => self.progress.show(step),
            Event::Interrupting => {
                self.progress.say("Interrupted: finishing the steps under way. Press Ctrl-C again to leave at once.");
            }
            Event::Moved { from, to } => console.print(&format!("Moved {} to {}.\n", safe(from), safe(to))),
            Event::NoLongerManaged { address, key } => {
                console.print(&format!("{} ({}) is no longer managed; it stays as it is.\n", safe(address), safe(key)));
            }
            Event::Finding(finding) => self.print_finding(finding),
        }
    }
}
