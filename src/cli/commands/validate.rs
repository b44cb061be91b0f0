//! `pxctl validate`.

use crate::cli::args::StackArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::SavedRun;
use crate::engine::{self};
use crate::eval::Variables;
use crate::render::count;

pub fn run(console: &Console, args: &StackArgs) -> Outcome {
    let flags = SavedRun::recall(args)?.stack_flags;
    flags.require_manifests(args)?;
    let loaded = engine::validate(&console.frontend(), &flags.manifests(console, args, Variables::Optional)?)?;
    let resources = count(loaded.survey.instances.len(), "resource");
    console.print(&format!("Valid: {resources} in {}.\n", count(loaded.stack.manifests.len(), "file")));
    Ok(Exit::Done)
}
