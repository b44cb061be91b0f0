//! What Proxmox would refuse, garble or drop in the kinds other than guests is an error at plan.

use crate::support::*;

/// Each manifest is one line, at which the plan has to stop with its complaint.
#[track_caller]
fn rejects_each(lab: &Lab, cases: &[(impl AsRef<str>, &str)]) {
    for (manifest, complaint) in cases {
        lab.manifest(manifest);
        lab.apply("").exits(1).writes_nothing().says("cluster.yaml:1").says(complaint);
    }
}

fn job(attributes: &str) -> String {
    format!("backup_job: {{ nightly: {{ all: true, {attributes} }} }}")
}

fn storage(attributes: &str) -> String {
    format!("storage: {{ one: {{ {attributes} }} }}")
}

fn usb(attributes: &str) -> String {
    format!("mapping: {{ stick: {{ type: usb, map: [{{ node: pve1, id: '10c4:ea60' }}], {attributes} }} }}")
}

#[test]
fn text_that_proxmox_would_garble_or_drop() {
    let (garbled, dropped) = ("text in Latin-1", "other than `0`");
    let cases = [
        (usb("description: 5 €"), garbled),
        (usb("").replace("node: pve1", "node: pve1, description: 日本"), garbled),
        (usb("").replace("node: pve1", "node: pve1, description: 'a, b'"), "without a comma"),
        (job("schedule: daily, storage: shared, notes_template: '→ {{node}}'"), garbled),
        (storage("type: cifs, server: nas, share: данные"), garbled),
        ("metric_server: { it: { type: influxdb, server: db, port: 8086, bucket: 日本 } }".into(), garbled),
        ("user: { it: { name: łukasz@pve } }".into(), garbled),
        ("ha_group: { it: { nodes: [pve1], comment: 5 € } }".into(), garbled),
        (
            "ha_rule: { it: { type: node-affinity, guests: [100], nodes: [pve1], comment: Büro } }".into(),
            "has to be ASCII",
        ),
        (
            "ha_rule: { it: { type: node-affinity, guests: [100], nodes: [pve1], comment: a%20b } }".into(),
            "without escapes",
        ),
        ("pool: { it: { comment: '0' } }".into(), dropped),
        ("group: { it: { comment: '0' } }".into(), dropped),
        ("group: { it: { name: '0' } }".into(), dropped),
        ("user: { it: { name: it@pve, lastname: '0' } }".into(), dropped),
        ("firewall_alias: { it: { cidr: 192.0.2.1, comment: '0' } }".into(), dropped),
        ("firewall_ipset: { it: { entries: { 192.0.2.1: { comment: '0' } } } }".into(), dropped),
        ("firewall_alias: { it: { cidr: 192.0.2.1, comment: voilà } }".into(), "garble"),
        ("firewall_ipset: { it: { entries: { 192.0.2.1: { comment: voilà } } } }".into(), "garble"),
        ("firewall_group: { it: { rules: [{ type: in, action: DROP, comment: voilà }] } }".into(), "garble"),
        ("datacenter: { it: { description: '0' } }".into(), dropped),
        (job("schedule: daily, comment: '0'"), dropped),
        (job(&format!("schedule: daily, comment: {}", "x".repeat(513))), "at most 512"),
    ];
    rejects_each(&Lab::new(), &cases);
}

#[test]
fn backup_jobs() {
    let daily = |attributes: &str| job(&format!("schedule: daily, storage: shared, {attributes}"));
    let cases = [
        (job("schedule: '0 2 * * *'"), "no calendar event"),
        (job("schedule: 'mon-fri 02:30'"), "no calendar event"),
        (daily("fleecing: { enabled: true }"), "needs a `storage`"),
        (daily("notes_template: '{{name}}'"), "unknown variable"),
        (daily(r"notes_template: 'C:\temp'"), "unknown escape"),
        (daily("mailto: ['ops@']"), "an email address or a user name"),
        (daily("prune_backups: { keep_all: true, keep_last: 3 }"), "exclude each other"),
        (daily("prune_backups: { keep_all: false }"), "needs a count"),
        (daily(&format!("name: {}", "j".repeat(51))), "at most 50"),
    ];
    rejects_each(&Lab::new(), &cases);
}

#[test]
fn a_backup_job_takes_privileges_on_its_pool_and_on_each_of_its_storages() {
    let lab = Lab::new();
    lab.admin("POST /pools poolid=team");
    lab.admin("POST /access/roles roleid=Jobs privs=Sys.Audit,Sys.Modify,Pool.Audit,Datastore.Audit,VM.Audit");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Jobs")]));
    lab.manifest(
        "backup_job: { nightly: { schedule: daily, pool: team, fleecing: { enabled: true, storage: shared } } }",
    );
    let run = lab.apply("");
    run.exits(1).writes_nothing().says("VM.Backup on /pool/team").says("Datastore.Allocate on /storage/local");
    run.says("Datastore.AllocateSpace on /storage/shared");
    lab.connect_to(&lab);
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert_eq!(lab.dump()["backup_jobs"]["nightly"]["pool"], "team");
}

