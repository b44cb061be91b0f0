//! The data source of each kind, and those that describe the cluster.

use crate::registry::{Sample, every_sample};
use crate::support::*;

const ONLY_FOR_ROOT: &str = "acme_account";

/// What names the sample's object for a data source.
fn identity(sample: &Sample) -> Value {
    let body: Value = serde_yaml::from_str(&format!("{{ {} }}", sample.body)).unwrap();
    match sample.kind {
        "acl" => json!({ "name": sample.id }),
        "file" => json!({ "node": body["node"], "storage": body["storage"], "content": "iso", "name": "a.iso" }),
        _ => sample.identity.iter().map(|name| (*name, body[name].clone())).collect(),
    }
}

/// Each text, number and switch of a value, by its path.
fn scalars(path: &str, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(name, it)| scalars(&format!("{path}/{name}"), it)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().flat_map(|(n, it)| scalars(&format!("{path}/{n}"), it)).collect()
        }
        Value::Null => Vec::new(),
        _ => vec![(path.to_owned(), value.clone())],
    }
}

fn read_back(sample: &Sample) {
    let (lab, kind) = (Lab::on(sample.major), sample.kind);
    lab.log_in_as_root();
    sample.provide(&lab);
    lab.manifest(format!("{kind}:\n  it: {{ {} }}", sample.body));
    lab.converge();
    lab.edit(sample.edit.0, sample.edit.1);
    lab.converge_with(sample.flags_for_edit());
    let exported = lab.pxctl(&format!("export {kind} {}", sample.id));
    let exported: Value = serde_yaml::from_str(&exported.succeeds().stdout).unwrap();
    let exported = exported[kind].as_object().unwrap().values().next().unwrap().clone();

    lab.cd("reader");
    let manifest = json!({
        "stack": "reader",
        // Without a resource, the role would be the wider one for importing.
        "local_file": { "note": { "path": "note.txt", "content": "a" } },
        "data": { kind: { "it": identity(sample) }, "list": { "all": { "kind": kind } } },
        "outputs": { "one": format!("${{data.{kind}.it}}"), "all": "${data.list.all.items}" },
    });
    lab.manifest(manifest.to_string());
    if sample.kind != ONLY_FOR_ROOT {
        lab.unset_env("PXCTL_USERNAME");
        lab.unset_env("PXCTL_PASSWORD");
        lab.connect_to(&lab);
        crate::doctor::follow_advice(&lab);
    }
    lab.converge().writes_nothing();
    let outputs = lab.outputs();
    let item = outputs["all"].as_array().unwrap().iter().find(|item| item["id"] == sample.id);
    let item = item.unwrap_or_else(|| panic!("the list lacks {kind} {}: {outputs}", sample.id));
    for (path, value) in scalars("", &exported) {
        for read in [&outputs["one"], item] {
            // An export spells a map of one bare value as that value.
            let found = scalars("", read.pointer(&path).unwrap_or(&Value::Null));
            assert!(found.iter().any(|(_, it)| *it == value), "{kind}{path} should be {value}: {read}");
        }
    }
}

#[test]
fn every_kind_is_read_and_listed_by_another_stack_on_the_role_that_doctor_prints() {
    in_parallel(&every_sample(), |sample| read_back(sample));
}

#[test]
fn no_data_source_has_a_secret_of_its_kind() {
    let lab = Lab::new();
    let mut secrets = 0;
    for sample in every_sample().into_iter().filter(|sample| sample.kind != "vm") {
        for attribute in attributes_of(sample.kind).iter().filter(|it| it.meaning.contains("*write-only*")) {
            lab.run(&format!("explain data.{}.{}", sample.kind, attribute.name())).exits(1).says("has no attribute");
            secrets += 1;
        }
    }
    assert!(secrets > 5);
}

#[test]
fn a_secret_that_proxmox_returns_in_clear_never_comes_out() {
    let lab = Lab::with(
        "
        data: { datacenter: { it: {} }, list: { all: { kind: datacenter } } }
        outputs: { one: '${data.datacenter.it}', all: '${data.list.all.items}' }",
    );
    lab.admin("PUT /cluster/options keyboard=de http_proxy=http://me:hunter2@proxy.example");
    lab.converge_with("-vv");
    assert_eq!([&lab.outputs()["one"]["keyboard"], &lab.outputs()["all"][0]["keyboard"]], ["de", "de"]);
    lab.assert_never_leaked("hunter2");
    lab.manifest("data: { list: { all: { kind: datacenter, where: { http_proxy: guess } } } }");
    lab.pxctl("validate").exits(1).says("has no `http_proxy`");
}

#[test]
fn what_the_stack_wrote_as_sensitive_is_read_back_as_sensitive() {
    let lab = Lab::with(
        "
        variables: { note: { sensitive: true } }
        pool: { team: { comment: '${var.note}' } }
        data: { pool: { team: { depends_on: [pool.team] } } }
        group: { copy: { comment: '${data.pool.team.comment}' } }",
    );
    lab.set_env("PXCTL_VAR_note", "hunter2");
    let run = lab.converge();
    assert_eq!(lab.admin("GET /access/groups/copy")["comment"], "hunter2");
    assert!(!format!("{}{}", run.stdout, run.stderr).contains("hunter2"));
    lab.assert_not_stored("hunter2");
}

