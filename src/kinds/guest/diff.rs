//! What differs about a guest, beyond what comparing attributes shows.

use std::collections::BTreeSet;

use super::config::{Guest, static_address};
use super::{
    GuestContext, GuestType, Guests, attach, cloud_init, disks, firewall, guest_of, ha, macs, placement, slot_name,
};
use crate::model::Value;
use crate::resource::compare::{compare, needs_replacing};
use crate::resource::{AttributeDiff, Desired, Diff, Goal, Live, Successor};
use crate::schema::{Attributes, Field, MIB, Problem, is_within, parse_size};

impl Guests {
    pub(super) fn differences(&self, resource: &GuestContext) -> Diff {
        let mut diff = match (resource.goal, resource.live().zip(guest_of(resource))) {
            (Goal::Match(desired), None) => self.creation(resource, desired),
            (Goal::Match(desired), Some((live, guest))) => self.update(resource, desired, live, guest),
            (Goal::Destroy(successor), Some((live, guest))) => destruction(live, guest, successor),
            // Even writing a marker applies what is pending on a stopped VM.
            (Goal::Mark, Some((live, guest))) if self.applies_pending_on_write(guest) => {
                Diff { foreign: self.pending(resource, live, guest).1, ..Diff::default() }
            }
            _ => Diff::default(),
        };
        super::operations::refuse_over_unfinished_restore(resource, &mut diff);
        diff
    }

    fn creation(&self, resource: &GuestContext, desired: &Desired) -> Diff {
        let mut diff = compare(&self.schema, resource, desired);
        let (attributes, name) = (&desired.attributes, self.guest_type.name());
        if !attributes.has(name) {
            diff.attributes.push(AttributeDiff::implied(name, self.initial_name(desired)));
        }
        if !attributes.has("state") && attributes.flag("template") != Some(true) {
            diff.attributes.push(AttributeDiff::implied("state", "running"));
        }
        if !super::is_copy(attributes) {
            for field in self.schema.fields().iter().filter(|field| !matches!(field.ty, crate::schema::Type::Slots(_)))
            {
                initial(field.name, field, attributes, &mut diff);
            }
            self.complete_new_slots(desired, &Attributes::default(), &mut diff);
            macs::inherit(resource, desired, &mut diff);
            self.check_gateways(&Attributes::default(), &mut diff);
            if self.guest_type == GuestType::Container {
                let missing = ["ostemplate", "disks.rootfs"].into_iter().filter(|path| !attributes.has(path));
                diff.problems.extend(
                    missing.map(|path| Problem::new("", format!("a new container needs `{path}`, or a `clone`"))),
                );
            }
        }
        attach::check_template(self.guest_type, desired, resource, &mut diff);
        cloud_init::diff(self, resource, desired, &mut diff);
        let node = placement::destination(resource, desired, None)
            .map_or(Value::unknown(format!("{}.node", desired.address)), Value::from);
        diff.obstacle = node.as_str().and_then(|node| offline(resource, node));
        diff.planned.set("node", node);
        diff.planned.extend(
            diff.attributes
                .iter()
                .filter(|attribute| attribute.implied)
                .filter_map(|l| Some((l.path.clone(), l.after.clone()?))),
        );
        plan_addresses(attributes, &mut diff);
        diff
    }

    /// Gives each slot that is being added its initial values, and checks that it has what a new one needs.
    pub(super) fn complete_new_slots(&self, desired: &Desired, live: &Attributes, diff: &mut Diff) {
        let attributes = &desired.attributes;
        let added = |slot: &&str| !live.has(slot) && diff.touches(slot);
        let slots: Vec<&str> =
            ["disks", "networks", "devices"].iter().flat_map(|map| attributes.slots(map)).filter(added).collect();
        for (slot, field) in slots.into_iter().filter_map(|slot| Some((slot, self.schema.field(slot)?))) {
            initial(slot, field, attributes, diff);
            let has = |key: &str| attributes.has(&format!("{slot}.{key}"));
            let sized = has("size") || has("import_from") || ["efidisk", "tpmstate"].contains(&field.name);
            let lacks = match field.name {
                "net" if self.guest_type == GuestType::Container && !has("name") => {
                    diff.attributes
                        .push(AttributeDiff::implied(format!("{slot}.name"), slot_name(slot).replace("net", "eth")));
                    continue;
                }
                "mp" if !has("mp") => "`mp`, its path in the container",
                "hostpci" | "usb" if !has("host") && !has("mapping") => "a `host` or a `mapping`",
                _ if is_within(slot, "disks") && !(has("volume") || has("cdrom") || has("storage") && sized) => {
                    "`storage` and `size`, or a `volume`"
                }
                _ => continue,
            };
            diff.problems.push(Problem::new(slot, format!("`{slot}` is new, so it needs {lacks}")).in_key());
        }
    }

