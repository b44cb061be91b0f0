//! `pxctl schema`.

use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::render;

pub fn run(console: &Console) -> Outcome {
    console.print(&format!("{:#}\n", render::json_schema()));
    Ok(Exit::Done)
}
