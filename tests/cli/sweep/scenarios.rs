//! The runs that are struck.

use super::kinds::Phase;
use super::moves::MOVES;
use super::operations::OPERATIONS;
use crate::registry::{Sample, every_sample};
use crate::support::*;

#[derive(Clone, Copy)]
pub enum Scenario {
    /// A run with several steps, written out below.
    Written(&'static Written),
    /// One phase in the life of a kind's sample.
    OfKind(&'static Sample, Phase),
}

pub struct Written {
    pub name: &'static str,
    pub(super) prepare: fn(&Lab),
    pub(super) command: &'static str,
}

impl Scenario {
    /// Those written out, and each phase of each kind in the registry.
    pub fn all() -> Vec<Self> {
        let phases = |sample| Phase::ALL.map(|phase| Self::OfKind(sample, phase));
        let mut all: Vec<Self> = SCENARIOS
            .iter()
            .chain(OPERATIONS)
            .chain(MOVES)
            .map(Self::Written)
            .chain(every_sample().into_iter().flat_map(phases))
            .collect();
        // A singleton is only forgotten, so there is no write to strike.
        all.retain(|it| !matches!(it, Self::OfKind(sample, Phase::Delete) if sample.is_singleton()));
        all
    }

    /// Those written out, and one phase of each kind, with the phases taken in turn.
    pub fn sample() -> Vec<Self> {
        let kinds = every_sample().into_iter().zip(Phase::ALL.into_iter().cycle());
        let kinds = kinds.map(|(sample, phase)| match phase {
            Phase::Delete if sample.is_singleton() => (sample, Phase::Create),
            _ => (sample, phase),
        });
        SCENARIOS
            .iter()
            .chain(OPERATIONS)
            .chain(MOVES)
            .map(Self::Written)
            .chain(kinds.map(|(sample, phase)| Self::OfKind(sample, phase)))
            .collect()
    }

    pub fn name(self) -> String {
        match self {
            Self::Written(written) => written.name.to_owned(),
            Self::OfKind(sample, phase) => format!("{} {}", phase.name(), sample.kind),
        }
    }

    /// The version of Proxmox VE that it needs.
    pub fn major(self) -> u8 {
        match self {
            Self::Written(_) => 9,
            Self::OfKind(sample, _) => sample.major,
        }
    }

    /// Brings the cluster and the manifest to where the run starts.
    /// Returns what the user types, and types again if it fails.
    pub fn prepare(self, lab: &Lab) -> String {
        match self {
            Self::Written(written) => {
                (written.prepare)(lab);
                written.command.to_owned()
            }
            Self::OfKind(sample, phase) => format!("{APPLY} {}", phase.prepare(sample, lab)),
        }
    }
}

const APPLY: &str = "apply --yes";
pub(super) const SHARED: &str = "disks: { scsi0: { storage: shared, size: 8G } }";
const HEAL: &str = "watch --heal --cycles 1";

pub const SCENARIOS: &[Written] = &[
    Written { name: "create", prepare: create, command: APPLY },
    Written { name: "clone", prepare: clone, command: APPLY },
    Written { name: "vm from an archive", prepare: vm_from_archive, command: APPLY },
    Written { name: "container from an archive", prepare: container_from_archive, command: APPLY },
    Written { name: "update", prepare: update, command: "apply --yes --restart 104" },
    Written { name: "disk move", prepare: disk_move, command: APPLY },
    Written { name: "restart", prepare: restart, command: "apply --yes --restart 104" },
    Written { name: "replace", prepare: replace, command: "apply --yes --allow-destroy 104" },
    Written { name: "migrate", prepare: migrate, command: APPLY },
    Written { name: "migrate container", prepare: migrate_container, command: "apply --yes --restart 110" },
    Written { name: "destroy", prepare: destroy, command: "apply --yes --allow-destroy 104" },
    Written { name: "import", prepare: import, command: "import vm 104" },
    Written { name: "network reload", prepare: network, command: APPLY },
    Written { name: "SDN apply", prepare: sdn, command: APPLY },
    Written { name: "firewall list", prepare: firewall, command: APPLY },
    Written { name: "firewall of a guest", prepare: guest_firewall, command: APPLY },
    Written { name: "HA guest", prepare: ha, command: "apply --yes --restart 104" },
    Written { name: "heal", prepare: heal, command: HEAL },
    Written { name: "heal network", prepare: heal_network, command: HEAL },
    Written { name: "heal rules", prepare: heal_rules, command: HEAL },
];

pub fn scenario(name: &str) -> Scenario {
    Scenario::Written(SCENARIOS.iter().find(|written| written.name == name).unwrap())
}

pub(super) fn change(lab: &Lab, from: impl AsRef<str>, to: impl AsRef<str>) {
    lab.manifest(from);
    lab.apply("").succeeds();
    lab.manifest(to);
}

/// With no VMID declared, a forgotten create would make a second guest.
fn create(lab: &Lab) {
    let seed = "cloud_init: { user_data: '#cloud-config', iso_storage: local }";
    lab.manifest(block("vm", "web", &["node: pve1", DISK, NIC, seed]));
}

/// It is made on the template's node, migrated, grown, configured and started.
fn clone(lab: &Lab) {
    lab.add_template("local-lvm", "");
    let attributes = ["node: pve2", "clone: { vmid: 9000 }", "cores: 2", "disks: { scsi0: { size: 16G } }"];
    lab.manifest(block("vm", "web", &attributes));
}

/// Backs up the guest 200, and returns the attribute that names its archive.
fn archive_of_200(lab: &Lab) -> String {
    lab.admin("POST /nodes/pve1/vzdump vmid=200 storage=shared");
    format!("restore: '{}'", lab.files().into_iter().find(|volid| volid.contains(":backup/")).unwrap())
}

/// It is restored, rid of a drive that is the original's, configured and started.
fn vm_from_archive(lab: &Lab) {
    lab.create_vm(200, "scsi0=local-lvm:8 efidisk0=local-lvm:1 net0=virtio,bridge=vmbr0");
    lab.manifest(block("vm", "web", &["node: pve1", &archive_of_200(lab), "cores: 2"]));
}

fn container_from_archive(lab: &Lab) {
    lab.create_container(200, "net0=name=eth0,bridge=vmbr0");
    lab.manifest(block("container", "dns", &["node: pve1", &archive_of_200(lab), "cores: 2"]));
}

/// One disk grows, one is added and one is detached. An option is set, and another reset.
fn update(lab: &Lab) {
    let disks = |size: &str, slot: &str| {
        format!("disks: {{ scsi0: {{ storage: local-lvm, size: {size} }}, {slot}: {{ storage: shared, size: 2G }} }}")
    };
    change(lab, vm(&[&disks("8G", "scsi1"), "onboot: true"]), vm(&[&disks("16G", "scsi2"), "tags: [web]"]));
}

fn disk_move(lab: &Lab) {
    change(lab, vm(&[DISK]), vm(&[SHARED]));
}

fn restart(lab: &Lab) {
    change(lab, vm(&[DISK, "cores: 1"]), vm(&[DISK, "cores: 2"]));
}

fn replace(lab: &Lab) {
    let named = |name: &str| vm(&[DISK, name, "lifecycle: { replace_on: [name] }"]);
    change(lab, named("name: old"), named("name: new"));
}

fn migrate(lab: &Lab) {
    change(lab, vm(&[DISK]), vm(&[DISK]).replace("pve1", "pve2"));
}

/// A container has to be shut down for it.
fn migrate_container(lab: &Lab) {
    change(lab, container(&[ROOTFS]), container(&[ROOTFS]).replace("pve1", "pve2"));
}

fn destroy(lab: &Lab) {
    change(lab, vm(&[DISK, "cloud_init: { user_data: '#cloud-config', iso_storage: local }"]), NOTHING);
}

fn import(lab: &Lab) {
    lab.create_vm(104, "name=web description=Notes scsi0=local-lvm:8 net0=virtio,bridge=vmbr0 start=1");
    lab.manifest("stack: cluster");
}

/// On one node a bridge is changed and another removed, and on a second node one is made.
fn network(lab: &Lab) {
    let from = "interface:
      vmbr1: { node: pve1, type: bridge, bridge_ports: [eno2] }
      vmbr2: { node: pve1, type: bridge }";
    let to = "interface:
      vmbr1: { node: pve1, type: bridge, bridge_ports: [eno2], mtu: 1400 }
      vmbr3: { node: pve2, type: bridge }";
    change(lab, from, to);
}

fn sdn(lab: &Lab) {
    lab.manifest("sdn_zone: { lan: { type: vlan, bridge: vmbr0 } }\nsdn_vnet: { dmz: { zone: lan, tag: 30 } }");
}

/// A rule goes, one comes, and two change places.
fn firewall(lab: &Lab) {
    let rules = |ports: [u32; 3]| {
        let rules = ports.map(|port| format!("{{ type: in, action: ACCEPT, proto: tcp, dport: {port} }}"));
        block("firewall", "cluster", &[&format!("rules: [{}]", rules.join(", "))])
    };
    change(lab, rules([22, 80, 443]), rules([443, 8006, 22]));
}

/// The guest is made by the same run, and a block of its own declares the firewall.
fn guest_firewall(lab: &Lab) {
    let rules = "rules: [{ type: in, action: ACCEPT, macro: SSH }, { type: in, action: ACCEPT, macro: HTTP }]";
    lab.manifest(vm(&[DISK]) + &block("firewall", "web", &["guest: 104", "enable: true", rules]));
}

/// The manager acts at once, since waiting for it would make the number of requests vary.
fn ha(lab: &Lab) {
    lab.hook("cluster", json!({ "ha_delay_ms": 0 }));
    change(lab, vm(&[SHARED, "cores: 1", "ha: true"]), vm(&[SHARED, "cores: 2", "ha: { max_restart: 3 }"]));
}

/// Someone has stopped it and changed its tags.
fn heal(lab: &Lab) {
    lab.manifest(vm(&[DISK, "state: running", "tags: [web]"]));
    lab.apply("").succeeds();
    lab.power(104, "stop");
    lab.configure(104, "tags=other");
}

/// The edit is staged first, and then committed.
fn heal_network(lab: &Lab) {
    lab.manifest("interface: { vmbr1: { node: pve1, type: bridge, bridge_ports: [eno2], mtu: 1400 } }");
    lab.apply("").succeeds();
    lab.admin("PUT /nodes/pve1/network/vmbr1 type=bridge mtu=1300");
    lab.admin("PUT /nodes/pve1/network");
}

/// Someone has deleted one rule and changed another.
fn heal_rules(lab: &Lab) {
    firewall(lab);
    lab.apply("").succeeds();
    lab.admin("PUT /cluster/firewall/rules/2 dport=2222");
    lab.admin("DELETE /cluster/firewall/rules/0");
}