    fn update(&self, resource: &GuestContext, desired: &Desired, live: &Live, guest: &Guest) -> Diff {
        let mut diff = compare(&self.schema, resource, desired);
        self.compare_source(resource, desired, guest, &mut diff);
        guest.tag_style.refine(desired, live, &mut diff);
        disks::refine(self, resource, desired, live, guest, &mut diff);
        self.complete_new_slots(desired, &live.attributes, &mut diff);
        macs::inherit(resource, desired, &mut diff);
        attach::check_template(self.guest_type, desired, resource, &mut diff);
        cloud_init::diff(self, resource, desired, &mut diff);
        ha::refine(resource, desired, live, guest, &mut diff);
        let destination = placement::destination(resource, desired, Some(guest)).unwrap_or(&guest.node);
        if destination != guest.node {
            let migration = AttributeDiff::new("node", Some(guest.node.as_str().into()), Some(destination.into()));
            diff.attributes
                .push(AttributeDiff { drift: super::status::was_moved(resource, desired, guest), ..migration });
        }
        diff.obstacle = offline(resource, destination);
        diff.planned.set("node", destination);
        let is_template = live.attributes.flag("template") == Some(true);
        if is_template && (diff.touches("template") || diff.attribute("state").is_some()) {
            diff.unchangeable.push(needs_replacing(desired, if diff.touches("state") { "state" } else { "template" }));
        }
        self.check_boot_order(desired, live, &mut diff);
        self.check_gateways(&live.attributes, &mut diff);
        self.check_balloon(&live.attributes, &mut diff);
        diff.problems.extend(super::validate::misplaced_addresses(&desired.attributes, &live.attributes));
        if diff.touches("disks") || diff.touches("networks") || diff.touches("devices") || diff.touches("cloud_init") {
            diff.side_effects.push("boot.order".to_owned());
        }
        if diff.touches("node") || diff.touches(self.guest_type.name()) || diff.touches("networks") {
            diff.side_effects.push("cloud_init.iso_storage".to_owned());
        }
        if diff.touches("ostype") {
            diff.side_effects.push("machine.type".to_owned());
        }
        self.label_impacts(resource, desired, live, guest, &mut diff);
        self.power(resource, desired, live, guest, &mut diff);
        super::tray::refine(resource, desired, guest, &mut diff);
        if guest.boot_repair.is_some() && diff.is_empty() {
            diff.pending_work.push("put its boot order back".to_owned());
        }
        super::sleep::refine(resource, live, guest, &mut diff);
        // What a half-made clone has inherited protects nothing yet.
        if !resource.is_fresh() {
            firewall::add_losses(&mut diff);
        }
        if diff.touches("networks") {
            diff.planned.extend(
                ["ipv4", "ipv6"].map(|attribute| {
                    (attribute.to_owned(), Value::unknown(format!("{}.{attribute}", desired.address)))
                }),
            );
        }
        plan_addresses(&desired.attributes, &mut diff);
        diff
    }

    /// A VM's gateway needs an address, whether the manifest declares that or the VM has it.
    fn check_gateways(&self, live: &Attributes, diff: &mut Diff) {
        let nics = diff.attributes.iter().filter_map(|attribute| attribute.path.rsplit_once('.'));
        let nics: BTreeSet<String> =
            nics.filter(|(nic, _)| nic.starts_with("networks.")).map(|(nic, _)| nic.to_owned()).collect();
        for nic in nics.iter().filter(|_| self.guest_type == GuestType::Vm) {
            let goes = diff.attribute(nic).is_some_and(|attribute| attribute.after.is_none());
            for (gateway, address) in [("gw", "ip"), ("gw6", "ip6")] {
                let has = |key: &str| outcome(live, diff, &format!("{nic}.{key}")).is_some();
                if has(gateway) && !has(address) && !goes {
                    let problem = format!("`{nic}` would have `{gateway}` without `{address}`, which Proxmox refuses");
                    diff.problems.push(Problem::new(format!("{nic}.{gateway}"), problem));
                }
            }
        }
    }

    fn check_balloon(&self, live: &Attributes, diff: &mut Diff) {
        let is_written = |path: &&str| diff.attribute(path).is_some_and(|attribute| attribute.after.is_some());
        let Some(path) = ["balloon", "memory"].into_iter().find(is_written) else { return };
        let size = |path: &str| {
            let field = self.schema.field(path)?;
            outcome(live, diff, path).cloned().or_else(|| Some(field.ty.read(field.default?)))?.to_text()
        };
        if let Some((least, most)) = size("balloon").zip(size("memory"))
            && parse_size(&least, MIB).zip(parse_size(&most, MIB)).is_some_and(|(least, most)| least > most)
        {
            diff.problems.push(Problem::new(path, "the VM's `balloon` would be more than its `memory`"));
        }
    }

