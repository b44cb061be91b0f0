//! A capture gives the plan that its cluster does, and an apply ends alike in both.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::common::samples::{SAMPLES, Sample};
use crate::fitting::{OF_A_NODE, fit, prepare, with_safeguard};
use crate::registry::for_live;
use crate::suite::{Outcome, Scenario};
use crate::trial::Trial;

const FROM: &str = "--sandbox-from before.json";

pub fn scenarios() -> Vec<Scenario> {
    let of_kind = |sample: &'static Sample| {
        Scenario::new(format!("captures/{}", sample.kind), move |trial| edit_of_sample(trial, &for_live(sample)))
    };
    let kinds = SAMPLES.iter().filter(|sample| !OF_A_NODE.contains(&sample.kind)).map(of_kind);
    let written = [
        Scenario::new("captures/hand_made_guests".into(), hand_made_guests),
        Scenario::new("captures/nodes".into(), settings_of_nodes),
    ];
    written.into_iter().chain(kinds).collect()
}

/// Without what Proxmox makes up at random or from the clock.
fn comparable(text: &str) -> String {
    static MADE_UP: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"([0-9A-F]{2}:){5}[0-9A-F]{2}",
            r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            r"(token|lineage)=\w+",
            r"ctime=\d+",
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    MADE_UP.replace_all(text, "…").into_owned()
}

fn plan(trial: &Trial, flags: &str) -> (Option<i32>, Value) {
    let run = trial.run(&format!("plan --format json {flags}"));
    let mut plan: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("no plan: {}", run.stderr));
    plan.as_object_mut().unwrap().retain(|name, _| !name.starts_with("approval"));
    (run.code, plan)
}

/// Each object that an apply or a rehearsal has finished, and how.
fn done(events: &str) -> BTreeSet<String> {
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events
        .filter(|it| it["event"] == "done")
        .map(|it| format!("{} {} {}", it["action"], it["address"], it["vmid"]))
        .collect()
}

/// All that the cluster shows of the suite's guests and their volumes: each value, by where it is.
fn guests(trial: &Trial, flags: &str) -> BTreeMap<String, String> {
    fn add(place: String, value: &Value, facts: &mut BTreeMap<String, String>) {
        let name = |row: &Value| {
            ["key", "pos", "name", "volid", "vmid", "cidr"].iter().find_map(|it| row.get(it)).map(Value::to_string)
        };
        match value {
            Value::Array(rows) => {
                rows.iter().for_each(|row| add(format!("{place} {}", name(row).unwrap_or_default()), row, facts))
            }
            Value::Object(members) => {
                members.iter().for_each(|(name, member)| add(format!("{place} {name}"), member, facts))
            }
            _ if ["pid", "ctime", "size"].iter().any(|it| place.ends_with(&format!(" {it}"))) => {}
            other => {
                let text = comparable(other.as_str().map_or(other.to_string(), str::to_owned).trim_end());
                facts.insert(place.replace('"', ""), Vec::from_iter(BTreeSet::from_iter(text.split(','))).join(","));
            }
        }
    }
    trial.exits(&format!("sandbox capture --out after.json {flags}"), 0);
    let capture: Value = serde_json::from_str(&trial.read("after.json")).unwrap();
    let mut facts = BTreeMap::new();
    for (key, reply) in capture["cluster"]["replies"].as_object().unwrap() {
        if ["/qemu", "/lxc", "/content"].iter().any(|part| key.contains(part)) && !key.contains("/capabilities/") {
            add(key.clone(), reply, &mut facts);
        }
    }
    facts.retain(|place, _| trial.cluster.bounds.cover(place));
    facts
}

#[track_caller]
fn assert_alike(what: &str, captured: &BTreeMap<String, String>, real: &BTreeMap<String, String>) {
    let places: BTreeSet<_> =
        captured.keys().chain(real.keys()).filter(|it| captured.get(*it) != real.get(*it)).collect();
    let lines = Vec::from_iter(
        places.iter().map(|it| format!("{it}: {:?}, and really {:?}", captured.get(*it), real.get(*it))),
    );
    assert!(lines.is_empty(), "{what} differ:\n{}", lines.join("\n"));
}

