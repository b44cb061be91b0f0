//! The commands that describe pxctl itself.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use super::console::Console;
use super::failure::{Exit, Failure, Outcome};
use crate::render;

pub fn explain(console: &Console, path: Option<&str>) -> Outcome {
    let text = path.map_or_else(|| Ok(render::contents()), render::explain);
    console.print(&text.map_err(|diagnostic| Failure { exit: Exit::Error, diagnostics: vec![diagnostic] })?);
    Ok(Exit::Done)
}

pub fn schema(console: &Console) -> Exit {
    console.print(&format!("{:#}\n", render::json_schema()));
    Exit::Done
}

pub fn completions(console: &Console, shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "pxctl", &mut script);
    console.print(&String::from_utf8_lossy(&script));
    Exit::Done
}

pub fn man(console: &Console, folder: Option<&Path>) -> Outcome {
    let mut page = Vec::new();
    let written = match folder {
        Some(folder) => std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder)),
        None => clap_mangen::Man::new(Cli::command()).render(&mut page),
    };
    written.map_err(|error| Failure::io("write the man pages to", folder.unwrap_or(Path::new("stdout")), error))?;
    console.print(&String::from_utf8_lossy(&page));
    Ok(Exit::Done)
}
