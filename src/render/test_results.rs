//! The results of tests, as text and as JUnit XML.

use std::path::Path;
use std::time::Duration;

use anstream::adapter::strip_str;

use super::style::{BOLD, Tone, count, paint, safe};
use crate::engine::testing::{StepOutcome, StepReport};
use crate::model::{Diagnostics, Secrets};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Passed,
    Failed,
    Skipped,
    Invalid,
}

/// One step, in words that hold no secret.
struct Case {
    name: String,
    mark: Mark,
    /// The first thing that is wrong.
    message: String,
    /// All that is wrong, with colours.
    details: String,
    took: Duration,
}

/// The steps of one file.
struct Suite {
    name: String,
    cases: Vec<Case>,
}

/// Every step so far.
#[derive(Default)]
pub struct TestResults(Vec<Suite>);

impl TestResults {
    /// Begins a file, and returns its heading.
    pub fn begin(&mut self, path: &Path) -> String {
        let name = safe(path.display());
        let heading = format!("{}\n", paint(BOLD, &name));
        self.0.push(Suite { name, cases: Vec::new() });
        heading
    }

    /// Adds a step to the latest file, and returns its lines.
    pub fn add(&mut self, StepReport { name, outcome, sources, took }: StepReport, secrets: &Secrets) -> String {
        let (mark, word, failures) = match outcome {
            StepOutcome::Passed => (Mark::Passed, Tone::Good.paint("ok  "), Diagnostics::new()),
            StepOutcome::Skipped => (Mark::Skipped, Tone::Doubtful.paint("skip"), Diagnostics::new()),
            StepOutcome::Failed(failures) => (Mark::Failed, Tone::Bad.paint("FAIL"), failures),
            StepOutcome::Invalid(faults) => (Mark::Invalid, Tone::Bad.paint("FAIL"), faults),
        };
        let case = Case {
            name: safe(secrets.scrub(name)),
            mark,
            message: failures.first().map(|first| safe(secrets.scrub(&first.message))).unwrap_or_default(),
            details: super::diagnostics(&failures, sources, secrets),
            took,
        };
        let mut text = format!("  {word}  {}\n", case.name);
        if !failures.is_empty() {
            text.push('\n');
            text.extend(case.details.lines().map(|line| format!("    {line}").trim_end().to_owned() + "\n"));
            text.push('\n');
        }
        if let Some(suite) = self.0.last_mut() {
            suite.cases.push(case);
        }
        text
    }

    fn cases(&self) -> Vec<&Case> {
        self.0.iter().flat_map(|suite| &suite.cases).collect()
    }

    pub fn have_passed(&self) -> bool {
        self.cases().iter().all(|case| case.mark == Mark::Passed)
    }

    /// The last line.
    pub fn summary(&self) -> String {
        let cases = self.cases();
        let failed = number(&cases, Mark::Failed) + number(&cases, Mark::Invalid);
        let mut line = format!("{} passed", count(number(&cases, Mark::Passed), "step"));
        for (number, word) in [(failed, "failed"), (number(&cases, Mark::Skipped), "skipped")] {
            if number > 0 {
                line += &format!(", {number} {word}");
            }
        }
        format!("\n{line}, in {}.\n", count(self.0.len(), "file"))
    }

    /// A suite for each file, and a case for each step.
    pub fn junit(&self) -> String {
        let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", totals(&self.cases()));
        for Suite { name, cases } in &self.0 {
            let file = escaped(name);
            xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(&Vec::from_iter(cases)));
            xml.extend(cases.iter().map(|case| case_xml(case, &file)));
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>\n"
    }
}

fn number(cases: &[&Case], mark: Mark) -> usize {
    cases.iter().filter(|case| case.mark == mark).count()
}

fn totals(cases: &[&Case]) -> String {
    let [failures, errors, skipped] = [Mark::Failed, Mark::Invalid, Mark::Skipped].map(|mark| number(cases, mark));
    let (tests, time) = (cases.len(), cases.iter().map(|case| case.took).sum::<Duration>().as_secs_f64());
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="{time:.3}""#)
}

fn case_xml(Case { name, mark, message, details, took }: &Case, file: &str) -> String {
    let start = format!(r#"<testcase name="{}" classname="{file}" time="{:.3}""#, escaped(name), took.as_secs_f64());
    let problem =
        |tag| format!(r#"<{tag} message="{}">{}</{tag}>"#, escaped(message), escaped(&strip_str(details).to_string()));
    let content = match mark {
        Mark::Passed => return format!("    {start}/>\n"),
        Mark::Skipped => r#"<skipped message="an earlier step has failed"/>"#.to_owned(),
        Mark::Failed => problem("failure"),
        Mark::Invalid => problem("error"),
    };
    format!("    {start}>\n      {content}\n    </testcase>\n")
}

/// For an attribute or an element. XML 1.0 has no way to write some characters.
fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '<' | '>' | '"' => format!("&#{};", u32::from(c)),
        '\n' | '\t' => c.to_string(),
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}
