//! A secret that fits each attribute, and the objects that some of them name.

use crate::common::certificates;
use crate::support::*;

#[derive(Clone, Copy)]
pub struct Secret {
    pub value: &'static str,
    /// A regular expression for the part that is searched for. That survives escaping, and occurs nowhere by chance.
    pub mark: &'static str,
    /// The attribute's JSON, in which `SECRET` stands for the reference to the variable.
    shape: &'static str,
}

impl Secret {
    pub fn shaped(&self, reference: String) -> Value {
        serde_json::from_str(&self.shape.replace("SECRET", &reference)).unwrap()
    }
}

const fn marked(value: &'static str, mark: &'static str) -> Secret {
    Secret { value, mark, shape: r#""SECRET""# }
}

const fn word(value: &'static str) -> Secret {
    marked(value, "zq7k")
}

const fn whole(value: &'static str) -> Secret {
    marked(value, value)
}

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f zq7k";
const FINGERPRINT: &str =
    "7a:7b:7c:7d:7e:7f:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00:00";
const CHECKSUM: &str = "sha256:7a7b7c7d7e7f0000000000000000000000000000000000000000000000000000";

/// By the end of `KIND.ATTRIBUTE`; the first that matches counts. Any other attribute gets a plain word.
const SECRETS: &[(&[&str], Secret)] = &[
    (&["firewall_group.rules[].action"], whole("REJECT")),
    (&["crush_rule"], whole("replicated_ssd")),
    (&["custom.user", "custom.network", "custom.vendor", "custom.meta"], word("shared:snippets/zq7k.yaml")),
    (&["disk_pool.type"], whole("lvmthin")),
    (&["devices"], word("/dev/zq7k")),
    (&["replication.guest"], whole("479131313")),
    (&["issuer_url", "notification_target.url"], word("https://zq7k.example/")),
    (&["sync_attributes"], word("email=zq7k")),
    (&["mailto_user"], word("zq7k@pve")),
    (&["match_field"], word("exact:type=zq7k")),
    (&["match_calendar"], marked("3:47-4:53", "3:47-4:53")),
    (&["cpu_model.flags"], word("+zq7k")),
    (&["zfs_base_path"], word("/dev/zq7k")),
    (&["container.env"], word("KEY=zq7k")),
    (&["idmap"], marked("u:0:479131:1", "479131")),
    (&["metric_server.path"], word("zq7k")),
    (&["otel_path"], word("/zq7k")),
    (&["email_from"], word("zq7k@example.net")),
    (&["http_proxy"], word("http://me:zq7k@proxy.example")),
    (&["acme_account.contact"], word("zq7k@example.net")),
    (&["acme_account.directory"], word("https://zq7k.example/directory")),
    (&["acme_plugin.api"], whole("websupport")),
    (&["domains[].domain", "domains[].alias"], word("zq7k.example")),
    (&["certificate.certificate"], marked(certificates::THIRD, "SQAwRgIhALtQJTCp8StRQVTH")),
    (&["certificate.key"], marked(certificates::KEY, "pH8cusjiTat5")),
    (&["dns.servers", "broadcast_address"], whole("198.18.78.9")),
    (&["mac_prefix"], marked("02:7A:7B", "02:7a:7b")),
    (&["migration.network", "replication.network"], marked("198.18.77.0/24", "198[.]18[.]77")),
    (&["color_map"], word("zq7k:FFFFFF")),
    (&["sdn_subnet.gateway"], whole("203.0.113.171")),
    (&["sdn_fabric.nodes[].ip"], whole("198.18.77.5")),
    (&["sdn_fabric.nodes[].ip6"], marked("fd00:db8:7a7b::5", ":7a7b:")),
    (&["ip_prefix"], marked("198.18.77.0/24", "198[.]18[.]77")),
    (&["ip6_prefix"], marked("fd00:db8:7a7b::/64", ":7a7b:")),
    (&["area"], whole("479131")),
    (&["interfaces[].name", "isis_ifaces"], marked("eno2.479", "eno2[.]479")),
    (&["ovs_ports", "ovs_bonds"], whole("eno2")),
    (&["isis_net"], marked("49.7a7b.7c7d.7e7f.00", "7a7b[.]7c7d")),
    (&["rt_import"], whole("47913:47919")),
    (&["exitnodes"], whole("pve3")),
    (&["exitnodes_primary"], marked("pve3", r"primary\W+(value\W+|before\W+null\W+after\W+)?pve3")),
    (&["ovs_options"], word("key=zq7k")),
    // An export of all interfaces names that bridge in its own right.
    (&["ovs_bridge"], marked("vmbr4793", r"ovs_bridge\W+(value\W+|before\W+null\W+after\W+)?vmbr4793")),
    (&["vmid"], whole("479131313")),
    (&["container.clone.name"], word("zq7k-origin")),
    (&["clone.name"], word("zq7k-source")),
    (&["rules[].source"], whole("198.18.78.9")),
    (&["node"], whole("pve3")),
    (
        &["ha_rule.nodes", "ha_group.nodes"],
        Secret { shape: r#"{ "pve1": "SECRET" }"#, ..marked("739", r"pve1\W{1,12}739\b") },
    ),
    (&["nodes"], whole("pve3")),
    (&["file.content"], whole("vztmpl")),
    (&["mapping.type"], whole("usb")),
    (&["storage", "storages", "iso_storage", "vmstatestorage"], word("zq7kstore")),
    (&["user.name", "api_token.user", "acl.users", "storage.username"], word("zq7k@pve")),
    (&["acl.tokens"], word("zq7k@pve!zq7k")),
    (&["email", "mailto"], word("zq7k@example.net")),
    (&["password"], word("zq7k-password")),
    (&["ssh_keys"], word(KEY)),
    (&["privs"], whole("VM.Snapshot.Rollback")),
    (&["file.oci"], word("registry.example/zq7k:1")),
    (&["file.name"], word("zq7k.iso")),
    (&["url"], word("https://files.example/a.iso?key=zq7k")),
    (&["factory"], word("https://zq7k.example")),
    (&["source"], word("../zq7k.iso")),
    (&["checksum"], marked(CHECKSUM, "7a7b7c7d7e7f")),
    (&["fingerprint"], marked(FINGERPRINT, "7a:7b:7c:7d")),
    (&["customization"], Secret { shape: r#"{ "extraKernelArgs": ["SECRET"] }"#, ..word("zq7k") }),
    (&["overlay"], Secret { shape: r#"{ "image": "SECRET", "name": "board" }"#, ..word("zq7k") }),
    (&["acl.path"], word("/pool/zq7k")),
    (&["dev0.path"], word("/dev/zq7k")),
    (&["mp", "path", "export", "subdir", "mountpoint", "is_mountpoint", "entrypoint"], word("/srv/zq7k")),
    (&["content_dirs"], word("backup=zq7k")),
    (&["encryption_key"], word(r#"{"data":"zq7k"}"#)),
    (&["blocksize"], whole("512k")),
    (&["base"], word("zq7kstore:zq7k")),
    (&["schedule"], marked("sat 03:47:13", "03:47:13")),
    (&["vm.restore", "container.restore"], word("shared:backup/zq7k.vma")),
    (&["ostemplate"], word("shared:vztmpl/zq7k.tar.zst")),
    (&["cdrom"], word("shared:iso/zq7k.iso")),
    (&["import_from"], word("shared:import/zq7k.qcow2")),
    (&["container.disks.rootfs.volume", "container.disks.mp0.volume"], word("shared:9999/subvol-9999-zq7k.subvol")),
    (&["volume"], word("local-lvm:vm-9999-zq7k")),
    (&["hookscript"], word("shared:snippets/zq7k.sh")),
    (&["user_data"], word("#cloud-config\nruncmd: [zq7k]")),
    (&["slot"], whole("sata5")),
    (&["boot.order"], marked("sata4", r"order\W+(value\W+|before\W+null\W+after\W+)?sata4")),
    (&["boot.legacy"], whole("ndca")),
    (&["machine.type"], whole("pc-i440fx-7.1")),
    (&["cputype", "reported_model"], marked("Cascadelake-Server", "cascadelake")),
    (&["cpu.flags"], marked("+pdpe1gb", "pdpe1gb")),
    (&["phys_bits"], marked("47", r"phys.bits\W+(value\W+|before\W+null\W+after\W+)?47")),
    (&["affinity", "cpus", "hostnodes"], marked("17-29", r"\b17-29\b")),
    (&["wwn"], marked("0x7a7b7c7d7e7f7a7b", "7a7b7c7d7e7f")),
    (&["uuid"], marked("7a7b7c7d-7e7f-4000-8000-000000000000", "7a7b7c7d")),
    (&["hostpci0.host"], marked("0000:7a:1b.3", "7a:1b[.]3")),
    (&["hostpci0.vendor_id", "device_id", "sub_vendor_id", "sub_device_id"], whole("0x7a7b")),
    (&["usb0.host", "map[].id", "subsystem_id"], whole("7a7b:7c7d")),
    (&["serial0"], marked("/dev/ttyZq7k", "zq7k")),
    (&["dev0.mode"], marked("0753", r"\b0753\b")),
    (&["timezone"], marked("Pacific/Kiritimati", "kiritimati")),
    (&["trunks", "bridge_vids"], marked("1713", r"[^\w-]1713\b")),
    (&["mac"], marked("02:7A:7B:7C:7D:7E", "7a:7b:7c")),
    (&["bridge", "interface.name"], whole("vmbr4791")),
    (&["bond_primary"], marked("eno2", r"primary\W+(value\W+|before\W+null\W+after\W+)?eno2")),
    (&["bridge_ports", "slaves", "vlan_raw_device"], whole("eno2")),
    (&["vm.firewall.rules[].iface", "container.firewall.rules[].iface"], whole("net29")),
    (&["ip", "interface.cidr"], marked("198.18.77.5/24", "198[.]18[.]77")),
    (&["gw", "gateway"], marked("198.18.77.1", "198[.]18[.]77")),
    (&["ip6", "cidr6"], marked("fd00:db8:7a7b::5/64", ":7a7b:")),
    (&["gw6", "gateway6"], marked("fd00:db8:7a7b::1", ":7a7b:")),
    (&["cidr"], marked("198.18.77.0/24", "198[.]18[.]77")),
    (&["start"], whole("203.0.113.117")),
    (&["end"], whole("203.0.113.139")),
    (&["dest", "nameserver", "nameservers", "peers", "dhcp_dns_server", "monhost"], whole("198.18.78.9")),
    (&["proto"], whole("udplite")),
    (&["sport", "dport"], whole("47913:47919")),
    (&["icmp_type"], whole("timestamp-reply")),
    (&["macro"], whole("Razor")),
    (&["rate"], whole("4791/second")),
    (&["ipam"], marked("pve", r"ipam\W+(value\W+|before\W+null\W+after\W+)?pve\b")),
];

/// The rules of a security group and of a vnet have the attribute, and may have no value in it.
pub const NEVER_VALID: [&str; 2] = ["firewall_group.rules[].iface", "sdn_vnet.firewall.rules[].iface"];

pub fn secret_for(kind: &str, attribute: &Attribute) -> Secret {
    let name = format!(".{kind}.{}", attribute.name());
    let fits = |ends: &[&str]| ends.iter().any(|end| name.ends_with(&format!(".{end}")));
    SECRETS.iter().find(|(ends, _)| fits(ends)).map_or(word("zq7k"), |(_, secret)| *secret)
}

/// Makes the objects that the secrets of a kind name, since a plan refuses a name that nothing has.
pub fn provide(lab: &Lab, kind: &str, major: u8) {
    let calls: &[&str] = match kind {
        "vm" | "container" => &[
            "POST /nodes/pve1/storage/shared/download-url content=vztmpl filename=debian.tar.zst url=https://files.example/a",
            "POST /nodes/pve1/storage/shared/download-url content=vztmpl filename=zq7k.tar.zst url=https://files.example/a",
            "POST /nodes/pve1/storage/shared/download-url content=iso filename=zq7k.iso url=https://files.example/a",
            "POST /nodes/pve1/storage/shared/download-url content=import filename=zq7k.qcow2 url=https://files.example/a",
            "POST /nodes/pve1/storage/local-lvm/content vmid=9999 filename=vm-9999-zq7k size=1G",
            "POST /nodes/pve1/storage/shared/content vmid=9999 filename=subvol-9999-zq7k.subvol format=subvol size=0",
            "POST /nodes/pve1/network iface=vmbr4791 type=bridge",
            "PUT /nodes/pve1/network",
            "POST /cluster/mapping/pci id=zq7k map=node=pve1,id=10de:1234,path=0000:01:00.0",
            "POST /cluster/mapping/usb id=zq7k map=node=pve1,id=10de:1234",
            "POST /cluster/mapping/dir id=zq7k map=node=pve1,path=/srv",
            "POST /cluster/firewall/groups group=zq7k",
            "POST /nodes/pve1/qemu vmid=200 name=zq7k-source",
            "POST /nodes/pve1/qemu/200/snapshot snapname=zq7k",
            "POST /nodes/pve1/lxc vmid=201 hostname=zq7k-origin ostemplate=shared:vztmpl/zq7k.tar.zst rootfs=local-lvm:1",
            "POST /nodes/pve1/lxc/201/snapshot snapname=zq7k",
        ],
        "pool" => &["POST /storage storage=zq7kstore type=dir path=/srv"],
        "sdn_zone" => &[
            "POST /cluster/sdn/controllers controller=zq7k type=evpn asn=65000 peers=192.0.2.1",
            "POST /cluster/sdn/dns dns=zq7k type=powerdns key=k url=https://dns.invalid",
            "POST /nodes/pve1/network iface=vmbr4791 type=bridge",
            "POST /nodes/pve2/network iface=vmbr4791 type=bridge",
            "POST /nodes/pve3/network iface=vmbr4791 type=bridge",
            "PUT /cluster/sdn",
        ],
        "interface" => &[
            "POST /nodes/pve2/network iface=vmbr4792 type=OVSBridge",
            "POST /nodes/pve2/network iface=vmbr4793 type=OVSBridge",
            "PUT /nodes/pve2/network/vmbr0 type=bridge cidr=192.0.2.12/24 delete=gateway",
            "PUT /nodes/pve2/network",
        ],
        "certificate" => &[
            "POST /cluster/acme/account name=zq7k contact=a@example.net directory=https://acme.example/directory",
            "POST /cluster/acme/plugins id=zq7k type=dns api=cf",
        ],
        "user" => &["POST /access/groups groupid=zq7k"],
        "notification_matcher" => &["POST /cluster/notifications/endpoints/sendmail name=zq7k mailto=root"],
        "firewall" => &["POST /cluster/firewall/groups group=zq7k"],
        "sdn_vnet" => &[
            "POST /cluster/firewall/groups group=zq7k",
            "POST /cluster/sdn/zones zone=zq7k type=simple",
            "POST /cluster/sdn/zones zone=plain type=simple",
            "PUT /cluster/sdn",
        ],
        _ => &[],
    };
    calls.iter().for_each(|call| _ = lab.admin(call));
    match kind {
        "acme_account" | "certificate" => lab.log_in_as_root(),
        // Its DNS and its time zone are set, and would be a collision.
        "node" => {
            lab.manifest("node: { it: { name: pve2, description: first } }");
            lab.converge();
        }
        _ => {}
    }
    if major > 8 && matches!(kind, "sdn_zone" | "sdn_controller") {
        lab.admin("POST /cluster/sdn/fabrics/fabric id=zq7k protocol=openfabric ip_prefix=198.19.0.0/24");
        lab.admin("PUT /cluster/sdn");
    }
    if major == 8 && kind != "ha_group" {
        lab.admin("POST /cluster/ha/groups group=zq7k nodes=pve1");
    }
    lab.write("../zq7k.iso", "a local file");
    lab.write("../a.iso", "a local file");
}

/// A start for attributes that fit neither those of `attributes.rs` nor the kind's sample.
pub struct SpecialStart {
    pub kind: &'static str,
    pub major: u8,
    /// What their paths begin with.
    pub attributes: &'static [&'static str],
    pub body: &'static str,
}

const fn start(kind: &'static str, attributes: &'static [&'static str], body: &'static str) -> SpecialStart {
    SpecialStart { kind, major: 9, attributes, body }
}

const PING: &str = "rules: [{ type: in, action: ACCEPT, proto: icmp }]";
const OWN_NAMES: &[&str] = &["firewall.aliases", "firewall.ipsets"];
const PORTS: &[&str] = &["firewall.rules[].proto", "firewall.rules[].dport"];
const VM: &str = "vmid: 104, node: pve1, state: stopped";
const CONTAINER: &str = "vmid: 110, node: pve1, state: stopped, ostemplate: 'shared:vztmpl/debian.tar.zst',
    disks: { rootfs: { storage: shared, size: 1 } }";

pub const SPECIAL_STARTS: &[SpecialStart] = &[
    start("talos_schematic", &[], "factory: 'https://factory.example'"),
    start("file", &["source"], "node: pve1, storage: local, content: iso, name: a.iso, source: ../a.iso"),
    start("file", &["oci"], "node: pve1, storage: local, content: vztmpl, name: a.tar, oci: 'registry.example/a:1'"),
    start("mapping", &["type"], "type: usb, map: [{ node: pve1, id: '10c4:ea60' }]"),
    start("metric_server", &["otel_"], "type: opentelemetry, server: otel.example, port: 4318"),
    start("metric_server", &["path"], "type: graphite, server: graphite.example, port: 2003"),
    start("datacenter", &["migration.", "replication."], "migration: { type: secure }, replication: { type: secure }"),
    start("node", &["location."], "name: pve2, location: { latitude: 1, longitude: 2 }"),
    start(
        "acme_account",
        &["eab_"],
        "contact: [a@example.net], directory: 'https://acme.example/directory', eab_kid: a-kid, eab_hmac_key: not-a-real-one",
    ),
    start("interface", &["vlan_raw"], "node: pve2, name: vlan7, type: vlan, vlan_id: 7"),
    start(
        "interface",
        &["bond_primary"],
        "node: pve2, name: bond0, type: bond, slaves: [eno2], bond_mode: active-backup",
    ),
    start("interface", &["ovs_bridge", "ovs_tag"], "node: pve2, name: inner, type: OVSIntPort, ovs_bridge: vmbr4792"),
    start(
        "interface",
        &["ovs_bonds"],
        "node: pve2, name: bond0, type: OVSBond, ovs_bridge: vmbr4792, bond_mode: balance-slb",
    ),
    start("interface", &["ovs_ports"], "node: pve2, name: vmbr7, type: OVSBridge"),
    start("sdn_zone", &["controller"], "type: evpn, vrf_vxlan: 9000"),
    start("sdn_zone", &["exitnodes_"], "type: evpn, controller: zq7k, vrf_vxlan: 9000, exitnodes: [pve3]"),
    start("sdn_controller", &["fabric"], "type: evpn, asn: 65000"),
    start("sdn_fabric", &["ip_prefix", "ip6_prefix"], "type: openfabric, ip_prefix: 198.18.0.0/16"),
    start(
        "sdn_fabric",
        &["nodes[].ip6"],
        "type: openfabric, ip6_prefix: 'fd00:db8::/32', nodes: { pve2: { ip6: 'fd00:db8::2' } }",
    ),
    start("sdn_zone", &["fabric"], "type: vxlan"),
    start("sdn_zone", &["mac", "exitnodes", "rt_import"], "type: evpn, controller: zq7k, vrf_vxlan: 9000"),
    start("sdn_vnet", PORTS, "zone: plain, firewall: { rules: [{ type: forward, action: DROP, proto: tcp }] }"),
    start("sdn_vnet", &["firewall.rules[].action"], "zone: plain, firewall: { rules: [{ type: group }] }"),
    start(
        "sdn_vnet",
        &["firewall.rules[].icmp"],
        "zone: plain, firewall: { rules: [{ type: forward, action: DROP, proto: icmp }] }",
    ),
    start(
        "sdn_vnet",
        &["firewall.rules"],
        "zone: plain, firewall: { rules: [{ type: forward, action: DROP, proto: tcp }] }",
    ),
    start(
        "vm",
        OWN_NAMES,
        "vmid: 104, firewall: { aliases: { one: { cidr: 192.0.2.1 } }, ipsets: { all: { entries: { 192.0.2.7: {} } } } }",
    ),
    start(
        "container",
        OWN_NAMES,
        "vmid: 110, clone: { vmid: 201 },
        firewall: { aliases: { one: { cidr: 192.0.2.1 } }, ipsets: { all: { entries: { 192.0.2.7: {} } } } }",
    ),
    start("firewall_ipset", &["entries"], "entries: { 192.0.2.7: {} }"),
    start("firewall", &["rules[].action"], "rules: [{ type: group }]"),
    start("firewall", &["rules[].icmp_type"], PING),
    start("firewall_group", &["rules[].icmp_type"], PING),
    start("firewall_group", &["rules[].proto", "rules[].dport"], "rules: [{ type: in, action: DROP, proto: tcp }]"),
    start("vm", PORTS, "vmid: 104, firewall: { rules: [{ type: in, action: DROP, proto: tcp }] }"),
    start(
        "container",
        PORTS,
        "vmid: 110, clone: { vmid: 201 }, firewall: { rules: [{ type: in, action: DROP, proto: tcp }] }",
    ),
    start("vm", &["firewall.rules[].action"], "vmid: 104, firewall: { rules: [{ type: group }] }"),
    start(
        "vm",
        &["firewall.rules[].icmp"],
        "vmid: 104, firewall: { rules: [{ type: in, action: DROP, proto: icmp }] }",
    ),
    start(
        "container",
        &["firewall.rules[].action"],
        "vmid: 110, clone: { vmid: 201 }, firewall: { rules: [{ type: group }] }",
    ),
    start(
        "container",
        &["firewall.rules[].icmp"],
        "vmid: 110, clone: { vmid: 201 }, firewall: { rules: [{ type: in, action: DROP, proto: icmp }] }",
    ),
    start("container", &["disks.rootfs.volume"], "vmid: 110, node: pve1, ostemplate: 'shared:vztmpl/debian.tar.zst'"),
    start("vm", &["clone."], VM),
    start("vm", &["cloud_init.custom."], "vmid: 104, node: pve1, state: stopped, cloud_init: { storage: shared }"),
    start("vm", &["disks.scsi0.volume", "cloud_init.user_data", "cloud_init.network", "cloud_init.vendor"], VM),
    start("vm", &["disks.scsi0.cdrom", "devices.hostpci0.mapping", "devices.usb0.mapping"], VM),
    start("vm", &["boot.order"], "vmid: 104, node: pve1, disks: { sata4: { storage: shared, size: 1 } }"),
    SpecialStart { major: 8, ..start("vm", &["ha.group"], VM) },
    start("container", &["clone.", "restore"], "vmid: 110, node: pve1, state: stopped"),
    SpecialStart { major: 8, ..start("container", &["ha.group"], CONTAINER) },
];
