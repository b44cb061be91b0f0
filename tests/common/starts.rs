//! The objects whose attributes are walked, in the names of a new sandbox.

use serde_json::Value;

use super::reference::Attribute;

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
const ACCOUNT: &str = "contact: [ops@example.net], directory: 'https://acme.example/directory'";
const ISIS: &str =
    "type: isis, node: pve2, isis_domain: core, isis_ifaces: [eno2], isis_net: 49.0001.1921.6800.2001.00";
const FABRIC: &str = "ip_prefix: 198.18.0.0/16, nodes: { pve2: { ip: 198.18.0.2, interfaces: [{ name: eno2 }] } }";
const OWN_NAMES: &str = "aliases: { one: { cidr: 192.0.2.1 } }, ipsets: { all: { entries: { 192.0.2.7: {} } } }";
const LDAP: &str = "type: ldap, server1: 192.0.2.9, base_dn: dc=example, user_attr: uid";
const ON_ZFS: &str = "storage: { zfs: { type: zfspool, pool: tank } }
vm: { a: { vmid: 300, node: pve1, state: stopped, disks: { scsi0: { storage: zfs, size: 1 } } } }";
const STOPPED_VM: &str = "vmid: 104, node: pve1, state: stopped";
const STOPPED_CONTAINER: &str = "vmid: 110, node: pve1, state: stopped, ostemplate: 'shared:vztmpl/debian.tar.zst',
    disks: { rootfs: { storage: local-lvm, size: 1 } }";
const LIMITED: &str =
    "disks: { scsi0: { storage: local-lvm, size: 8M, iops_rd: 1, iops_rd_max: 9, mbps: 1, mbps_max: 9 } }";
const MAPPED: &str =
    "devices: { hostpci0: { mapping: a-word }, usb0: { mapping: a-word }, virtiofs0: { dirid: a-word } }";
const MAPPINGS: &str = "mapping: {
    pci: { type: pci, name: a-word, map: [{ node: pve1, id: '10de:1234', path: '0000:01:00.0' }] },
    usb: { type: usb, name: a-word, map: [{ node: pve1, id: '10de:1234' }] },
    dir: { type: dir, name: a-word, map: [{ node: pve1, path: /srv }] } }";
const ICMP: &str = "rules: [{ type: in, action: ACCEPT, proto: icmp }]";
const ADDRESSED: &str = "networks: { net0: { bridge: vmbr0, ip: 192.0.2.2/24, ip6: '2001:db8::2/64' } }";

#[derive(Clone)]
pub struct Start {
    pub name: &'static str,
    pub kind: &'static str,
    /// The attributes of `KIND.it`.
    pub body: String,
    /// The rest of the manifest.
    pub rest: String,
    /// What the names of the attributes to walk begin with. If there is none, all are walked.
    pub only: &'static [&'static str],
}

impl Start {
    /// Its name is its kind, or `KIND-VARIANT`.
    pub fn new(name: &'static str, body: &str) -> Self {
        let kind = name.split('-').next().unwrap();
        Self { name, kind, body: body.to_owned(), rest: String::new(), only: &[] }
    }

    pub fn beside(self, rest: &str) -> Self {
        Self { rest: rest.to_owned(), ..self }
    }

