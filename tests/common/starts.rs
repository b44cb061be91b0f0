//! The objects whose attributes are walked, in the names of a new sandbox.

use serde_json::Value;

const VM: &str =
    "vmid: 104, node: pve1, disks: { scsi0: { storage: shared, size: 1 } }, networks: { net0: { bridge: vmbr0 } }";
const CONTAINER: &str =
    "vmid: 110, node: pve1, ostemplate: 'shared:vztmpl/debian.tar.zst', networks: { net0: { bridge: vmbr0 } },
    disks: { rootfs: { storage: local-lvm, size: 1 }, mp0: { storage: local-lvm, size: 1, mp: /data } }";
const DEVICES: &str = "devices: { hostpci0: { host: '0000:01:00.0' }, usb0: { host: spice }, numa0: { cpus: 0 },
    audio0: { device: AC97 }, rng0: { source: /dev/urandom } }";
const RULES: &str = "rules: [{ type: in, action: ACCEPT, proto: tcp }]";
const UNDER_HA: &str = "vm: { a: { vmid: 300, ha: true, state: stopped }, b: { vmid: 301, ha: true, state: stopped } }";
pub const ZONE: &str = "sdn_zone: { lan: { type: simple, ipam: pve, dhcp: dnsmasq } }";

#[derive(Clone)]
pub struct Start {
    pub name: &'static str,
    pub kind: &'static str,
    /// The attributes of `KIND.it`.
    pub body: String,
    /// The rest of the manifest.
    pub rest: String,
}

impl Start {
    /// Its name is its kind, or `KIND-VARIANT`.
    pub fn new(name: &'static str, body: &str) -> Self {
        let kind = name.split('-').next().unwrap();
        Self { name, kind, body: body.to_owned(), rest: String::new() }
    }

    pub fn beside(self, rest: &str) -> Self {
        Self { rest: rest.to_owned(), ..self }
    }

    pub fn text(&self) -> String {
        format!("{}\n{}: {{ it: {{ {} }} }}", self.rest, self.kind, self.body)
    }

    pub fn manifest(&self) -> Value {
        serde_yaml::from_str(&self.text()).unwrap()
    }
}

pub fn starts() -> Vec<Start> {
    vec![
        Start::new("vm", &format!("{VM}, state: stopped, firewall: {{ {RULES} }}")),
        Start::new("vm-devices", &format!("{VM}, {DEVICES}")),
        Start::new("container", &format!("{CONTAINER}, state: stopped, firewall: {{ {RULES} }}")),
        Start::new("container-devices", &format!("{CONTAINER}, devices: {{ dev0: {{ path: /dev/net/tun }} }}")),
        Start::new("pool", ""),
        Start::new("group", ""),
        Start::new("user", "name: it@pve"),
        Start::new("api_token", "user: root@pam, secret_file: it.token"),
        Start::new("ha_rule-nodes", "type: node-affinity, guests: [300], nodes: { pve1: 1 }").beside(UNDER_HA),
        Start::new("ha_rule-guests", "type: resource-affinity, affinity: positive, guests: [300, 301]")
            .beside(UNDER_HA),
        Start::new("ha_group", "nodes: { pve1: 1 }"),
        Start::new(
            "interface-bridge",
            "node: pve2, name: vmbr7, type: bridge, bridge_vlan_aware: true, cidr: 203.0.113.2/24",
        ),
        Start::new("interface-bond", "node: pve2, name: bond0, type: bond, slaves: [eno2], bond_mode: 802.3ad"),
        Start::new("interface-vlan", "node: pve2, name: eno2.7, type: vlan"),
        Start::new("sdn_zone-simple", "type: simple"),
        Start::new("sdn_zone-vlan", "type: vlan, bridge: vmbr0"),
        Start::new("sdn_zone-qinq", "type: qinq, bridge: vmbr0, tag: 5"),
        Start::new("sdn_zone-vxlan", "type: vxlan, peers: [192.0.2.1]"),
        Start::new("sdn_vnet", "zone: lan").beside(ZONE),
        Start::new("sdn_subnet", "vnet: dmz, cidr: 192.0.2.0/24")
            .beside(&format!("{ZONE}\nsdn_vnet: {{ dmz: {{ zone: lan }} }}")),
        Start::new("firewall-cluster", &format!("{RULES}, log_ratelimit: {{ enable: true }}")),
        Start::new("firewall-node", "node: pve1"),
        Start::new("firewall_group", RULES),
        Start::new("firewall_alias", "cidr: 192.0.2.0/24"),
        Start::new("firewall_ipset", ""),
        Start::new("backup_job", "schedule: daily, storage: shared, all: true"),
        Start::new("backup_job-no-storage", "schedule: daily, all: true"),
        Start::new("mapping-pci", "type: pci, map: [{ node: pve1, id: '10de:1234', path: '0000:01:00.0' }]"),
        Start::new("mapping-usb", "type: usb, map: [{ node: pve1, id: '10de:1234' }]"),
        Start::new("mapping-dir", "type: dir, map: [{ node: pve1, path: /srv }]"),
        Start::new("storage-dir", "type: dir, path: /srv"),
        Start::new("storage-lvm", "type: lvm, vgname: data"),
        Start::new("storage-lvmthin", "type: lvmthin, vgname: data, thinpool: thin"),
        Start::new("storage-zfspool", "type: zfspool, pool: tank"),
        Start::new("storage-nfs", "type: nfs, server: 192.0.2.9, export: /pve"),
        Start::new("storage-cifs", "type: cifs, server: 192.0.2.9, share: pve"),
        Start::new("storage-rbd", "type: rbd, pool: ceph"),
        Start::new("storage-cephfs", "type: cephfs"),
        Start::new(
            "storage-pbs",
            "type: pbs, server: 192.0.2.9, datastore: main, username: pve@pbs, password: not-a-real-one",
        ),
    ]
}
