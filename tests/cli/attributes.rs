//! Attributes are set one at a time, and then taken out again. Either the plan refuses, or the apply settles.

use crate::support::*;

const VM: &str =
    "vmid: 104, node: pve1, disks: { scsi0: { storage: shared, size: 1 } }, networks: { net0: { bridge: vmbr0 } }";
const CONTAINER: &str =
    "vmid: 110, node: pve1, ostemplate: 'shared:vztmpl/debian.tar.zst', networks: { net0: { bridge: vmbr0 } },
    disks: { rootfs: { storage: local-lvm, size: 1 }, mp0: { storage: local-lvm, size: 1, mp: /data } }";
const DEVICES: &str = "devices: { hostpci0: { host: '0000:01:00.0' }, usb0: { host: spice }, numa0: { cpus: 0 },
    audio0: { device: AC97 }, rng0: { source: /dev/urandom } }";
const RULES: &str = "rules: [{ type: in, action: ACCEPT, proto: tcp }]";
const UNDER_HA: &str = "vm: { a: { vmid: 300, ha: true, state: stopped }, b: { vmid: 301, ha: true, state: stopped } }";
const ZONE: &str = "sdn_zone: { lan: { type: simple, ipam: pve, dhcp: dnsmasq } }";

/// A kind, the attributes that `KIND.it` starts with, and the rest of the manifest.
pub fn starts() -> Vec<(&'static str, String, String)> {
    let alone = |kind, body: &str| (kind, body.to_owned(), String::new());
    let mut starts = vec![
        alone("vm", &format!("{VM}, state: stopped, firewall: {{ {RULES} }}")),
        alone("vm", &format!("{VM}, {DEVICES}")),
        alone("container", &format!("{CONTAINER}, state: stopped, firewall: {{ {RULES} }}")),
        alone("container", &format!("{CONTAINER}, devices: {{ dev0: {{ path: /dev/net/tun }} }}")),
        alone("pool", ""),
        alone("group", ""),
        alone("user", "name: it@pve"),
        alone("api_token", "user: root@pam, secret_file: it.token"),
        ("ha_rule", "type: node-affinity, guests: [300], nodes: { pve1: 1 }".into(), UNDER_HA.into()),
        ("ha_rule", "type: resource-affinity, affinity: positive, guests: [300, 301]".into(), UNDER_HA.into()),
        alone("ha_group", "nodes: { pve1: 1 }"),
        alone("interface", "node: pve2, name: vmbr7, type: bridge, bridge_vlan_aware: true, cidr: 203.0.113.2/24"),
        alone("interface", "node: pve2, name: bond0, type: bond, slaves: [eno2], bond_mode: 802.3ad"),
        alone("interface", "node: pve2, name: eno2.7, type: vlan"),
        alone("sdn_zone", "type: simple"),
        alone("sdn_zone", "type: vlan, bridge: vmbr0"),
        alone("sdn_zone", "type: qinq, bridge: vmbr0, tag: 5"),
        alone("sdn_zone", "type: vxlan, peers: [192.0.2.1]"),
        ("sdn_vnet", "zone: lan".into(), ZONE.into()),
        ("sdn_subnet", "vnet: dmz, cidr: 192.0.2.0/24".into(), format!("{ZONE}\nsdn_vnet: {{ dmz: {{ zone: lan }} }}")),
        alone("firewall", &format!("{RULES}, log_ratelimit: {{ enable: true }}")),
        alone("firewall", "node: pve1"),
        alone("firewall_group", RULES),
        alone("firewall_alias", "cidr: 192.0.2.0/24"),
        alone("firewall_ipset", ""),
        alone("backup_job", "schedule: daily, storage: shared, all: true"),
        alone("backup_job", "schedule: daily, all: true"),
        alone("mapping", "type: pci, map: [{ node: pve1, id: '10de:1234', path: '0000:01:00.0' }]"),
        alone("mapping", "type: usb, map: [{ node: pve1, id: '10de:1234' }]"),
        alone("mapping", "type: dir, map: [{ node: pve1, path: /srv }]"),
    ];
    let storages = [
        "type: dir, path: /srv",
        "type: lvm, vgname: data",
        "type: lvmthin, vgname: data, thinpool: thin",
        "type: zfspool, pool: tank",
        "type: nfs, server: 192.0.2.9, export: /pve",
        "type: cifs, server: 192.0.2.9, share: pve",
        "type: rbd, pool: ceph",
        "type: cephfs",
        "type: pbs, server: 192.0.2.9, datastore: main, username: pve@pbs, password: not-a-real-one",
    ];
    starts.extend(storages.map(|body| alone("storage", body)));
    starts
}