    pub fn only(self, only: &'static [&'static str]) -> Self {
        Self { only, ..self }
    }

    pub fn walks(&self, attribute: &Attribute) -> bool {
        self.only.is_empty() || self.only.iter().any(|start| attribute.name().starts_with(start))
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
        Start::new("realm-ldap", LDAP),
        Start::new("realm-ad", "type: ad, server1: 192.0.2.9, domain: example, tfa: { type: yubico }"),
        Start::new("realm-openid", "type: openid, issuer_url: 'https://id.example', client_id: pve"),
        Start::new("realm_sync", "realm: ops, schedule: daily, scope: both")
            .beside(&format!("realm: {{ ops: {{ {LDAP} }} }}")),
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
        Start::new("interface-port", "node: pve2, name: eno2, type: eth"),
        Start::new("interface-switch", "node: pve2, name: vmbr7, type: OVSBridge, ovs_ports: [eno2]"),
        Start::new("sdn_controller-evpn", "type: evpn, asn: 65000, peers: [192.0.2.19]"),
        Start::new("sdn_controller-bgp", "type: bgp, node: pve2, asn: 65000, peers: [192.0.2.19]"),
        Start::new("sdn_controller-isis", ISIS),
        Start::new("sdn_fabric-openfabric", &format!("type: openfabric, {FABRIC}")),
        Start::new("sdn_fabric-ospf", &format!("type: ospf, area: '0', {FABRIC}")),
        Start::new(
            "sdn_ipam",
            "type: phpipam, url: 'https://sdn.example/api/phpipam', token: sandbox-token, section: 1",
        ),
        Start::new("sdn_dns", "type: powerdns, url: 'https://sdn.example/api/v1/servers/localhost', key: sandbox-key"),
        Start::new("sdn_zone-evpn", "type: evpn, controller: a-word, vrf_vxlan: 9000, exitnodes: [pve1, pve2]")
            .beside("sdn_controller: { a-word: { type: evpn, asn: 65000, peers: [192.0.2.19] } }"),
        Start::new("sdn_zone-simple", "type: simple"),
        Start::new("sdn_zone-vlan", "type: vlan, bridge: vmbr0"),
        Start::new("sdn_zone-qinq", "type: qinq, bridge: vmbr0, tag: 5"),
        Start::new("sdn_zone-vxlan", "type: vxlan, peers: [192.0.2.1]"),
        Start::new("sdn_vnet", "zone: lan").beside(ZONE),
        Start::new("sdn_subnet", "vnet: dmz, cidr: 192.0.2.0/24")
            .beside(&format!("{ZONE}\nsdn_vnet: {{ dmz: {{ zone: lan }} }}")),
        Start::new("firewall-cluster", &format!("{RULES}, log_ratelimit: {{ enable: true }}")),
        Start::new("firewall-node", "node: pve1"),
        Start::new("firewall-guest", &format!("guest: 104, {OWN_NAMES}"))
            .only(&["aliases", "ipsets"])
            .beside(&format!("vm: {{ web: {{ {STOPPED_VM} }} }}")),
        Start::new("firewall_group", RULES),
        Start::new("firewall_alias", "cidr: 192.0.2.0/24"),
        Start::new("firewall_ipset", ""),
        Start::new("node", "name: pve2, description: first, wakeonlan: { mac: 'BC:24:11:00:00:01' }"),
        Start::new("apt_repository", "node: pve2, handle: test"),
        Start::new("acme_account", ACCOUNT),
        Start::new("acme_plugin", "api: cf"),
        Start::new("certificate", "node: pve2, account: ca, domains: [{ domain: a.example }]")
            .beside(&format!("acme_account: {{ ca: {{ {ACCOUNT} }} }}\nacme_plugin: {{ a-word: {{ api: cf }} }}")),
        Start::new("backup_job", "schedule: daily, storage: shared, all: true"),
        Start::new("backup_job-no-storage", "schedule: daily, all: true"),
        Start::new("mapping-pci", "type: pci, map: [{ node: pve1, id: '10de:1234', path: '0000:01:00.0' }]"),
        Start::new("mapping-usb", "type: usb, map: [{ node: pve1, id: '10de:1234' }]"),
        Start::new("mapping-dir", "type: dir, map: [{ node: pve1, path: /srv }]"),
        Start::new("cpu_model", "reported_model: kvm64"),
        Start::new("replication", "guest: 300, nodes: [pve1, pve2, pve3]").beside(ON_ZFS),
        Start::new("disk_pool", "node: pve1, type: lvm, devices: [/dev/sdb]"),
        Start::new("notification_target-sendmail", "type: sendmail, mailto: [root]"),
        Start::new(
            "notification_target-smtp",
            "type: smtp, server: 192.0.2.9, from_address: a@example.net, mailto: [root]",
        ),
        Start::new("notification_target-gotify", "type: gotify, server: 'http://192.0.2.9', token: not-a-real-one"),
        Start::new("notification_target-webhook", "type: webhook, url: 'http://192.0.2.9'"),
        Start::new("notification_matcher", ""),
        Start::new("storage-dir", "type: dir, path: /srv"),
        Start::new("storage-lvm", "type: lvm, vgname: data"),
        Start::new("storage-lvmthin", "type: lvmthin, vgname: data, thinpool: thin"),
        Start::new("storage-zfspool", "type: zfspool, pool: tank"),
        Start::new("storage-nfs", "type: nfs, server: 192.0.2.9, export: /pve"),
        Start::new("storage-cifs", "type: cifs, server: 192.0.2.9, share: pve"),
        Start::new("storage-rbd", "type: rbd, pool: ceph"),
        Start::new("storage-btrfs", "type: btrfs, path: /srv"),
        Start::new("storage-iscsi", "type: iscsi, portal: 192.0.2.9, target: 'iqn.2003-01.example:a'"),
        Start::new("storage-iscsidirect", "type: iscsidirect, portal: 192.0.2.9, target: 'iqn.2003-01.example:a'"),
        Start::new(
            "storage-zfs",
            "type: zfs, portal: 192.0.2.9, target: 'iqn.2003-01.example:a', pool: tank, blocksize: 8k, iscsiprovider: istgt",
        ),
        Start::new("storage-esxi", "type: esxi, server: 192.0.2.9, username: root, password: not-a-real-one"),
        Start::new("storage-cephfs", "type: cephfs"),
        Start::new(
            "storage-pbs",
            "type: pbs, server: 192.0.2.9, datastore: main, username: pve@pbs, password: not-a-real-one",
        ),
    ]
}

