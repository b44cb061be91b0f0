//! `pxctl man`.

use std::path::Path;

use clap::CommandFactory;

use crate::cli::args::Cli;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::engine::Error;

pub fn run(console: &Console, folder: Option<&Path>) -> Outcome {
    let mut page = Vec::new();
    let written = match folder {
        Some(folder) => std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder)),
        None => clap_mangen::Man::new(Cli::command()).render(&mut page),
    };
    written.map_err(|error| Error::io("write the man pages to", folder.unwrap_or(Path::new("stdout")), error))?;
    console.print(&String::from_utf8_lossy(&page));
    Ok(Exit::Done)
}