    fn check_boot_order(&self, desired: &Desired, live: &Live, diff: &mut Diff) {
        let sets_legacy = diff.attribute("boot.legacy").is_some_and(|legacy| legacy.after.is_some());
        if sets_legacy && outcome(&live.attributes, diff, "boot.order").is_some() {
            let problem = Problem::new("boot.legacy", "the VM has a boot `order`, so Proxmox would drop `legacy`");
            diff.problems.push(problem.hint("set `boot` to a list of slots"));
        }
        for device in desired.attributes.texts("boot.order") {
            let Some((path, _)) = self.attribute(device) else { continue };
            let removed = diff.attribute(&path).is_some_and(|attribute| attribute.after.is_none());
            let drive = [&desired.attributes, &live.attributes]
                .iter()
                .any(|attributes| attributes.text("cloud_init.slot") == Some(device));
            let there = desired.attributes.has(&path) || live.attributes.has(&path) && !removed || drive;
            if !there && (removed || diff.touches("boot")) {
                diff.problems
                    .push(Problem::new("boot", format!("the boot order names `{device}`, which the VM will not have")));
            }
        }
    }
}

/// Whether a guest that runs is meant to go on running.
pub fn stays_up(resource: &GuestContext, desired: &Desired) -> bool {
    let declared = |path: &str| desired.attributes.get(path).filter(|_| !resource.ignores(path));
    declared("state").and_then(Value::as_str) != Some("stopped")
        && declared("template").and_then(Value::as_bool) != Some(true)
}

/// The value of an attribute once the changes are made.
fn outcome<'a>(live: &'a Attributes, diff: &'a Diff, path: &str) -> Option<&'a Value> {
    diff.attribute(path).map_or(live.get(path), |attribute| attribute.after.as_ref())
}

fn offline(resource: &GuestContext, node: &str) -> Option<String> {
    resource.cluster.is_offline(node).then(|| format!("node {node} is offline"))
}

fn initial(path: &str, field: &Field, declared: &Attributes, diff: &mut Diff) {
    if let Some(text) = field.initial.filter(|_| !declared.has(path)) {
        diff.attributes.push(AttributeDiff::implied(path, field.ty.read(text)));
    }
    for child in field.children() {
        initial(&format!("{path}.{}", child.name), child, declared, diff);
    }
}

fn plan_addresses(declared: &Attributes, diff: &mut Diff) {
    diff.planned.extend(
        ["ipv4", "ipv6"]
            .into_iter()
            .filter_map(|attribute| Some((attribute.to_owned(), static_address(declared, attribute)?))),
    );
}

fn destruction(live: &Live, guest: &Guest, successor: Successor) -> Diff {
    let mut diff = Diff::default();
    diff.lose(format!("the {} itself, VMID {}", guest.guest_type.noun(), guest.vmid));
    let mut seen = std::collections::HashSet::new();
    for drive in guest.config.volumes().filter(|drive| !drive.is_cdrom && seen.insert(drive.volume.clone())) {
        let volume = disks::describe(&drive);
        if guest.may_own(&drive) {
            diff.losses.push(volume);
        } else {
            diff.detachments.push(volume.to_string());
        }
    }
    if guest.sleep == Some(super::sleep::Sleep::Hibernated) {
        diff.lose("the memory that it was hibernated with");
    }
    if let Some(name) = guest.config.get("parent") {
        diff.lose(format!("its snapshots, the latest being {name}"));
    }
    diff.detachments.extend(
        live.attributes
            .text("pool")
            .filter(|_| successor == Successor::None)
            .map(|pool| format!("its place in pool {pool}")),
    );
    diff.detachments.extend(guest.ha.is_resource().then(|| "its HA resource, and its place in any HA rule".to_owned()));
    let jobs = if guest.needs_purge(successor) { ", and its place in any backup or replication job" } else { "" };
    diff.detachments.push(format!("any ACLs and firewall rules of its own{jobs}"));
    if live.attributes.flag("protection") == Some(true) {
        let problem = Problem::new(
            "protection",
            format!("VMID {} has Proxmox's `protection` on, so it cannot be destroyed", guest.vmid),
        );
        diff.problems.push(problem.hint(format!(
            "apply `protection: false` with --allow-destroy {} first, or turn it off in the web UI",
            guest.vmid
        )));
    }
    diff
}
