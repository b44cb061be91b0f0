//! `state push` and `state pull`.

use super::args::TransferArgs;
use super::console::Console;
use super::failure::{Exit, Failure, Outcome};
use super::location::as_url;
use super::memory::Memory;
use super::workspace::{Variables, Workspace};
use crate::render::count;
use crate::state::{Header, HistoryEntry, Location, Snapshot, Store};

#[derive(Clone, Copy)]
pub enum Direction {
    Push,
    Pull,
}

/// What overwriting `present` with `copy` would lose. Each comes with its history.
fn loss(present: (&Snapshot, &[HistoryEntry]), copy: (&Snapshot, &[HistoryEntry])) -> Option<String> {
    let lineage = |snapshot: &Snapshot| snapshot.header.as_ref().map(|header| header.lineage.clone());
    if lineage(present.0) != lineage(copy.0) {
        let owned = count(present.0.records.len(), "object");
        return (!present.0.records.is_empty())
            .then(|| format!("is another stack's of the same name, and owns {owned}"));
    }
    let shared = present.1.iter().zip(copy.1).take_while(|(ours, theirs)| ours.is_same_as(theirs)).count();
    let newer = &present.1[shared..];
    let latest = newer.last()?;
    Some(format!(
        "has {} that the other lacks, the latest by {} at {}",
        count(newer.len(), "change"),
        latest.person,
        latest.time
    ))
}

pub async fn transfer(console: &Console, args: &TransferArgs, direction: Direction) -> Outcome {
    let workspace = Workspace::recall(console, &args.place, Variables::Optional)?;
    if workspace.place.sandbox {
        return Err(Failure::new("the sandbox keeps its states to itself, and touches no database")
            .hint("to copy the real stack's state, name its manifests with -f and leave --sandbox out"));
    }
    let named = args.url.as_deref().or(console.default_state().and_then(as_url));
    let remote = match (&workspace.state, named) {
        (Location::Postgres { .. }, _) if args.url.is_none() => workspace.state.clone(),
        (_, Some(url)) => Location::Postgres {
            database: Box::new(console.database(url, &args.place)?),
            stack: workspace.name.clone(),
        },
        (_, None) => return Err(Failure::new("no database is named").hint("pass its URL, or set PXCTL_STATE")),
    };
    let local = Location::File(workspace.file.clone());
    let (from, to) = match direction {
        Direction::Push => (&local, &remote),
        Direction::Pull => (&remote, &local),
    };
    let nothing = || Failure::new(format!("there is no state {from} to copy"));
    Store::read(from).await?.header.ok_or_else(nothing)?;
    // Locked too, so that no apply is halfway through it.
    let source = workspace.lock_at(console, from).await?;
    let (mut snapshot, history) = (source.snapshot().await?, source.history().await?);
    let recorded = snapshot.header.clone().ok_or_else(nothing)?;
    workspace.header_at(from, &snapshot, &recorded.origin.cluster)?;
    snapshot.header = Some(Header { origin: workspace.origin_at(to, &recorded.origin.cluster), ..recorded });
    let target = workspace.lock_at(console, to).await?;
    if let Some(loss) =
        loss((&target.snapshot().await?, &target.history().await?), (&snapshot, &history)).filter(|_| !args.force)
    {
        let failure = Failure::refusal(format!("nothing was copied: the state {to} {loss}"));
        return Err(failure.hint("pass --force to overwrite it all the same"));
    }
    target.replace(&snapshot, &history).await?;
    let next = if let Location::Postgres { database, .. } = to {
        source.set_pushed_to(Some(database)).await?;
        "Set PXCTL_STATE to that URL wherever pxctl runs"
    } else {
        Memory::forget_database(&workspace.place)?;
        "That file is used wherever PXCTL_STATE is not set"
    };
    let objects = count(snapshot.records.len(), "object");
    console.print(&format!("Copied {objects} to the state {to}.\n{next}; the two are not kept in step.\n"));
    Ok(Exit::Done)
}
