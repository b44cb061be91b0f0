//! `pxctl completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::args::Cli;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};

pub fn run(console: &Console, shell: Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pxctl", &mut script);
    console.print(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}