/// Captures, and then plans and applies on the capture, in a rehearsal and on the cluster.
fn foretell(trial: &Trial, flags: &str) {
    trial.exits("sandbox capture --out before.json", 0);
    for flags in BTreeSet::from(["", flags]) {
        assert_eq!(plan(trial, &format!("{flags} {FROM}")), plan(trial, flags), "the plans differ");
    }
    trial.exits(&format!("apply --yes {flags} {FROM}"), 0);
    trial.exits(&format!("plan --detailed-exitcode {FROM}"), 0);
    let rehearsed = trial.exits(&format!("rehearse --json {flags}"), 0);
    assert!(rehearsed.contains(r#""next_plan_is_empty":true"#), "{rehearsed}");
    let applied = trial.exits(&format!("apply --yes --format json {flags}"), 0);
    trial.exits("plan --detailed-exitcode", 0);
    assert!(!done(&applied).is_empty(), "the apply did nothing");
    assert_eq!(done(&rehearsed), done(&applied));
}

#[track_caller]
fn assert_same_export(trial: &Trial, object: &str) {
    let [captured, real] = [FROM, ""].map(|flags| comparable(&trial.exits(&format!("export {object} {flags}"), 0)));
    // A capture withholds a webhook's path and body.
    let kept = captured.lines().zip(real.lines()).map(|(ours, real)| if ours.contains("***") { ours } else { real });
    assert_eq!(Vec::from_iter(captured.lines()), Vec::from_iter(kept));
    assert_eq!(captured.lines().count(), real.lines().count(), "{captured}\nand really\n{real}");
}

const BY_HAND: [&str; 19] = [
    "POST /pools poolid=%Ppool comment=theirs",
    "POST /nodes/%NODE/qemu vmid=%A name=%P-odd kvm=0 memory=128 balloon=64 cores=2 numa=1 cpu=qemu64,flags=+pcid tablet=0 \
     startup=order=3,up=5 tags=odd;old serial0=socket rng0=/dev/urandom hotplug=disk,network pool=%Ppool ciuser=ops \
     cipassword=a-real-password scsihw=virtio-scsi-single scsi0=%STORAGE:1,format=qcow2,iothread=1,ssd=1,serial=one \
     sata1=%STORAGE:1,format=qcow2,backup=0 ide2=%STORAGE:cloudinit,format=qcow2 net0=e1000,bridge=%BRIDGE,firewall=1,tag=7,rate=5",
    "POST /nodes/%NODE/qemu/%A/snapshot snapname=first description=before",
    "PUT /nodes/%NODE/qemu/%A/config memory=160 delete=sata1",
    "POST /nodes/%NODE/qemu/%A/snapshot snapname=second",
    "PUT /nodes/%NODE/qemu/%A/firewall/options enable=1 policy_in=REJECT",
    "POST /nodes/%NODE/qemu/%A/firewall/aliases name=office cidr=192.0.2.0/24",
    "POST /nodes/%NODE/qemu/%A/firewall/ipset name=admins",
    "POST /nodes/%NODE/qemu/%A/firewall/ipset/admins cidr=192.0.2.7 comment=ann",
    "POST /nodes/%NODE/qemu/%A/firewall/rules type=in action=ACCEPT macro=SSH source=+guest/admins enable=1",
    "POST /nodes/%NODE/qemu/%A/firewall/rules type=out action=DROP proto=udp dport=25,53 log=info",
    "POST /nodes/%NODE/qemu/%A/status/start",
    "PUT /nodes/%NODE/qemu/%A/config sockets=2 cores=1",
    "POST /nodes/%OTHER/lxc vmid=%B hostname=%P-box ostemplate=%TEMPLATE rootfs=%STORAGE:1 mp0=%STORAGE:1,mp=/srv,backup=1 \
     unprivileged=1 features=nesting=1 swap=0 cpuunits=50 nameserver=192.0.2.53 net0=name=eth0,bridge=%BRIDGE,ip=192.0.2.9/24",
    "POST /nodes/%OTHER/lxc/%B/firewall/rules type=in action=DROP enable=1",
    "POST /nodes/%OTHER/lxc/%B/status/start",
    "POST /nodes/%NODE/qemu vmid=%C name=%P-golden kvm=0 memory=128 machine=q35 virtio0=%STORAGE:1,format=qcow2 net0=virtio,bridge=%BRIDGE",
    "POST /nodes/%NODE/qemu/%C/template",
    "PUT /nodes/%NODE/qemu/%C/config description=golden",
];

const TAKEN_OVER: &str = "
vm:
  odd:
    vmid: %A
    node: %NODE
    name: %P-odd
    memory: 192M
    tags: [new]
    disks: { scsi0: { size: 2G }, scsi1: { storage: %STORAGE, size: 1G } }
    networks: { net1: { bridge: %BRIDGE } }
  copy: { vmid: %D, node: %NODE, name: %P-copy, state: stopped, cores: 2, clone: { vmid: %C }, cloud_init: { user: ops } }
container:
  box: { vmid: %B, node: %OTHER, hostname: %P-box, memory: 96M, features: { nesting: false }, disks: { mp0: { size: 2G, mp: /srv } },
    firewall: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 80 }] } }