/// For the attributes that the plan takes only beside another.
pub fn companion_starts() -> Vec<Start> {
    let vm = |name, more: &str| Start::new(name, &format!("{STOPPED_VM}, {more}"));
    let ranges = "vnet: dmz, cidr: 192.0.2.0/24, dhcp_ranges: [{ start: 192.0.2.120, end: 192.0.2.150 }]";
    vec![
        vm("vm-cpu", "cpu: { cputype: kvm64 }").only(&["cpu."]),
        vm("vm-limited", LIMITED).only(&["disks.scsi0.iops_", "disks.scsi0.bps_", "disks.scsi0.mbps_"]),
        vm("vm-addressed", ADDRESSED).only(&["networks.net0.gw"]),
        vm("vm-uefi", "disks: { efidisk0: { storage: local-lvm } }, bios: ovmf").only(&["disks.efidisk0."]),
        vm("vm-icmp", &format!("firewall: {{ {ICMP} }}")).only(&["firewall.rules[].icmp"]),
        vm("vm-names", &format!("firewall: {{ {OWN_NAMES} }}")).only(&["firewall.aliases", "firewall.ipsets"]),
        vm("vm-pooled", "").only(&["pool"]).beside("pool: { a-word: {} }"),
        vm("vm-mapped", MAPPED).only(&["devices.hostpci0.", "devices.usb0.", "devices.virtiofs0."]).beside(MAPPINGS),
        Start::new("container-addressed", &format!("{STOPPED_CONTAINER}, {ADDRESSED}")).only(&["networks.net0.gw"]),
        Start::new("sdn_subnet-ranges", ranges)
            .only(&["dhcp_ranges"])
            .beside(&format!("{ZONE}\nsdn_vnet: {{ dmz: {{ zone: lan }} }}")),
        Start::new(
            "sdn_vnet-firewall",
            "zone: lan, firewall: { rules: [{ type: forward, action: DROP, proto: tcp }] }",
        )
        .only(&["firewall.rules"])
        .beside(ZONE),
        Start::new("firewall_group-icmp", ICMP).only(&["rules[].icmp"]),
        Start::new("firewall_ipset-entries", "entries: { 192.0.2.7: {} }").only(&["entries"]),
    ]
}