#[test]
fn what_comes_with_proxmox_can_be_read() {
    let lab = Lab::applied(
        "
        data: { role: { PVEAuditor: {} }, firewall: { cluster: {}, one: { node: pve1 } } }
        outputs:
          audits: ${contains(data.role.PVEAuditor.privs, \"VM.Audit\")}
          firewalls: ['${length(data.firewall.cluster.rules)}', '${data.firewall.one.node}']",
    );
    assert_eq!(lab.outputs(), json!({ "audits": true, "firewalls": [0, "pve1"] }));
}

#[test]
fn an_object_that_is_missing_hidden_or_misnamed_is_an_error_at_its_block() {
    let lab = Lab::with("data:\n  pool: { taem: {} }");
    lab.admin("POST /pools poolid=team");
    lab.rejects_at("taem").says("sees no pool `taem`").says("did you mean `team`?");
    lab.edit("taem", "team");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[]));
    lab.rejects_at("team").says("Pool.Audit");
    for (source, message) in [
        ("pool: { x: { comment: a } }", "computed"),
        ("pool: { x: { name: '${sensitive(\"team\")}' } }", "cannot be sensitive"),
        ("interface: { x: { name: vmbr0 } }", "`node` is required"),
        ("file: { x: { node: pve1, storage: local, content: iso } }", "set the `name`"),
    ] {
        lab.manifest(format!("data:\n  {source}"));
        lab.pxctl("validate").exits(1).says(&lab.place_of("x:")).says(message);
    }
}

#[test]
fn a_storage_has_its_definition_too_even_while_it_is_disabled() {
    let lab = Lab::with(
        "
        data: { storage: { local-lvm: {}, spare: {} } }
        outputs: { thin: '${data.storage.local-lvm}', spare: '${data.storage.spare}' }",
    );
    lab.admin("POST /storage storage=spare type=dir path=/srv/spare disable=1");
    lab.converge();
    let (thin, spare) = (&lab.outputs()["thin"], &lab.outputs()["spare"]);
    assert_eq!([&thin["thinpool"], &thin["node"], &spare["path"]], ["data", "pve1", "/srv/spare"]);
    assert_eq!([&spare["disable"], &spare["nodes"], &spare["free"]], [&json!(true), &json!([]), &Value::Null]);
}

#[test]
fn nodes_have_their_capacity_and_load_where_that_can_be_told() {
    let lab = Lab::with(
        "
        data: { nodes: { all: {} }, version: { it: {} } }
        outputs:
          nodes: '${{ for name, it in data.nodes.all.details : name => merge(it, { uptime = it.uptime != null }) }}'
          version: ${data.version.it}",
    );
    lab.set_online("pve3", false);
    lab.converge();
    let (outputs, listed) = (lab.outputs(), &lab.admin("GET /nodes")[0]);
    let (up, down) = (&outputs["nodes"]["pve1"], &outputs["nodes"]["pve3"]);
    for (ours, theirs) in [("cpus", "maxcpu"), ("cpu_load", "cpu"), ("memory_total", "maxmem"), ("memory_used", "mem")]
    {
        assert_eq!([&up[ours], &down[ours]], [&listed[theirs], &Value::Null], "{ours}");
    }
    assert_eq!(up["memory_free"], listed["maxmem"].as_u64().unwrap() - listed["mem"].as_u64().unwrap());
    assert_eq!([&up["online"], &down["online"], &up["uptime"]], [true, false, true]);
    let version = json!({ "version": "9.2.11", "release": "9.2", "major": 9, "minor": 2, "repoid": "sandbox" });
    assert_eq!(outputs["version"], version);
}

#[test]
fn pci_devices_are_filtered_and_fit_a_mapping() {
    let lab = Lab::applied(
        "
        data:
          pci_devices:
            usual: { node: pve2 }
            bridges: { node: pve2, class: '06' }
            all: { node: pve2, exclude_classes: [] }
            gpus: { node: pve2, class: '0x03', vendor: 10DE }
        mapping:
          gpu:
            type: pci
            map: '${[for it in data.pci_devices.gpus.devices : { node = \"pve2\", path = it.path, id = it.id, iommugroup = it.iommugroup }]}'
        outputs:
          counts: ['${length(data.pci_devices.usual.devices)}', '${length(data.pci_devices.all.devices)}']
          bridge: ['${data.pci_devices.bridges.devices[0].class}', '${data.pci_devices.bridges.devices[0].iommugroup}']",
    );
    assert_eq!(lab.outputs(), json!({ "counts": [2, 3], "bridge": ["060000", null] }));
    let entry = lab.admin("GET /cluster/mapping/pci/gpu")["map"].to_string();
    assert!(["id=10de:2204", "path=0000:01:00.0", "iommugroup=14"].iter().all(|it| entry.contains(it)), "{entry}");
    lab.manifest("data:\n  pci_devices: { x: { node: pve9 } }");
    lab.rejects_at("pve9").says("no node `pve9`");
}