";

fn hand_made_guests(trial: &Trial) -> Outcome {
    trial.needs("TEMPLATE")?;
    trial.provide(&BY_HAND.map(str::to_owned));
    trial.manifest(TAKEN_OVER);
    trial.exits("sandbox capture --out before.json", 0);
    assert!(!trial.read("before.json").contains("$5$"), "the capture has a password's hash");
    assert_alike("the copy and its original", &guests(trial, FROM), &guests(trial, ""));
    for object in ["vm %A", "container %B", "vm %C"] {
        assert_same_export(trial, object);
    }
    foretell(trial, "--overwrite %A,%B --allow-destroy %P --restart %B");
    assert_alike("the guests after the apply", &guests(trial, FROM), &guests(trial, ""));

    // The VM has no system that would obey a shutdown.
    trial.call("POST /nodes/%NODE/qemu/%A/status/stop");
    trial.edit("memory: 192M", "memory: 192M\n    state: stopped");
    trial.edit(", scsi1: { storage: %STORAGE, size: 1G }", "");
    trial.edit("vmid: %B, node: %OTHER", "vmid: %B, node: %NODE");
    foretell(trial, "--allow-destroy %P --restart %B");
    assert_alike("the guests after the second apply", &guests(trial, FROM), &guests(trial, ""));

    trial.manifest("vm: {}");
    foretell(trial, "--allow-destroy %P");
    assert_alike("what is left", &guests(trial, FROM), &guests(trial, ""));
    Ok(())
}

/// It only reads, so it can look at what the suite may not change.
fn settings_of_nodes(trial: &Trial) -> Outcome {
    trial.manifest("");
    trial.exits("sandbox capture --out before.json", 0);
    let kinds =
        ["node", "apt_repository", "certificate", "interface", "storage", "datacenter", "firewall", "realm", "file"];
    kinds.into_iter().for_each(|kind| assert_same_export(trial, kind));
    Ok(())
}

fn edit_of_sample(trial: &Trial, sample: &Sample) -> Outcome {
    let Sample { kind, body, edit: (old, new), id, .. } = *sample;
    let manifest = fit(&format!("{kind}:\n  it: {{ {} }}", with_safeguard(kind, body)));
    trial.needs_all_in(&manifest)?;
    prepare(trial, kind)?;
    trial.provide(&Vec::from_iter(sample.given.iter().map(|call| fit(call))));
    trial.write(&fit("first.iso"), &"1".repeat(2048));
    trial.write(&fit("second.iso"), &"2".repeat(4096));
    trial.manifest(&manifest);
    trial.converge("");
    trial.edit(&fit(old), &fit(new));
    foretell(trial, &fit(sample.flags_for_edit()));
    assert_same_export(trial, &fit(&format!("{kind} {id}")));
    Ok(())
}
