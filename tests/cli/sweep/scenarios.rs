//! The runs that are struck.

use crate::support::*;

pub struct Scenario {
    pub name: &'static str,
    /// Brings the cluster and the manifest to where the run starts.
    pub prepare: fn(&Lab),
    /// What the user types, and types again if it fails.
    pub command: &'static str,
}

const APPLY: &str = "apply --yes";
const SHARED: &str = "disks: { scsi0: { storage: shared, size: 8G } }";

pub const SCENARIOS: &[Scenario] = &[
    Scenario { name: "create", prepare: create, command: APPLY },
    Scenario { name: "clone", prepare: clone, command: APPLY },
    Scenario { name: "update", prepare: update, command: APPLY },
    Scenario { name: "disk move", prepare: disk_move, command: APPLY },
    Scenario { name: "restart", prepare: restart, command: "apply --yes --restart 104" },
    Scenario { name: "replace", prepare: replace, command: "apply --yes --allow-destroy 104" },
    Scenario { name: "migrate", prepare: migrate, command: APPLY },
    Scenario { name: "migrate container", prepare: migrate_container, command: "apply --yes --restart 110" },
    Scenario { name: "destroy", prepare: destroy, command: "apply --yes --allow-destroy 104" },
    Scenario { name: "import", prepare: import, command: "import vm 104" },
    Scenario { name: "network reload", prepare: network, command: APPLY },
    Scenario { name: "SDN apply", prepare: sdn, command: APPLY },
    Scenario { name: "firewall list", prepare: firewall, command: APPLY },
    Scenario { name: "HA guest", prepare: ha, command: "apply --yes --restart 104" },
];

pub fn scenario(name: &str) -> &'static Scenario {
    SCENARIOS.iter().find(|scenario| scenario.name == name).unwrap()
}

fn change(lab: &Lab, from: impl AsRef<str>, to: impl AsRef<str>) {
    lab.manifest(from);
    lab.apply("").succeeds();
    lab.manifest(to);
}

/// With no VMID stated, a forgotten create would make a second guest.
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

/// The manager acts at once, since waiting for it would make the number of requests vary.
fn ha(lab: &Lab) {
    lab.hook("cluster", json!({ "ha_delay_ms": 0 }));
    change(lab, vm(&[SHARED, "cores: 1", "ha: true"]), vm(&[SHARED, "cores: 2", "ha: { max_restart: 3 }"]));
}
