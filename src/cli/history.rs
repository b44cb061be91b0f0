//! `history`.

use super::args::{Format, HistoryArgs};
use super::console::Console;
use super::failure::{Exit, Failure, Outcome};
use super::sensitive::Sensitive;
use super::workspace::{Variables, Workspace};
use crate::model::Key;
use crate::plan::Id;
use crate::render::{history_json, history_text};
use crate::state::{HistoryEntry, Store};

pub async fn history(console: &Console, args: HistoryArgs) -> Outcome {
    let workspace = Workspace::recall(console, &args.place, Variables::Optional)?;
    let mut history_entries = Store::read_history(&workspace.state).await?;
    // What was marked since the last apply is still in the state.
    Sensitive::of(&workspace, console, &workspace.read(console).await?).conceal_history(&mut history_entries);
    if let Some(id) = &args.id {
        history_entries.retain(|history_entry: &HistoryEntry| match id {
            Id::Number(vmid) => history_entry.key == Some(Key::guest(*vmid)),
            Id::Selector(selector) => {
                history_entry.from.iter().chain([&history_entry.address]).any(|address| selector.matches(address))
            }
            Id::Word(word) => *word == workspace.name,
        });
        if history_entries.is_empty() {
            return Err(Failure::new(format!("the history of stack {} has nothing about {id}", workspace.name)));
        }
    }
    let latest = &history_entries[history_entries.len().saturating_sub(args.limit.unwrap_or(usize::MAX))..];
    console.print(&match args.format {
        Format::Text if history_entries.is_empty() => format!("Stack {} has changed nothing yet.\n", workspace.name),
        Format::Text => history_text(latest),
        Format::Json => history_json(&workspace.name, latest),
    });
    Ok(Exit::Done)
}
