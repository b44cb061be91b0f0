//! `pxctl fmt`.

use std::path::PathBuf;

use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::engine::formatting::{Formatting, Mode, format};
use crate::render::safe;

pub fn run(console: &Console, paths: &[PathBuf], check: bool) -> Outcome {
    let mode = if check { Mode::Check } else { Mode::Rewrite };
    let Formatting { changed, errors } = format(&console.frontend(), paths, mode);
    for path in &changed {
        console.print(&format!("{}\n", safe(path.display())));
    }
    if !errors.is_empty() {
        return Err(Failure { exit: Exit::Error, diagnostics: errors });
    }
    Ok(if check && !changed.is_empty() { Exit::Changes } else { Exit::Done })
}