#[test]
fn storages_and_mappings() {
    let dir = |attributes: &str| storage(&format!("type: dir, path: /srv, {attributes}"));
    let cases = [
        (storage("type: dir, path: '/srv/my files'"), "only letters, digits"),
        (dir("content: []"), "cannot be empty"),
        (dir("content: [none, iso]"), "no other content"),
        (dir("content_dirs: 'iso=../up'"), "a folder of their own"),
        (dir("content_dirs: 'iso=same,backup=same'"), "a folder of their own"),
        (dir("prune_backups: { keep_all: true, keep_daily: 1 }"), "exclude each other"),
        (dir("name: local, nodes: [pve1]"), "on every node"),
        (storage("type: nfs, server: 'nas:2049', export: /pve"), "without a port"),
        (storage("type: nfs, server: nas, export: pve"), "an absolute path"),
        (storage("type: nfs, server: nas, export: /pve, options: 'vers=4, soft'"), "no spaces"),
        (storage("type: nfs, server: nas, export: /pve, format: subvol"), "only a dir or btrfs storage"),
        (storage("type: zfspool, pool: ''"), "needs `pool`"),
        (storage("type: nfs, server: '0', export: /pve"), "a DNS name"),
        (storage("type: rbd, monhost: ['mon:']"), "with or without a port"),
        (storage("type: lvm, vgname: v"), "an LVM name"),
        (storage("type: zfspool, pool: tank, blocksize: 12k"), "a power of two"),
        (storage("type: pbs, server: pbs, datastore: a, username: a@pbs, password: pw, encryption_key: k"), "JSON"),
        (
            "mapping: { it: { type: dir, map: [{ node: pve1, path: /a }, { node: pve1, path: /b }] } }".into(),
            "each node",
        ),
        (
            "mapping: { it: { type: pci, map: [{ node: pve1, id: '8086:46d1', path: '0000:00:02;' }] } }".into(),
            "such as",
        ),
    ];
    let lab = Lab::new();
    rejects_each(&lab, &cases);
    lab.manifest(NOTHING);
    lab.run("import storage local").succeeds();
    lab.pxctl("destroy --yes --allow-destroy storage.local").exits(1).writes_nothing().says("would put it back");
}

#[test]
fn accounts_and_options() {
    let lab = Lab::new();
    lab.admin("POST /access/groups groupid=ops");
    let cases = [
        ("pool: { it: { name: 2nd } }", "begin with a letter"),
        ("user: { it: { name: '@it@pve' } }", "no `@` at its start"),
        ("user: { it: { name: it@pve, email: 'a@b_c' } }", "an email address"),
        ("user: { it: { name: it@corp, password: not-a-real-one } }", "no passwords for the realm"),
        ("acl: { it: { path: /vms, roles: [PVEAuditor], users: [root@pam] } }", "no entry for root@pam"),
        ("acl: { it: { path: /sdn/vnets/dmz, roles: [PVEAuditor], groups: [ops] } }", "grants nothing at"),
        ("datacenter: { it: { user_tag_access: { user_allow_list: ['0'] } } }", "a tag other than `0`"),
        ("datacenter: { it: { registered_tags: ['0'] } }", "a tag other than `0`"),
        ("datacenter: { it: { next_id: { lower: 2000000 } } }", "cannot be above"),
        ("datacenter: { it: { migration: { type: secure, network: 192.0.2.1 } } }", "prefix length"),
        ("datacenter: { it: { tag_style: { color_map: 'web:red' } } }", "tags with their colours"),
        ("datacenter: { it: { tag_style: { color_map: 'web:FF0000;' } } }", "tags with their colours"),
        ("metric_server: { it: { type: graphite, server: 'db:2003', port: 2003 } }", "without a port"),
    ];
    rejects_each(&lab, &cases);
}

#[test]
fn only_privileges_that_the_caller_has_are_passed_on() {
    let lab = Lab::with("acl: { it: { path: /vms/300, roles: [Administrator], groups: [ops] } }");
    lab.admin("POST /access/groups groupid=ops");
    lab.create_vm(300, "");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor"), ("/vms", "PVEVMAdmin")]));
    lab.rejects_at("Administrator").says("lacks Permissions.Modify on /vms/300");
    lab.edit("Administrator", "PVEVMUser");
    lab.converge();
    assert!(lab.admin("GET /access/acl").as_array().unwrap().iter().any(|entry| entry["roleid"] == "PVEVMUser"));
}

