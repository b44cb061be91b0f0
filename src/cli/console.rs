//! The terminal and the environment.

use std::collections::HashMap;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::failure::{Exit, Failure, Outcome};
use crate::engine::Result;
use crate::model::{Diagnostic, Secrets, Sources};
use crate::render;

/// The process's streams and environment. A clone is the same console.
#[derive(Clone)]
pub struct Console {
    pub environment: Arc<HashMap<String, String>>,
    pub secrets: Secrets,
    /// Cancelled by the first Ctrl-C: nothing new starts.
    pub interrupt: CancellationToken,
    /// Cancelled by the second: nothing is waited for.
    pub abort: CancellationToken,
    /// Those that log lines are scrubbed of: the secrets of the latest run.
    logged_secrets: Arc<Mutex<Secrets>>,
    sources: Arc<Mutex<Sources>>,
    stdout: Stdout,
    /// Stdout has an event on each line, and nothing else.
    streaming: Arc<AtomicBool>,
}

/// Remembers why a result could not be written.
#[derive(Clone, Default)]
pub struct Stdout(Arc<OnceLock<std::io::Error>>);

impl Stdout {
    pub fn print(&self, text: &str) {
        let mut stdout = anstream::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            // A reader that has left wants no more.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => _ = self.0.set(error),
            _ => {}
        }
    }
}

/// Writes a line to stderr. A stream that is closed is no reason to abandon an apply.
pub fn say(line: &str) {
    _ = writeln!(anstream::stderr(), "{line}");
}

/// Scrubs log lines, which may quote the server.
struct Log(Secrets);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        say(&render::safe(self.0.scrub(String::from_utf8_lossy(bytes).trim_end())));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Console {
    pub fn new(verbosity: u8) -> Self {
        let secrets = Secrets::default();
        let level =
            [LevelFilter::WARN, LevelFilter::INFO].get(usize::from(verbosity)).copied().unwrap_or(LevelFilter::DEBUG);
        let logged_secrets = Arc::new(Mutex::new(secrets.clone()));
        let known = logged_secrets.clone();
        let lines = tracing_subscriber::fmt::layer()
            .without_time()
            .with_target(false)
            .with_writer(move || Log(known.lock().unwrap_or_else(PoisonError::into_inner).clone()));
        // Only pxctl's own lines: a library's might show a header.
        _ = tracing_subscriber::registry().with(lines).with(Targets::new().with_target("pxctl", level)).try_init();
        let readable =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self {
            environment: Arc::new(readable.collect()),
            secrets,
            logged_secrets,
            interrupt: CancellationToken::new(),
            abort: CancellationToken::new(),
            sources: Arc::default(),
            stdout: Stdout::default(),
            streaming: Arc::default(),
        }
    }

    /// The same console without the secrets so far, for a process that does one run after another.
    pub fn for_next_run(&self) -> Self {
        let secrets = Secrets::default();
        self.logged_secrets.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&secrets);
        Self { secrets, ..self.clone() }
    }

    /// Writes a result to stdout.
    pub fn print(&self, text: &str) {
        self.stdout.print(text);
    }

    pub fn stream_events(&self) {
        self.streaming.store(true, Ordering::Relaxed);
    }

    /// Where events go, if they are asked for.
    pub fn events(&self) -> Option<Stdout> {
        self.streaming.load(Ordering::Relaxed).then(|| self.stdout.clone())
    }

    /// How a command ends. Output that was lost does not stop its work, but a script must not take it for whole.
    pub fn conclude(&self, outcome: Outcome) -> Exit {
        let exit = outcome.unwrap_or_else(|failure| self.fail(failure));
        self.events().inspect(|events| events.print(&render::events::end(exit as u8)));
        let Some(error) = self.stdout.0.get() else { return exit };
        let failed = self.fail(Failure::new(format!("cannot write to stdout: {error}")));
        if matches!(exit, Exit::Done | Exit::Changes) { failed } else { exit }
    }

    /// Remembers the files that diagnostics will point into.
    pub fn quote_from(&self, sources: &Sources) {
        self.sources.lock().unwrap_or_else(PoisonError::into_inner).clone_from(sources);
    }

    pub fn report(&self, diagnostics: &[Diagnostic]) {
        let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(events) = self.events() {
            diagnostics.iter().for_each(|it| events.print(&render::events::diagnostic(it, &sources, &self.secrets)));
        }
        if !diagnostics.is_empty() {
            say(render::diagnostics(diagnostics, &sources, &self.secrets).trim_end());
        }
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.report(&[Diagnostic::warning(message)]);
    }

    pub fn fail(&self, failure: Failure) -> Exit {
        self.report(&failure.diagnostics);
        failure.exit
    }

    pub fn is_interactive(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// The line that the user types, trimmed.
    pub async fn ask(&self, question: &str) -> Result<String> {
        Ok(self.read_line(&format!("{question} ")).await?.unwrap_or_default())
    }

    pub async fn confirm(&self, question: &str) -> Result<bool> {
        Ok(matches!(self.ask(&format!("{question} [y/N]")).await?.to_lowercase().as_str(), "y" | "yes"))
    }
}
