//! Showing an apply: a live line for each running step at a terminal, and plain lines in a log.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::console::{Stdout, say};
use crate::apply::Event;
use crate::model::{Address, Secrets};
use crate::render::{Position, event_line, events, safe};

const STEP: &str = "{spinner} {prefix}: {wide_msg} {elapsed}";
const TRANSFER: &str = "{spinner} {prefix}: {msg} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}";
const STREAM: &str = "{spinner} {prefix}: {wide_msg} {bytes} {bytes_per_sec}";

/// Shows the steps of an apply.
pub struct Progress {
    /// Absent in a log.
    screen: Option<MultiProgress>,
    bars: Mutex<HashMap<Address, ProgressBar>>,
    position: Mutex<Position>,
    secrets: Secrets,
    events: Option<Stdout>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()).progress_chars("=> ")
}

impl Progress {
    pub fn new(secrets: Secrets, events: Option<Stdout>) -> Self {
        // Events on the same terminal would tear the live lines.
        let is_free = events.is_none() || !std::io::stdout().is_terminal();
        let screen =
            (std::io::stderr().is_terminal() && is_free).then(MultiProgress::new).filter(|screen| !screen.is_hidden());
        Self { screen, bars: Mutex::default(), position: Mutex::default(), secrets, events }
    }

    pub fn say(&self, line: &str) {
        let line = self.secrets.scrub(line);
        let Some(screen) = &self.screen else { return say(&line) };
        // Not `suspend`, which panics if the terminal closes while it draws.
        _ = match AutoStream::choice(&std::io::stderr()) {
            ColorChoice::Never => screen.println(strip_str(&line).to_string()),
            _ => screen.println(line),
        };
    }

    /// Counts anew, up to this many changes.
    pub fn begin(&self, total: usize) {
        *self.position.lock().unwrap_or_else(PoisonError::into_inner) = Position { ended: 0, total };
    }

    fn position_after(&self, event: &Event) -> Position {
        let mut position = self.position.lock().unwrap_or_else(PoisonError::into_inner);
        if matches!(event, Event::Done { .. } | Event::Stopped { .. }) {
            position.ended += 1;
        }
        *position
    }

    pub fn show(&self, event: Event) {
        let mut bars = self.bars.lock().unwrap_or_else(PoisonError::into_inner);
        let position = self.position_after(&event);
        if let Some((stdout, line)) =
            self.events.as_ref().and_then(|to| Some((to, events::step(&event, position, &self.secrets)?)))
        {
            stdout.print(&line);
        }
        match (&event, &self.screen) {
            (Event::Doing { address, what }, Some(screen)) => {
                let bar = bars
                    .entry((*address).clone())
                    .or_insert_with(|| screen.add(ProgressBar::no_length()).with_prefix(safe(address)));
                bar.set_style(style(STEP));
                bar.set_message(safe(self.secrets.scrub(what)));
                bar.reset_elapsed();
                return bar.enable_steady_tick(Duration::from_millis(100));
            }
            (Event::Progress { address, phase, done, total }, Some(_)) if let Some(bar) = bars.get(address) => {
                if bar.message() != *phase {
                    bar.reset();
                    bar.set_style(style(if total.is_some() { TRANSFER } else { STREAM }));
                    bar.set_message((*phase).to_owned());
                    bar.set_length(total.unwrap_or_default());
                }
                bar.set_position(*done);
            }
            (Event::Done { address, .. } | Event::Stopped { address, .. }, Some(screen))
                if let Some(bar) = bars.remove(address) =>
            {
                bar.finish_and_clear();
                screen.remove(&bar);
            }
            _ => {}
        }
        if let Some(line) = event_line(&event, position) {
            self.say(&line);
        }
    }
}
