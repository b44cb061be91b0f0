//! What differs about a guest, beyond what comparing leaves shows.

use std::collections::BTreeSet;

use super::config::{Guest, static_address};
use super::place;
use super::{Flavour, Guests, attach, disks, guest_of, ha, macs, seed, slot_name};
use crate::kinds::compare::{compare, needs_replacing};
use crate::kinds::{Case, Desired, Diff, Goal, LeafChange, Live, Successor};
use crate::model::Value;
use crate::schema::{Field, Leaves, MIB, Problem, is_within, parse_size};

impl Guests {
    pub(super) fn differences(&self, case: &Case) -> Diff {
        match (case.goal, case.live().zip(guest_of(case))) {
            (Goal::Match(desired), None) => self.creation(case, desired),
            (Goal::Match(desired), Some((live, guest))) => self.update(case, desired, live, guest),
            (Goal::Destroy(successor), Some((live, guest))) => destruction(live, guest, successor),
            // Even writing a marker applies what is pending on a stopped VM.
            (Goal::Mark, Some((live, guest))) if self.applies_pending_on_write(guest) => {
                Diff { foreign: self.pending(case, live, guest).1, ..Diff::default() }
            }
            _ => Diff::default(),
        }
    }

    fn creation(&self, case: &Case, desired: &Desired) -> Diff {
        let mut diff = compare(&self.schema, case, desired);
        let (leaves, name) = (&desired.leaves, self.flavour.name());
        if !leaves.has(name) {
            diff.leaves.push(LeafChange::implied(name, self.initial_name(desired)));
        }
        if !leaves.has("state") && leaves.flag("template") != Some(true) {
            diff.leaves.push(LeafChange::implied("state", "running"));
        }
        if !leaves.has("clone") {
            for field in self.schema.fields().iter().filter(|field| !matches!(field.ty, crate::schema::Type::Slots(_)))
            {
                initial(field.name, field, leaves, &mut diff);
            }
            self.complete_new_slots(desired, &Leaves::default(), &mut diff);
            macs::inherit(case, desired, &mut diff);
            self.check_gateways(&Leaves::default(), &mut diff);
            if self.flavour == Flavour::Container {
                let missing = ["ostemplate", "disks.rootfs"].into_iter().filter(|path| !leaves.has(path));
                diff.problems.extend(
                    missing.map(|path| Problem::new("", format!("a new container needs `{path}`, or a `clone`"))),
                );
            }
        }
        attach::check_template(self.flavour, desired, case, &mut diff);
        seed::diff(self, case, desired, &mut diff);
        let node = place::destination(case, desired, None)
            .map_or(Value::unknown(format!("{}.node", desired.address)), Value::from);
        diff.obstacle = node.as_str().and_then(|node| offline(case, node));
        diff.planned.set("node", node);
        diff.planned.extend(
            diff.leaves.iter().filter(|leaf| leaf.implied).filter_map(|l| Some((l.path.clone(), l.after.clone()?))),
        );
        plan_addresses(leaves, &mut diff);
        diff
    }

