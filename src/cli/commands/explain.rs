//! `pxctl explain`.

use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::render;

pub fn run(console: &Console, path: Option<&str>) -> Outcome {
    let text = path.map_or_else(|| Ok(render::contents()), render::explain);
    console.print(&text.map_err(Failure::from)?);
    Ok(Exit::Done)
}
