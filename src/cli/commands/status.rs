//! `pxctl status`.

use crate::cli::args::{Format, StatusArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack;
use crate::engine::status::{Agents, Depth};
use crate::eval::Variables;
use crate::plan::OwnedObject;
use crate::render::{status_json, status_text};

pub async fn run(console: &Console, args: StatusArgs) -> Outcome {
    let workspace = open_stack(console, &args.stack_args, Variables::Required)?;
    let depth = if args.quick { Depth::Quick } else { Depth::WithSnapshotsAndBackups };
    let agents = if args.ask_agents { Agents::Ask } else { Agents::Leave };
    console.catch_signals();
    let status = workspace.status(args.id.as_ref(), depth, agents).await?;
    console.print(&match args.format {
        Format::Text => status_text(&status, &console.secrets),
        Format::Json => status_json(&status, &console.secrets),
    });
    Ok(if !args.detailed_exitcode {
        Exit::Done
    } else if status.objects().any(|object| object.has_drifted() || object.awaits_restart()) {
        Exit::Changes
    } else if status.objects().any(OwnedObject::is_unknown) {
        Exit::Deferred
    } else {
        Exit::Done
    })
}
