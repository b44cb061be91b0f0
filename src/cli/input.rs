//! Reading lines from the terminal or a pipe.

use std::io::{BufRead, Write};

use super::console::{Console, say};
use crate::engine::{Error, Result};

impl Console {
    /// The next line of stdin, trimmed. Returns `None` at the end of the input.
    pub async fn read_line(&self, prompt: &str) -> Result<Option<String>> {
        _ = write!(anstream::stderr(), "{prompt}");
        let read = tokio::task::spawn_blocking(|| std::io::stdin().lock().lines().next());
        let outcome = self.interrupt.run_until_cancelled(read).await.map(|line| line.ok().flatten());
        // No Enter has ended the prompt's line.
        if !prompt.is_empty() && !matches!(outcome, Some(Some(_))) {
            say("");
        }
        let line = outcome.ok_or(Error::Interrupted)?;
        let line = line.transpose().map_err(|error| Error::failed(format!("cannot read the input: {error}")))?;
        Ok(line.map(|line| line.trim_start_matches('\u{feff}').trim().to_owned()))
    }

    /// Asks without showing what is typed. Returns `None` if there is no terminal that can hide it.
    pub async fn ask_for_secret(&self, question: &str) -> Result<Option<String>> {
        let Some(_hidden) = self.is_interactive().then(HiddenInput::begin).flatten() else { return Ok(None) };
        let answer = self.ask(question).await?;
        self.secrets.add(&answer);
        Ok(Some(answer))
    }
}

/// Keeps the terminal from showing what is typed, until it is dropped.
#[cfg(unix)]
struct HiddenInput(rustix::termios::Termios);

#[cfg(unix)]
impl HiddenInput {
    fn begin() -> Option<Self> {
        use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
        let original = tcgetattr(std::io::stdin()).ok()?;
        let mut hidden = original.clone();
        hidden.local_modes.remove(LocalModes::ECHO);
        hidden.local_modes.insert(LocalModes::ECHONL);
        tcsetattr(std::io::stdin(), OptionalActions::Now, &hidden).ok()?;
        Some(Self(original))
    }
}

#[cfg(unix)]
impl Drop for HiddenInput {
    fn drop(&mut self) {
        _ = rustix::termios::tcsetattr(std::io::stdin(), rustix::termios::OptionalActions::Now, &self.0);
    }
}

#[cfg(not(unix))]
struct HiddenInput;

#[cfg(not(unix))]
impl HiddenInput {
    fn begin() -> Option<Self> {
        None
    }
}
