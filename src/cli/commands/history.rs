//! `pxctl history`.

use crate::cli::args::{Format, HistoryArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack;
use crate::eval::Variables;
use crate::render::{history_json, history_text};

pub async fn run(console: &Console, args: HistoryArgs) -> Outcome {
    let workspace = open_stack(console, &args.stack_args, Variables::Optional)?;
    let entries = workspace.history(args.id.as_ref()).await?;
    let latest = &entries[entries.len().saturating_sub(args.limit.unwrap_or(usize::MAX))..];
    console.print(&match args.format {
        Format::Text if entries.is_empty() => format!("Stack {} has changed nothing yet.\n", workspace.name),
        Format::Text => history_text(latest),
        Format::Json => history_json(&workspace.name, latest),
    });
    Ok(Exit::Done)
}