#[test]
fn firewall_rules_in_every_kind_of_list() {
    let lab = Lab::new();
    let lists = [
        "firewall: { it: { rules: [RULE] } }",
        "firewall_group: { it: { rules: [RULE] } }",
        "vm: { it: { firewall: { rules: [RULE] } } }",
    ];
    for list in lists {
        let rule = |rule: &str| list.replace("RULE", &format!("{{ type: in, action: ACCEPT, {rule} }}"));
        let cases = [
            (rule("macro: SSH, proto: tcp, dport: 2222"), "sets `dport` itself"),
            (rule("macro: DNS, proto: udp"), "sets `proto` itself"),
            (rule("proto: tcpp"), "no protocol `tcpp`"),
            (rule("proto: tcp, dport: htps"), "no service `htps`"),
            (rule("proto: icmp, icmp_type: packet-too-big"), "icmp has no type"),
            (rule("proto: 1, icmp_type: echo-request"), "needs `proto: icmp`"),
        ];
        rejects_each(&lab, &cases);
    }
    lab.manifest(lists[1].replace("RULE", "{ type: in, action: ACCEPT, macro: SSH, proto: tcp, sport: '1024:65535' }"));
    lab.converge();
    assert_eq!(lab.admin("GET /cluster/firewall/groups/it")[0]["sport"], "1024:65535");
}

#[test]
fn interfaces() {
    let interface = |attributes: &str| format!("interface: {{ it: {{ node: pve1, {attributes} }} }}");
    let bridge = |attributes: &str| interface(&format!("name: vmbr1, type: bridge, {attributes}"));
    let cases = [
        (interface("name: uplink, type: bond, slaves: [eno2]"), "a name such as bond0"),
        (interface("name: bond1, type: vlan, vlan_id: 7, vlan_raw_device: eno2"), "for a bond"),
        (interface("name: eno2.4095, type: vlan"), "from 1 to 4094"),
        (interface("name: a_very_long_bridge, type: bridge"), "at most 15"),
        (interface("name: bond0, type: bond, slaves: [vmbr0]"), "only physical ports"),
        (
            interface("name: bond0, type: bond, slaves: [eno2], bond_mode: active-backup, bond_primary: eno1"),
            "one of the",
        ),
        (interface("name: eno2.7, type: vlan, mtu: 9000"), "cannot be above that of eno2"),
        (bridge("bridge_ports: [eno2], mtu: 9000"), "cannot be above that of eno2"),
        (bridge("bridge_ports: [eno2.7], mtu: 9000"), "cannot be above that of eno2"),
        (bridge("bridge_ports: [vmbr0]"), "has an address"),
        (bridge("bridge_vlan_aware: true, bridge_vids: [1-4094]"), "from 2 to 4094"),
        (bridge("bridge_vlan_aware: true, bridge_vids: []"), "for all VLANs"),
        (bridge("cidr: 10.0.0.1/7"), "at least 8"),
        (bridge("cidr6: '2001:db8::1/64'"), "reserved range"),
        (bridge("comments: '0'"), "for none"),
        (bridge("comments: voilà"), "garble"),
    ];
    rejects_each(&Lab::new(), &cases);
}

#[test]
fn zones_vnets_and_subnets() {
    let sdn = |zones: &str, vnets: &str, subnets: &str| {
        format!("{{ sdn_zone: {{ {zones} }}, sdn_vnet: {{ {vnets} }}, sdn_subnet: {{ {subnets} }} }}")
    };
    let (simple, two) = ("za: { type: simple }", "va: { zone: za }, vb: { zone: za }");
    let tunnels = "za: { type: vxlan, peers: [192.0.2.1] }, zb: { type: vxlan, peers: [192.0.2.2] }";
    let cases = [
        (sdn("za: { type: simple, dnszone: example.net }", "", ""), "`dnszone` needs `dns`"),
        (sdn("za: { type: vxlan, peers: [] }", "", ""), "needs `peers`"),
        (sdn("za: { type: qinq, bridge: vmbr0, tag: 5 }", two, ""), "can be without a `tag`"),
        (sdn(tunnels, "va: { zone: za, tag: 7 }, vb: { zone: zb, tag: 7 }", ""), "already has this tag"),
        (sdn(simple, two, "a: { vnet: va, cidr: 10.0.0.0/7 }"), "at least 8"),
        (sdn(simple, two, "a: { vnet: va, cidr: 10.0.0.0/8 }, b: { vnet: vb, cidr: 10.0.0.0/8 }"), "has this subnet"),
    ];
    let lab = Lab::new();
    rejects_each(&lab, &cases);
    let tagged =
        |a: u8, b: u8| sdn(tunnels, &format!("va: {{ zone: za, tag: {a} }}, vb: {{ zone: za, tag: {b} }}"), "");
    lab.manifest(tagged(1, 2));
    lab.converge();
    rejects_each(&lab, &[(tagged(2, 1), "until an earlier apply")]);
}
