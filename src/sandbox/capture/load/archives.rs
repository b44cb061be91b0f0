//! Backups. A listing says whose each is, and its config takes a read of its own.

use serde_json::Value;

use crate::sandbox::capture::rows::{flag, text, vmid};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::{Archive, SavedDisk};
use crate::sandbox::state::guest::{GuestType, volume_of};
use crate::sandbox::text::{Map, parse_size, percent_decode, property, value_of};

/// The archive in a row of a storage's content, still without its config.
pub fn of_row(row: &Value) -> Option<Archive> {
    let is_of_container = row["subtype"] == "lxc" || row["format"] == "pbs-ct";
    Some(Archive {
        kind: if is_of_container { GuestType::Container } else { GuestType::Vm },
        vmid: vmid(row).filter(|_| row["content"] == "backup")?,
        config: Map::new(),
        firewall: None,
        disks: Default::default(),
        notes: text(row, "notes"),
        protected: flag(row, "protected"),
    })
}

/// Gives an archive its config, if this is the reply that has it.
pub fn archive_config(cluster: &mut Cluster, key: &str, file: &Value) {
    let place = key.strip_prefix("/nodes/").and_then(|rest| rest.split_once("/vzdump/extractconfig?volume="));
    if let Some(((node, volid), file)) = place.zip(file.as_str()) {
        // One that has gone since the listing needs no config.
        cluster.edit_volume(node, volid, |volume| volume.archive.iter_mut().for_each(|it| parse(it, file))).ok();
    }
}

fn parse(archive: &mut Archive, file: &str) {
    let mut inside = Vec::new();
    for line in file.lines().take_while(|line| !line.starts_with('[')) {
        if let Some(map) = line.strip_prefix("#qmdump#map:") {
            if let [slot, _, storage, format, ..] = *map.split(':').collect::<Vec<_>>() {
                inside.push((slot.to_owned(), storage.to_owned(), format.to_owned()));
            }
        } else if let Some(notes) = line.strip_prefix('#') {
            *archive.config.entry("description".into()).or_default() += &format!("{}\n", percent_decode(notes));
        } else if let Some((option, value)) = line.split_once(": ").filter(|(option, _)| !option.starts_with("lxc.")) {
            archive.config.insert(option.to_owned(), value.to_owned());
        }
    }
    for (slot, drive) in archive.config.iter().filter(|_| archive.kind == GuestType::Container) {
        let is_saved = slot == "rootfs" || archive.kind.is_drive(slot) && property(drive, "backup") == Some("1");
        if let Some((storage, _)) = volume_of(drive).split_once(':').filter(|_| is_saved) {
            inside.push((slot.clone(), storage.to_owned(), String::new()));
        }
    }
    for (slot, storage, format) in inside {
        let size = property(value_of(&archive.config, &slot), "size").and_then(|size| parse_size(size, 1)).unwrap_or(0);
        let format = if format.is_empty() { "raw".to_owned() } else { format };
        archive.disks.insert(slot, SavedDisk { storage, format, size, data: String::new() });
    }
}