    /// Gives each slot that is being added its initial values, and checks that it has what a new one needs.
    fn complete_new_slots(&self, desired: &Desired, live: &Leaves, diff: &mut Diff) {
        let leaves = &desired.leaves;
        let added = |slot: &&str| !live.has(slot) && diff.touches(slot);
        let slots: Vec<&str> =
            ["disks", "networks", "devices"].iter().flat_map(|map| leaves.slots(map)).filter(added).collect();
        for (slot, field) in slots.into_iter().filter_map(|slot| Some((slot, self.schema.field(slot)?))) {
            initial(slot, field, leaves, diff);
            let has = |key: &str| leaves.has(&format!("{slot}.{key}"));
            let sized = has("size") || has("import_from") || ["efidisk", "tpmstate"].contains(&field.name);
            let lacks = match field.name {
                "net" if self.flavour == Flavour::Container && !has("name") => {
                    diff.leaves
                        .push(LeafChange::implied(format!("{slot}.name"), slot_name(slot).replace("net", "eth")));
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

    fn update(&self, case: &Case, desired: &Desired, live: &Live, guest: &Guest) -> Diff {
        let mut diff = compare(&self.schema, case, desired);
        disks::refine(self, case, desired, live, guest, &mut diff);
        self.complete_new_slots(desired, &live.leaves, &mut diff);
        macs::inherit(case, desired, &mut diff);
        attach::check_template(self.flavour, desired, case, &mut diff);
        seed::diff(self, case, desired, &mut diff);
        ha::refine(case, desired, live, guest, &mut diff);
        let destination = place::destination(case, desired, Some(guest)).unwrap_or(&guest.node);
        if destination != guest.node {
            diff.leaves.push(LeafChange::new("node", Some(guest.node.as_str().into()), Some(destination.into())));
        }
        diff.obstacle = offline(case, destination);
        diff.planned.set("node", destination);
        let is_template = live.leaves.flag("template") == Some(true);
        if is_template && (diff.touches("template") || diff.leaf("state").is_some()) {
            diff.unchangeable.push(needs_replacing(desired, if diff.touches("state") { "state" } else { "template" }));
        }
        self.check_boot_order(desired, live, &mut diff);
        self.check_gateways(&live.leaves, &mut diff);
        self.check_balloon(&live.leaves, &mut diff);
        diff.problems.extend(super::validate::misplaced_addresses(&desired.leaves, &live.leaves));
        if diff.touches("disks") || diff.touches("networks") || diff.touches("devices") || diff.touches("cloud_init") {
            diff.side_effects.push("boot.order".to_owned());
        }
        if diff.touches("node") || diff.touches(self.flavour.name()) || diff.touches("networks") {
            diff.side_effects.push("cloud_init.iso_storage".to_owned());
        }
        if diff.touches("ostype") {
            diff.side_effects.push("machine.type".to_owned());
        }
        self.label_impacts(case, desired, live, guest, &mut diff);
        self.power(case, desired, live, guest, &mut diff);
        self.weakenings(case, live, &mut diff);
        if diff.touches("networks") {
            diff.planned.extend(
                ["ipv4", "ipv6"].map(|leaf| (leaf.to_owned(), Value::unknown(format!("{}.{leaf}", desired.address)))),
            );
        }
        plan_addresses(&desired.leaves, &mut diff);
        diff
    }

    /// A VM's gateway needs an address, whether the manifest states that or the VM has it.
    fn check_gateways(&self, live: &Leaves, diff: &mut Diff) {
        let nics = diff.leaves.iter().filter_map(|leaf| leaf.path.rsplit_once('.'));
        let nics: BTreeSet<String> =
            nics.filter(|(nic, _)| nic.starts_with("networks.")).map(|(nic, _)| nic.to_owned()).collect();
        for nic in nics.iter().filter(|_| self.flavour == Flavour::Vm) {
            let goes = diff.leaf(nic).is_some_and(|leaf| leaf.after.is_none());
            for (gateway, address) in [("gw", "ip"), ("gw6", "ip6")] {
                let has = |key: &str| outcome(live, diff, &format!("{nic}.{key}")).is_some();
                if has(gateway) && !has(address) && !goes {
                    let problem = format!("`{nic}` would have `{gateway}` without `{address}`, which Proxmox refuses");
                    diff.problems.push(Problem::new(format!("{nic}.{gateway}"), problem));
                }
            }
        }
    }

    fn check_balloon(&self, live: &Leaves, diff: &mut Diff) {
        let is_written = |path: &&str| diff.leaf(path).is_some_and(|leaf| leaf.after.is_some());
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
        for device in desired.leaves.texts("boot.order") {
            let Some((path, _)) = self.attribute(device) else { continue };
            let removed = diff.leaf(&path).is_some_and(|leaf| leaf.after.is_none());
            let drive =
                [&desired.leaves, &live.leaves].iter().any(|leaves| leaves.text("cloud_init.slot") == Some(device));
            let there = desired.leaves.has(&path) || live.leaves.has(&path) && !removed || drive;
            if !there && (removed || diff.touches("boot")) {
                diff.problems
                    .push(Problem::new("boot", format!("the boot order names `{device}`, which the VM will not have")));
            }
        }
    }
}

/// Whether a guest that runs is meant to go on running.
pub fn stays_up(case: &Case, desired: &Desired) -> bool {
    let stated = |path: &str| desired.leaves.get(path).filter(|_| !case.ignores(path));
    stated("state").and_then(Value::as_str) != Some("stopped")
        && stated("template").and_then(Value::as_bool) != Some(true)
}

/// The value of a leaf once the changes are made.
fn outcome<'a>(live: &'a Leaves, diff: &'a Diff, path: &str) -> Option<&'a Value> {
    diff.leaf(path).map_or(live.get(path), |leaf| leaf.after.as_ref())
}

fn offline(case: &Case, node: &str) -> Option<String> {
    case.cluster.is_offline(node).then(|| format!("node {node} is offline"))
}

fn initial(path: &str, field: &Field, stated: &Leaves, diff: &mut Diff) {
    if let Some(text) = field.initial.filter(|_| !stated.has(path)) {
        diff.leaves.push(LeafChange::implied(path, field.ty.read(text)));
    }
    for child in field.children() {
        initial(&format!("{path}.{}", child.name), child, stated, diff);
    }
}

fn plan_addresses(stated: &Leaves, diff: &mut Diff) {
    diff.planned
        .extend(["ipv4", "ipv6"].into_iter().filter_map(|leaf| Some((leaf.to_owned(), static_address(stated, leaf)?))));
}

fn destruction(live: &Live, guest: &Guest, successor: Successor) -> Diff {
    let mut diff = Diff::default();
    diff.lose(format!("the {} itself, VMID {}", guest.flavour.noun(), guest.vmid));
    let mut seen = std::collections::HashSet::new();
    for drive in guest.config.volumes().filter(|drive| !drive.is_cdrom && seen.insert(drive.volume.clone())) {
        let volume = disks::describe(&drive);
        if guest.may_own(&drive) {
            diff.losses.push(volume);
        } else {
            diff.detachments.push(volume.to_string());
        }
    }
    if let Some(name) = guest.config.get("parent") {
        diff.lose(format!("its snapshots, the latest being {name}"));
    }
    diff.detachments.extend(
        live.leaves
            .text("pool")
            .filter(|_| successor == Successor::None)
            .map(|pool| format!("its place in pool {pool}")),
    );
    diff.detachments.extend(guest.ha.is_resource().then(|| "its HA resource, and its place in any HA rule".to_owned()));
    let jobs = if guest.needs_purge(successor) { ", and its place in any backup or replication job" } else { "" };
    diff.detachments.push(format!("any ACLs and firewall rules of its own{jobs}"));
    if live.leaves.flag("protection") == Some(true) {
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
