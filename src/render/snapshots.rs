//! The snapshots of guests as text and as JSON, and the way back from a change that stopped.

use serde_json::{Value as Json, json};

use super::style::{pretty_json, safe, shell_word, table};
use crate::engine::{GuestSnapshots, WayBack};
use crate::model::{Diagnostic, Secrets, utc};
use crate::plan::Id;
use crate::resource::SnapshotEntry;

fn remarks(snapshot: &SnapshotEntry, secrets: &Secrets) -> String {
    let marks = [
        (snapshot.is_current, "current"),
        (snapshot.has_memory, "with memory"),
        (snapshot.is_incomplete, "incomplete"),
    ];
    let marks: Vec<&str> = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word).collect();
    let description = secrets.scrub(&snapshot.description);
    let first_line = description.lines().next().unwrap_or_default();
    if marks.is_empty() { first_line.to_owned() } else { format!("({}) {first_line}", marks.join(", ")) }
}

pub fn snapshots_text(guests: &[GuestSnapshots], secrets: &Secrets) -> String {
    let (mut rows, mut unread) = (Vec::new(), String::new());
    for GuestSnapshots { address, key, snapshots } in guests {
        match snapshots {
            Ok(snapshots) => rows.extend(snapshots.iter().map(|it| {
                [address.to_string(), key.id().to_owned(), it.name.clone(), utc(it.created), remarks(it, secrets)]
            })),
            Err(why) => unread += &format!("{} cannot be read: {}\n", safe(address), safe(secrets.scrub(why))),
        }
    }
    match (rows.is_empty(), unread.is_empty()) {
        (true, true) => "No snapshots.\n".to_owned(),
        (true, false) => unread,
        (false, _) => {
            table([["GUEST", "VMID", "SNAPSHOT", "TAKEN", ""].map(str::to_owned)].into_iter().chain(rows)) + &unread
        }
    }
}

pub fn snapshots_json(stack: &str, guests: &[GuestSnapshots], secrets: &Secrets) -> String {
    let snapshot = |it: &SnapshotEntry| {
        json!({
            "name": it.name, "time": utc(it.created).replace(" UTC", "Z").replace(' ', "T"), "parent": it.parent,
            "description": secrets.scrub(&it.description), "current": it.is_current, "memory": it.has_memory,
            "incomplete": it.is_incomplete,
        })
    };
    let guest = |GuestSnapshots { address, key, snapshots }: &GuestSnapshots| {
        json!({
            "address": address,
            "vmid": key.vmid(),
            "snapshots": snapshots.as_ref().ok().map(|all| all.iter().map(snapshot).collect::<Json>()),
            "error": snapshots.as_ref().err().map(|why| secrets.scrub(why)),
        })
    };
    pretty_json(&json!({ "format_version": 1, "stack": stack, "guests": guests.iter().map(guest).collect::<Json>() }))
}

/// The command that rolls a guest back. `stack_flags` say which stack it is about.
pub fn way_back_warning(WayBack { address, key, snapshot }: &WayBack, stack_flags: &str) -> Diagnostic {
    let (id, name) = (shell_word(Id::of(address, Some(key))), shell_word(snapshot));
    Diagnostic::warning(format!("the change of {address} did not finish, and snapshot {snapshot} has it as it was"))
        .hint(format!("to roll it back, run `pxctl snapshot rollback {id} {name} --allow-destroy {id} {stack_flags}`"))
}
