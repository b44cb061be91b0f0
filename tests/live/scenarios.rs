//! What is tried on one node. No guest needs to boot, and none has KVM, so a nested cluster will do.

use crate::occupants::is_guest;
use crate::suite::{Outcome, Written, named};
use crate::trial::{Skip, Trial};

pub const ALL: &[Written] = named![
    life_of_a_vm,
    collision_and_import,
    restart,
    killed_apply,
    replacement,
    full_clone,
    linked_clone,
    disk_move,
    cloud_image,
    download,
    container,
    guest_firewall,
    accounts,
    backup_job,
    high_availability,
    bridge,
    sdn,
    cluster_firewall
];

pub const CONFIG: &str = "/nodes/%NODE/qemu/%A/config";
pub const DISK: &str = "disks: { scsi0: { storage: %STORAGE, size: 1G } }";

pub fn vm(state: &str, more: &str) -> String {
    format!("vm:\n  a: {{ vmid: %A, name: %P-a, node: %NODE, memory: 128M, kvm: false, state: {state}, {more} }}\n")
}

fn life_of_a_vm(trial: &Trial) -> Outcome {
    trial.manifest(&vm("stopped", &format!("cores: 1, tags: [b, a], description: 'Grüße & 100%', {DISK}")));
    trial.converge("");
    trial.shows(CONFIG, "Grüße & 100%");
    trial.call(&format!("PUT {CONFIG} cores=3 onboot=1"));
    trial.edit("size: 1G", "size: 2G, discard: on");
    trial.converge("");
    ["size=2G", "discard=on", r#""cores":1"#, r#""onboot":1"#].into_iter().for_each(|text| trial.shows(CONFIG, text));
    trial.edit("{ scsi0: { storage: %STORAGE, size: 2G, discard: on } }", "{}");
    trial.converge("");
    trial.shows(CONFIG, "unused0");
    Ok(())
}

fn collision_and_import(trial: &Trial) -> Outcome {
    trial.provide(&["POST /nodes/%NODE/qemu vmid=%A name=%P-by-hand memory=256 scsi0=%STORAGE:1".into()]);
    let before = trial.call(&format!("GET {CONFIG}"));
    trial.manifest(&vm("stopped", ""));
    assert!(trial.exits("apply --yes", 3).contains("--overwrite"));
    assert_eq!(trial.call(&format!("GET {CONFIG}")), before);
    trial.manifest("");
    trial.exits("import vm %A", 0);
    trial.exits("plan --detailed-exitcode", 0);
    assert_eq!(trial.call(&format!("GET {CONFIG}"))["scsi0"], before["scsi0"]);
    Ok(())
}

fn restart(trial: &Trial) -> Outcome {
    let process = || trial.call("GET /nodes/%NODE/qemu/%A/status/current")["pid"].take();
    trial.manifest(&vm("running", "cores: 1"));
    trial.converge("");
    let first = process();
    trial.edit("cores: 1", "cores: 2");
    trial.converge("");
    assert!(process() == first && trial.exits("plan", 0).contains("awaiting a restart"));
    trial.converge("--restart %A");
    assert!(process() != first && !process().is_null());
    trial.shows(&format!("{CONFIG} current=1"), r#""cores":2"#);
    Ok(())
}

fn killed_apply(trial: &Trial) -> Outcome {
    trial.manifest(&format!(
        "vm: {{ a: {{ count: 3, name: '%P-${{count.index}}', node: %NODE, state: stopped, {DISK} }} }}"
    ));
    trial.kill_at("created");
    trial.converge("");
    assert_eq!(trial.cluster.occupants().iter().filter(|path| is_guest(path)).count(), 3);
    Ok(())
}

fn replacement(trial: &Trial) -> Outcome {
    let uuid = || trial.call(&format!("GET {CONFIG}"))["smbios1"].take();
    trial.manifest(&vm("stopped", DISK));
    trial.converge("");
    let first = uuid();
    trial.exits("apply --yes --replace %A", 3);
    assert_eq!(uuid(), first);
    trial.converge("--replace %A --allow-destroy %A");
    assert_ne!(uuid(), first);
    Ok(())
}

fn clone(trial: &Trial, full: bool) {
    let copy = format!(
        "  b: {{ vmid: %B, name: %P-b, state: stopped, node: %NODE, cores: 2, clone: {{ vmid: %A, full: {full} }} }}"
    );
    trial.manifest(&(vm("null", &format!("template: true, {DISK}")) + &copy));
    trial.converge("");
    trial.shows("/nodes/%NODE/qemu/%B/config", "vm-%B-disk-0");
    trial.shows("/nodes/%NODE/qemu/%B/config", r#""cores":2"#);
}

fn full_clone(trial: &Trial) -> Outcome {
    clone(trial, true);
    Ok(())
}

fn linked_clone(trial: &Trial) -> Outcome {
    let kind = trial.call("GET /nodes/%NODE/storage/%STORAGE/status")["type"].take();
    if !["lvmthin", "zfspool", "rbd"].map(Into::into).contains(&kind) {
        return Err(Skip(format!("the storage is of type {kind}, where a raw disk has no linked clone")));
    }
    clone(trial, false);
    Ok(())
}

fn disk_move(trial: &Trial) -> Outcome {
    trial.needs("SECOND_STORAGE")?;
    trial.manifest(&vm("stopped", DISK));
    trial.converge("");
    trial.edit("storage: %STORAGE", "storage: %SECOND_STORAGE");
    trial.converge("");
    trial.shows(CONFIG, r#""scsi0":"%SECOND_STORAGE:"#);
    assert!(trial.call(&format!("GET {CONFIG}")).get("unused0").is_none());
    Ok(())
}

fn cloud_image(trial: &Trial) -> Outcome {
    trial.needs("IMAGE").and(trial.needs("FILES"))?;
    let disk = "disks: { scsi0: { storage: %STORAGE, import_from: '%IMAGE' } }";
    trial.manifest(&vm(
        "stopped",
        &format!("{disk}, cloud_init: {{ user_data: '#cloud-config', iso_storage: %FILES }}"),
    ));
    trial.converge("");
    trial.shows(CONFIG, "vm-%A-disk-0");
    trial.shows(CONFIG, "%FILES:iso/");
    Ok(())
}

fn download(trial: &Trial) -> Outcome {
    trial.needs("URL").and(trial.needs("FILES"))?;
    trial.manifest("file: { a: { node: %NODE, storage: %FILES, content: iso, name: %P.iso, url: '%URL' } }");
    trial.converge("");
    trial.shows("/nodes/%NODE/storage/%FILES/content content=iso", "%FILES:iso/%P.iso");
    Ok(())
}

fn container(trial: &Trial) -> Outcome {
    trial.needs("TEMPLATE")?;
    let disk = "disks: { rootfs: { storage: %STORAGE, size: 2G } }";
    trial.manifest(&format!(
        "container: {{ a: {{ vmid: %A, hostname: %P-a, node: %NODE, memory: 256M, ostemplate: '%TEMPLATE', {disk} }} }}"
    ));
    trial.converge("");
    trial.shows("/nodes/%NODE/lxc/%A/status/current", r#""status":"running""#);
    trial.edit("256M", "384M");
    trial.converge("");
    trial.shows("/nodes/%NODE/lxc/%A/config current=1", r#""memory":384"#);
    Ok(())
}

fn guest_firewall(trial: &Trial) -> Outcome {
    let rule = |port: u16| format!("{{ type: in, action: ACCEPT, proto: tcp, dport: {port} }}");
    trial.manifest(&vm("stopped", &format!("firewall: {{ enable: true, rules: [{}, {}] }}", rule(22), rule(443))));
    trial.converge("");
    trial.edit(&rule(22), &format!("{}, {}", rule(22), rule(80)));
    trial.converge("");
    let rules = trial.call("GET /nodes/%NODE/qemu/%A/firewall/rules");
    assert_eq!(Vec::from_iter(rules.as_array().unwrap().iter().map(|rule| &rule["dport"])), ["22", "80", "443"]);
    Ok(())
}

fn accounts(trial: &Trial) -> Outcome {
    trial.manifest(
        &(vm("stopped", "pool: %P")
            + "
pool: { %P: {} }
role: { %P: { privs: [VM.Audit] } }
group: { %P: {} }
user: { a: { name: %P@pve, groups: [%P] } }
api_token: { ci: { user: %P@pve, secret_file: ci.token } }
acl: { a: { path: /pool/%P, roles: [%P], groups: [%P], tokens: ['%P@pve!ci'] } }"),
    );
    trial.converge("");
    let first = trial.read("ci.token");
    trial.converge("--replace api_token.ci --allow-destroy api_token.ci");
    assert_ne!(trial.read("ci.token"), first);
    trial.shows("/access/permissions userid=%P@pve!ci path=/vms/%A", "VM.Audit");
    Ok(())
}

fn backup_job(trial: &Trial) -> Outcome {
    trial.needs("FILES")?;
    let job = "backup_job: { %P: { enabled: false, schedule: '02:30', storage: %FILES, guests: [%A], prune_backups: { keep_last: 2 } } }";
    trial.manifest(&(vm("stopped", "") + job));
    trial.converge("");
    trial.shows("/cluster/backup/%P", r#""vmid":"%A""#);
    Ok(())
}

/// A first HA resource arms the nodes' watchdogs, so this is not done unasked.
fn high_availability(trial: &Trial) -> Outcome {
    trial.needs("HA")?;
    trial.manifest(&vm("stopped", "ha: { max_restart: 2 }"));
    trial.converge("");
    trial.shows("/cluster/ha/resources/vm:%A", r#""state":"stopped""#);
    trial.edit("stopped", "running");
    trial.converge("");
    trial.shows("/cluster/ha/resources/vm:%A", r#""state":"started""#);
    Ok(())
}

fn bridge(trial: &Trial) -> Outcome {
    trial.needs("NETWORK")?;
    let bridge = "interface: { %P0: { node: %NODE, type: bridge, mtu: 1400 } }";
    trial.manifest(&(vm("running", "networks: { net0: { bridge: %P0 } }") + bridge));
    trial.converge("");
    trial.edit("1400", "1450");
    trial.converge("--restart interface.%P0");
    trial.shows("/nodes/%NODE/network/%P0", "1450");
    Ok(())
}

fn sdn(trial: &Trial) -> Outcome {
    trial.needs("NETWORK")?;
    trial.manifest("sdn_zone: { %Pz: { type: simple } }\nsdn_vnet: { %Pn: { zone: %Pz } }\nsdn_subnet: { a: { vnet: %Pn, cidr: 203.0.113.0/24 } }");
    trial.converge("");
    trial.shows("/cluster/sdn/vnets/%Pn/subnets running=1", "203.0.113.0");
    Ok(())
}

/// It leaves the cluster's own options and rules alone.
fn cluster_firewall(trial: &Trial) -> Outcome {
    trial.needs("NETWORK")?;
    trial.manifest("firewall_alias: { %P: { cidr: 192.0.2.7/32 } }\nfirewall_group: { %P: { rules: [{ type: in, action: DROP, source: %P }] } }");
    trial.converge("");
    trial.shows("/cluster/firewall/groups/%P", r#""enable":1"#);
    Ok(())
}
