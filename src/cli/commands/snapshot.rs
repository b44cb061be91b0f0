//! `pxctl snapshot`.

use super::operation;
use crate::cli::args::{Format, SnapshotCommand, StackArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::saved_run::open_stack;
use crate::eval::Variables;
use crate::model::Operation;
use crate::plan::Id;
use crate::render::{snapshots_json, snapshots_text};

pub async fn run(console: &Console, command: SnapshotCommand) -> Outcome {
    match command {
        SnapshotCommand::Create { id, name, args } => {
            let name = name.unwrap_or_else(Operation::new_snapshot_name);
            operation::run(console, id, Operation::Snapshot { name }, args).await
        }
        SnapshotCommand::Rollback { id, name, args } => {
            operation::run(console, id, Operation::Rollback { name }, args).await
        }
        SnapshotCommand::Delete { id, name, args } => {
            operation::run(console, id, Operation::DeleteSnapshot { name }, args).await
        }
        SnapshotCommand::List { id, name, format, stack_args } => list(console, id, name, format, &stack_args).await,
    }
}

async fn list(console: &Console, id: Option<Id>, name: Option<String>, format: Format, args: &StackArgs) -> Outcome {
    let workspace = open_stack(console, args, Variables::Optional)?;
    console.catch_signals();
    let mut guests = workspace.guest_snapshots(id.as_ref()).await?;
    for snapshots in guests.iter_mut().filter_map(|guest| guest.snapshots.as_mut().ok()) {
        snapshots.retain(|snapshot| name.as_ref().is_none_or(|name| snapshot.name == *name));
    }
    console.print(&match format {
        Format::Text => snapshots_text(&guests, &console.secrets),
        Format::Json => snapshots_json(&workspace.name, &guests, &console.secrets),
    });
    Ok(if guests.iter().all(|guest| guest.snapshots.is_ok()) { Exit::Done } else { Exit::Deferred })
}
