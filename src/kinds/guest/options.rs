//! From changed attributes to the options of a request. A property string is replaced whole, so each is rebuilt from
//! the one that the guest has.

use std::collections::BTreeMap;

use super::check_volumes::{WORKING_STORAGE, working_storage};
use super::config::{Guest, family};
use super::{GuestContext, GuestMemory, GuestType, Guests, boot_order, disks, smbios};
use crate::model::Value;
use crate::pve::{Method, Request, escape};
use crate::resource::{AttributeDiff, Desired, Lock, Marker, Step};
use crate::schema::{Attributes, Field, GIB, Properties};

pub type Params = Vec<(String, String)>;

/// A change, and its key if its option is a property string.
type Edit<'a> = (Option<&'static str>, &'a AttributeDiff);

/// The options that carry some changes.
#[derive(Default)]
pub struct Written {
    pub params: Params,
    /// The declared attributes among them.
    pub paths: Vec<String>,
    /// Where volumes will be allocated.
    pub storages: Vec<String>,
}

impl Written {
    pub fn locks(&self, resource: &GuestContext, node: &str) -> Vec<Lock> {
        self.storages.iter().map(|storage| Lock::storage(resource.cluster, node, storage)).collect()
    }
}

impl Guests {
    pub(super) fn options<'a>(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        guest: Option<&Guest>,
        changes: impl Iterator<Item = &'a AttributeDiff>,
    ) -> Written {
        let mut written = Written::default();
        let mut by_option: BTreeMap<String, Vec<Edit>> = BTreeMap::new();
        for change in changes {
            if let Some((option, key)) = self.option(&change.path) {
                by_option.entry(option).or_default().push((key, change));
                written.paths.extend((!change.implied).then(|| change.path.clone()));
            }
        }
        let mut deleted = Vec::new();
        let mut reverted = Vec::new();
        let is_only_pending = |option: &str| guest.is_some_and(|guest| !guest.config.current().contains_key(option));
        for (option, edits) in &by_option {
            let present = guest.and_then(|guest| guest.config.get(option));
            let mut text = self.compose(resource, desired, option, present, edits, &mut written.storages);
            if let Some(image) = guest.and_then(|guest| guest.image.as_ref()) {
                text = image.complete(option, text);
            }
            match text {
                Some(text) => written.params.push((option.clone(), text)),
                None if present.is_none() => {}
                // Deleting a container's option that is only pending does nothing.
                None if self.guest_type == GuestType::Container && is_only_pending(option) => {
                    reverted.push(option.clone())
                }
                None => {
                    deleted.push(option.clone());
                    // A NIC's addresses would otherwise come back with the next NIC in that slot.
                    let addresses = option.replace("net", "ipconfig");
                    let orphaned = family(option) == "net" && guest.is_some_and(|g| g.config.get(&addresses).is_some());
                    deleted.extend(orphaned.then_some(addresses).filter(|option| !by_option.contains_key(option)));
                }
            }
        }
        if !by_option.contains_key("boot") && guest.is_some_and(|it| boot_order::is_taken_back(&it.config, &deleted)) {
            reverted.push("boot".to_owned());
        }
        for (parameter, options) in [("delete", deleted), ("revert", reverted)] {
            if !options.is_empty() {
                written.params.push((parameter.to_owned(), options.join(",")));
            }
        }
        written
    }

    /// An option's new text, or nothing to delete it.
    fn compose(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        option: &str,
        present: Option<&str>,
        edits: &[Edit],
        storages: &mut Vec<String>,
    ) -> Option<String> {
        let text = |change: &AttributeDiff| Some(self.schema.field(&change.path)?.ty.write(change.after.as_ref()?));
        let attribute = self.attribute(option);
        if let Some((_, whole)) = edits.iter().find(|(key, _)| key.is_none()) {
            match option {
                "description" => return Some(Marker::join(&text(whole).unwrap_or_default(), resource.marker)),
                // The keys are percent-encoded once more inside the form.
                "sshkeys" => return text(whole).map(|keys| escape(keys + "\n")),
                _ if whole.after.is_none() || attribute.as_ref().is_none_or(|(_, field)| !field.is_branch()) => {
                    return text(whole);
                }
                _ => {}
            }
        }
        if option == "smbios1" {
            let edits = edits.iter().filter_map(|(key, change)| Some(((*key)?, text(change))));
            let seed = resource.marker.filter(|_| resource.live().is_none()).map(|marker| marker.token.as_str());
            return smbios::edited(present, edits, seed);
        }
        let mut properties = match &attribute {
            Some((_, field)) => self.properties(field, present.unwrap_or_default()),
            None => Properties::parse(present.unwrap_or_default(), ""),
        };
        let disk = attribute.as_ref().filter(|(path, _)| path.starts_with("disks."));
        let placed = |key: &str| {
            disk.is_some() && ["storage", "size", "format", "cdrom", "import-from", "file", "volume"].contains(&key)
        };
        for (key, change) in
            edits.iter().filter_map(|(key, change)| Some(((*key)?, change))).filter(|(key, _)| !placed(key))
        {
            match text(change) {
                Some(text) => properties.set(key, text),
                None => _ = properties.remove(key),
            }
        }
        if let Some((path, field)) = disk {
            self.place_disk(resource, &desired.attributes, (path, field), edits, &mut properties, storages);
        }
        match option {
            "agent" if !properties.is_empty() && properties.get("enabled").is_none() => properties.set("enabled", "0"),
            "cpu" if !properties.is_empty() && properties.get("cputype").is_none() => {
                properties.set("cputype", "kvm64")
            }
            // The web UI's dialogs for these read no value without its key.
            _ if ["startup", "rng", "usb"].contains(&family(option)) => properties = properties.with_all_keys(),
            "boot" if properties.get("order").is_some() => _ = properties.remove("legacy"),
            _ => {}
        }
        (!properties.is_empty()).then(|| properties.to_string())
    }

    /// Says what is in a slot. `STORAGE:SIZE` allocates, even over a disk, so it is only ever sent to a slot without one.
    fn place_disk(
        &self,
        resource: &GuestContext,
        declared: &Attributes,
        (disk, field): (&str, &Field),
        edits: &[Edit],
        properties: &mut Properties,
        storages: &mut Vec<String>,
    ) {
        let attribute = |key: &str| format!("{disk}.{key}");
        let edited = |key: &str| {
            edits.iter().find(|(_, change)| change.path == attribute(key))?.1.after.as_ref().and_then(Value::as_str)
        };
        let has = |key: &str| resource.live().is_some_and(|live| live.attributes.has(&attribute(key)));
        let volume_key = self.guest_type.pick("file", "volume");
        let allocates = !has("volume") && declared.has(&attribute("storage"));
        if edited("cdrom").is_none() && edited("volume").is_none() && !allocates {
            return;
        }
        // A disk's options do not suit a CD-ROM or the other way round, so what is not declared goes.
        if edited("cdrom").is_some() != has("cdrom") || !resource.live().is_some_and(|live| live.attributes.has(disk)) {
            let is_declared =
                |key: &str| field.children().iter().any(|c| c.wire == key && declared.has(&attribute(c.name)));
            let is_edited = |key: &str| edits.iter().any(|(edited, _)| *edited == Some(key));
            let stale: Vec<String> =
                properties.iter().map(|(key, _)| key.to_owned()).filter(|k| !is_declared(k) && !is_edited(k)).collect();
            for key in stale {
                properties.remove(&key);
            }
        }
        properties.remove("size");
        properties.remove("format");
        match (edited("cdrom"), edited("volume"), declared.text(&attribute("storage"))) {
            (Some(medium), ..) => {
                properties.set(volume_key, medium);
                properties.set("media", "cdrom");
            }
            (_, Some(volume), _) => properties.set(volume_key, volume),
            (_, _, storage) => {
                let (storage, image) = (storage.unwrap_or_default(), declared.text(&attribute("import_from")));
                // An imported disk has the image's size, and is grown afterwards.
                let gibibytes = if image.is_some() {
                    0.0
                } else {
                    declared.bytes(&attribute("size")).unwrap_or(GIB) as f64 / GIB as f64
                };
                properties.set(volume_key, format!("{storage}:{gibibytes}"));
                if let Some(image) = image {
                    properties.set("import-from", image);
                    // Proxmox wants to be told what the image has.
                    if field.name == "efidisk" && properties.get("pre-enrolled-keys").is_none() {
                        properties.set("pre-enrolled-keys", "0");
                    }
                }
                if let Some(format) = declared.text(&attribute("format")) {
                    properties.set("format", format);
                }
                storages.push(storage.to_owned());
            }
        }
    }

    /// A write to the config, conditional on the digest just read. One that may be `slow` becomes a task, since a
    /// plain PUT could outlast Proxmox's proxy.
    pub(super) fn config_step(&self, guest: &Guest, label: impl Into<String>, params: Params, slow: bool) -> Step {
        let method = if slow && self.guest_type == GuestType::Vm { Method::POST } else { Method::PUT };
        let request =
            Request::new(method, guest.path("/config")).with_all(params.clone()).with("digest", guest.digest());
        boot_order::note_swaps(guest, &params, Step::new(label, request).task(&guest.node, guest.vmid))
    }

    /// The one write that carries all ordinary changes.
    pub(super) fn configure(
        &self,
        resource: &GuestContext,
        desired: &Desired,
        guest: &Guest,
        changes: &[&AttributeDiff],
    ) -> Option<Step> {
        let live = resource.live()?;
        let mut written = self.options(resource, desired, Some(guest), changes.iter().copied());
        crate::kinds::guest::cloud_init::add_drive(self, resource, desired, changes, &mut written);
        // Proxmox writes keys in any order, so the boot order follows the devices that it names.
        if written
            .params
            .iter()
            .any(|(option, _)| option == "delete" || self.attribute(option).is_some_and(|(p, _)| p.contains('.')))
        {
            written.params.retain(|(option, _)| option != "boot");
        }
        if written.params.is_empty() {
            return None;
        }
        let quick = |(option, _): &(String, String)| {
            ["name", "description", "tags", "onboot", "startup"].contains(&option.as_str())
        };
        let slow = !written.storages.is_empty() || guest.running && !written.params.iter().all(quick);
        let mut step = self.config_step(guest, "configuring", written.params.clone(), slow);
        let unpack_in = working_storage(resource.cluster, &guest.node, &desired.attributes, changes);
        step.request = step.request.with_some(WORKING_STORAGE, unpack_in);
        step.locks = written.locks(resource, &guest.node);
        for change in changes {
            if self.schema.field(&change.path).is_some_and(|field| field.write_only)
                && written.paths.contains(&change.path)
            {
                step.assumes.extend(change.after.clone().map(|value| (change.path.clone(), value)));
            }
            if change.after.is_none() && !disks::is_spared(resource, live, &change.path) {
                step.intent.extend(disks::note_volume(live, &change.path));
            }
        }
        step.writes = written.paths;
        if let Some(image) = guest.image.clone() {
            step = step.remember(move |memory: &mut GuestMemory| image.remember(memory));
        }
        Some(crate::kinds::guest::cloud_init::after_write(
            guest,
            changes,
            self.note_in_force(resource, guest, changes, step),
        ))
    }
}
