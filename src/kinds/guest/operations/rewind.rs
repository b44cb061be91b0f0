//! What a rollback and a restore share: both give a guest an earlier config, and the record has to follow.

use std::collections::BTreeSet;

use crate::kinds::guest::config::{Config, Drive, Guest};
use crate::kinds::guest::{GuestContext, GuestMemory, Guests, slot_name};
use crate::model::{Marks, Record, Stored, Value};
use crate::resource::{DataLoss, Diff, Live, Reader, Step};

const PASSWORD: &str = "cloud_init.password";
const MOST_LISTED: usize = 8;

/// What a disk loses when it goes back to `moment`. It is named after the slot, since a restore renames the volume.
pub fn later_writes(guest: &Guest, drive: &Drive, moment: &str) -> DataLoss {
    let owner = if guest.may_own(drive) { "" } else { ", which is not this guest's own" };
    let name = format!("all that was written to {} since {moment}", drive.slot);
    DataLoss { detail: Some(format!("{}{owner}", drive.volume)), ..name.into() }
}

/// Adds which settings go back to those of `earlier`. Their values are not shown, since any may have been a secret.
pub fn add_settings(kind: &Guests, guest: &Guest, earlier: &Config, diff: &mut Diff) {
    let (now, then) = (kind.flatten(guest.config.current(), ""), kind.flatten(&earlier.options, ""));
    let paths: BTreeSet<&str> = now.keys().chain(then.keys()).map(String::as_str).collect();
    let is_in_odd_slot =
        |path: &str| path.rsplit_once('.').is_some_and(|(slot, _)| now.contains_key(slot) != then.contains_key(slot));
    let differs = |path: &&str| now.get(*path) != then.get(*path) && !is_in_odd_slot(path);
    // A restore renames volumes, and Proxmox shows no password.
    let is_telling =
        |path: &&str| slot_name(path) != "volume" && (*path != PASSWORD || now.has(path) != then.has(path));
    let changed: Vec<&str> = paths.into_iter().filter(differs).filter(is_telling).collect();
    let listed = changed[..changed.len().min(MOST_LISTED)].join(", ");
    match changed.len() {
        0 => {}
        1..=MOST_LISTED => diff.pending_work.push(format!("put back {listed}")),
        all => diff.pending_work.push(format!("put back {listed} and {} more", all - MOST_LISTED)),
    }
    if !changed.is_empty() {
        diff.note("the next apply sets again what the manifest declares, unless that is put back too");
    }
    if guest.config.in_force.is_some() {
        diff.lose("its pending changes");
    }
}

/// Forgets which cloud-init password pxctl last wrote, unless `earlier` has that very one. Proxmox does not report a
/// password, so no later plan could tell that an old one is back.
pub async fn minding_password(reader: &Reader, guest: Option<&Guest>, earlier: &Config, step: Step) -> Step {
    let Some(hash) = earlier.get("cipassword") else { return step };
    if let Some(guest) = guest
        && let Ok(dump) = reader.query(guest.path("/cloudinit/dump"), "type", "user").await
        && dump.as_str().is_some_and(|text| text.lines().any(|line| line.strip_prefix("password: ") == Some(hash)))
    {
        return step;
    }
    step.writing(PASSWORD)
}

/// Records the guest as it now is. What differs from the manifest is then a change to apply, and not someone's drift
/// that could be healed unasked.
pub fn settle(kind: &Guests, resource: &GuestContext, live: &Live, guest: &Guest, record: &mut Record) {
    for (path, kept) in record.attributes.iter_mut().filter(|(path, _)| kind.option(path).is_some()) {
        let Some(field) = kind.schema.field(path).filter(|field| field.name != "import_from") else { continue };
        kept.value = match (kept.value.take(), live.attributes.get(path)) {
            (Some(stored), Some(_)) if field.write_only || field.is_branch() => Some(stored),
            (Some(Stored::Value(json)), value) if field.satisfied_by(&Value::from_json(&json), value) => {
                Some(Stored::Value(json))
            }
            (None, _) | (_, None) => None,
            (Some(Stored::Value(_)), Some(value)) => Some(resource.digests.store(value)),
            (Some(Stored::Digest(_)), Some(value)) => {
                Some(resource.digests.store(&value.clone().marked(Marks::SENSITIVE)))
            }
        };
    }
    record.memory.operation = None;
    record.memory.kind.edit(|memory: &mut GuestMemory| {
        memory.owed_up = false;
        memory.ha_stopping = None;
        memory.node = Some(guest.node.clone());
        memory.grown.clear();
        memory.in_force.clear();
        for (slot, volume) in &mut memory.volumes {
            if let Some(present) = live.attributes.text(&format!("disks.{slot}.volume")).filter(|it| guest.owns(it)) {
                present.clone_into(volume);
            }
        }
    });
}
