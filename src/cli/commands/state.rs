//! `pxctl state`.

use crate::cli::args::{StackArgs, StateCommand, TransferArgs};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome, Result};
use crate::cli::saved_run::{SavedRun, open_stack};
use crate::cli::state_location::as_url;
use crate::engine::{Copied, Direction, Overwrite, Workspace, records_matching};
use crate::eval::Variables;
use crate::model::{Record, Stored, Value};
use crate::render::{count, safe};
use crate::state::{Location, Remote, Snapshot};

pub async fn run(console: &Console, command: StateCommand) -> Outcome {
    let open = |args: &StackArgs| open_stack(console, args, Variables::Optional);
    let open_to_change = |args: &StackArgs| -> Result<Workspace> { open(args).inspect(|_| console.catch_signals()) };
    match command {
        StateCommand::List(stack_args) => console.print(&list(&open(&stack_args)?.snapshot().await?)),
        StateCommand::Show { address, stack_args } => {
            let snapshot = open(&stack_args)?.snapshot().await?;
            for record in records_matching(snapshot.records.values(), &address.into())? {
                console.print(&describe(&record));
            }
        }
        StateCommand::Mv { from, to, stack_args, selectors } => {
            open_to_change(&stack_args)?.move_objects(&from, &to, &selectors.consents()).await?;
        }
        StateCommand::Rm { address, stack_args, selectors } => {
            open_to_change(&stack_args)?.release(&address, &selectors.consents()).await?;
        }
        StateCommand::Claim(stack_args) => {
            let workspace = open_to_change(&stack_args)?;
            workspace.claim().await?;
            let name = &workspace.name;
            console.print(&format!("Stack {name} now belongs to this folder, these files and this cluster.\n"));
        }
        StateCommand::Rebuild { lineage, stack_args } => {
            let workspace = open_to_change(&stack_args)?;
            let guests = count(workspace.rebuild(lineage.as_deref()).await?, "guest");
            let others = "Other objects carry no marker, so the next plan asks to adopt them.";
            console.print(&format!("Restored {guests} of stack {}. {others}\n", workspace.name));
        }
        StateCommand::Push(args) => transfer(console, &args, Direction::Push).await?,
        StateCommand::Pull(args) => transfer(console, &args, Direction::Pull).await?,
    }
    Ok(Exit::Done)
}

async fn transfer(console: &Console, args: &TransferArgs, direction: Direction) -> Result<()> {
    let flags = SavedRun::recall(&args.stack_args)?.stack_flags;
    let workspace = flags.open(console, &args.stack_args, Variables::Optional)?;
    let own = workspace.state.remote();
    // The environment's URL counts only if the stack has none of its own.
    let default = console.default_state().and_then(as_url).filter(|_| own.is_none());
    let url = args.url.as_deref().or(default).filter(|_| !flags.sandbox);
    let remote = url.map(|url| console.remote(url, &args.stack_args)).transpose()?.or(own.cloned());
    let own = own.filter(|own| remote.as_ref().is_some_and(|remote| is_other_end(own, remote, &args.stack_args)));
    let overwrite = if args.force { Overwrite::Anything } else { Overwrite::Older };
    console.catch_signals();
    let Copied { from, to, objects } = workspace.transfer(direction, own.cloned(), remote, overwrite).await?;
    let next = match to {
        Location::Remote { .. } => "Set PXCTL_STATE to that URL wherever pxctl runs",
        Location::File(_) => {
            SavedRun::forget_remote(&flags)?;
            "That file is used wherever PXCTL_STATE is not set"
        }
    };
    let objects = count(objects, "object");
    console.print(&format!("Copied {objects} to the state {to}, from the state {from}.\n"));
    console.print(&format!("{next}; the two are not kept in step.\n"));
    Ok(())
}

/// Whether a copy to or from `remote` has the stack's `own` store at its other end, rather than the stack's file.
/// Between two databases that takes `--state`, because a script that names one in PXCTL_STATE may rely on the file.
fn is_other_end(own: &Remote, remote: &Remote, args: &StackArgs) -> bool {
    let are_databases = matches!((own, remote), (Remote::Postgres(_), Remote::Postgres(_)));
    !own.is_same_as(remote) && (!are_databases || args.state.is_some())
}

fn list(snapshot: &Snapshot) -> String {
    let mut records: Vec<&Record> = snapshot.records.values().collect();
    records.sort_by_key(|record| &record.address);
    let width = records.iter().map(|record| record.address.to_string().chars().count()).max().unwrap_or(0);
    let line = |record: &Record| {
        let remark = if record.confirmed { "" } else { "  (unfinished)" };
        format!("{:width$}  {}{remark}\n", safe(&record.address), safe(record.key.id()))
    };
    records.into_iter().map(line).collect()
}

fn describe(record: &Record) -> String {
    const PROTECT: &str = "lifecycle.protect";
    let mut text = format!("{} is {}\n", safe(&record.address), safe(&record.key));
    let width = record.attributes.keys().map(String::len).fold(PROTECT.len(), usize::max);
    for (path, recorded) in &record.attributes {
        let value = match &recorded.value {
            Some(Stored::Value(json)) => Value::from_json(json).to_string(),
            Some(Stored::Digest(_)) => Value::SENSITIVE_TEXT.to_owned(),
            None => "(being written)".to_owned(),
        };
        text += &format!("  {:width$}  {}\n", safe(path), safe(value));
    }
    for (path, is_on) in [(PROTECT, record.protect), ("lifecycle.retain", record.retain)] {
        if is_on {
            text += &format!("  {path:width$}  true\n");
        }
    }
    text
}