/// Values to try, in turn.
fn candidates(attribute: &Attribute) -> Vec<&str> {
    const TEXTS: &str = "a-word 192.0.2.7 192.0.2.7/24 2001:db8::7 2001:db8::7/64 22 pve1 shared /srv/a a@example.net \
        0x5000c500a1b2c3d4 BC:24:11:00:00:09 +aes q35 5/second SSH scsi0 socket 12345678-1234-1234-1234-123456789abc 0660";
    let name = attribute.path.last().unwrap().as_str();
    let identifies = ["name", "vmid", "node", "type", "secret_file", "template"].contains(&attribute.name().as_str());
    let is_set_once = ["*computed*", "*fixed*", "*origin*"].iter().any(|mark| attribute.meaning.contains(mark));
    if identifies || is_set_once || attribute.path[0] == "clone" || ["volume", "cdrom"].contains(&name) {
        return Vec::new();
    }
    match (name, attribute.ty.as_str()) {
        // Only Proxmox checks these two.
        ("schedule", _) => vec!["weekly"],
        ("ipam", _) => vec!["pve"],
        (_, "text") => TEXTS.split_whitespace().collect(),
        (_, "boolean") => vec![if attribute.default == "true" { "false" } else { "true" }],
        (_, "number") => vec!["2", "1400", "40", "5000", "40000"],
        (_, "size") => vec!["2G", "256M"],
        (_, words) => words.split('`').skip(1).step_by(2).filter(|word| *word != attribute.default).collect(),
    }
}

/// Whether the plan refuses the manifest. A plan that fails in any other way fails the test.
fn plan_refuses(lab: &Lab) -> bool {
    let plan = lab.pxctl("plan --format json --restart cluster");
    plan.writes_nothing();
    match plan.code {
        // A refusal names its place in the manifest. An error from Proxmox, the network or the state has none.
        Some(1) => {
            let errors = plan.stderr.lines().filter(|line| line.starts_with("error")).count();
            let places = plan.stderr.matches("--> cluster.yaml:").count();
            plan.check(errors > 0 && places >= errors, "the plan failed, and not over the manifest");
            true
        }
        Some(0 | 3) => {
            let json = plan.json();
            let lacks_consent = json["changes"].as_array().unwrap().iter().any(|change| change["needs"] != json!([]));
            let is_refused = lacks_consent || plan.code == Some(3);
            if is_refused {
                lab.refuses("--restart cluster");
            }
            is_refused
        }
        _ => panic!("the plan neither passed nor refused\n{plan}"),
    }
}

/// Whether the plan took the manifest. If so, the apply has to succeed and to settle.
fn settles(lab: &Lab, manifest: &Value) -> bool {
    lab.manifest(manifest.to_string());
    if plan_refuses(lab) {
        return false;
    }
    let before = lab.dump();
    let run = lab.apply("--restart cluster");
    run.exits(0);
    // Only a creation may write without a trace: that of a firewall with nothing declared.
    let is_needless = run.requests.iter().any(Request::is_write) && lab.dump() == before;
    assert!(!is_needless || run.stdout.contains("Applied: 1 created."), "{manifest}");
    lab.assert_settled();
    true
}

/// Tries every `stride`th attribute, and counts those that were set.
fn walk(major: u8, stride: usize) -> usize {
    let mut starts = starts();
    starts.retain(|(kind, ..)| *kind != if major == 8 { "ha_rule" } else { "ha_group" });
    let counts = in_parallel(&starts, |(kind, body, rest)| {
        let lab = Lab::on(major);
        lab.add_ostemplate();
        lab.unset_env("PXCTL_TOKEN");
        lab.set_env("PXCTL_USERNAME", "root@pam");
        lab.set_env("PXCTL_PASSWORD", "sandbox");
        let mut start: Value = serde_yaml::from_str(&format!("{rest}\n{kind}: {{ it: {{ {body} }} }}")).unwrap();
        assert!(settles(&lab, &start), "{start}");
        let mut set = 0;
        for attribute in attributes_of(kind).iter().skip(body.len() % stride).step_by(stride) {
            let edits = candidates(attribute).into_iter().map(|value| {
                let mut edited = start.clone();
                *attribute.place(&mut edited[kind]["it"]) = json!(value);
                edited
            });
            if let Some(edited) = edits.filter(|edited| *edited != start).find(|edited| settles(&lab, edited)) {
                set += 1;
                if !settles(&lab, &start) {
                    start = edited;
                }
            }
        }
        set
    });
    counts.into_iter().sum()
}

#[test]
#[should_panic(expected = "the plan failed, and not over the manifest")]
fn a_failure_of_the_cluster_does_not_pass_for_a_refusal() {
    let lab = Lab::new();
    lab.fault("GET /cluster/resources", json!({ "effect": "status", "status": 500, "message": "out of memory" }));
    settles(&lab, &json!({ "pool": { "it": {} } }));
}

#[test]
fn a_sample_of_attributes_changes_one_at_a_time() {
    assert!(walk(9, 16) > 40);
}

#[test]
#[ignore = "takes minutes"]
fn every_attribute_changes_on_its_own() {
    for major in [8, 9] {
        let set = walk(major, 1);
        eprintln!("Proxmox VE {major}: {set} attributes were set");
        assert!(set > 700);
    }
}
