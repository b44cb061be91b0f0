//! What a released pxctl stored opens whole. `tests/data/upgrade/README.md` says how the fixtures were made.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use walkdir::WalkDir;

use crate::support::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/upgrade/1d415b9").join(name)
}

/// Puts the user's folder of a fixture into a lab.
fn unpack(name: &str, lab: &Lab) {
    let (source, here) = (fixture(name).join("project"), lab.path("").canonicalize().unwrap());
    for entry in WalkDir::new(&source).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        let file = entry.path().strip_prefix(&source).unwrap().to_str().unwrap().replace("pxctl/", ".pxctl/");
        let text = fs::read_to_string(entry.path()).unwrap().replace("/PROJECT", here.to_str().unwrap());
        match file.strip_suffix(".sql") {
            Some(state) => {
                lab.write(state, "");
                Connection::open(lab.path(state)).unwrap().execute_batch(&text).unwrap();
            }
            None => lab.write(&file, text),
        }
    }
}

fn restore_on(major: u8, name: &str) -> Lab {
    let lab = Lab::restored(major, &fixture(name).join("served.jsonl")).on_files();
    unpack(name, &lab);
    lab
}

fn restore(name: &str) -> Lab {
    restore_on(9, name)
}

/// Whether `now` has all that `then` had. Objects may have gained fields, and lists further items.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(name, then)| now.get(name).is_some_and(|now| includes(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() >= then.len() && now.iter().zip(then).all(|(now, then)| includes(now, then))
        }
        _ => now == then,
    }
}

#[track_caller]
fn assert_history_is_intact(lab: &Lab, name: &str) {
    let released: Value = serde_json::from_slice(&fs::read(fixture(name).join("history.json")).unwrap()).unwrap();
    let run = lab.pxctl("history --format json");
    run.succeeds().check(includes(&run.json(), &released), format!("the release printed {released:#}"));
}

#[track_caller]
fn assert_nothing_to_do(lab: &Lab, name: &str) {
    let before = lab.dump();
    assert_history_is_intact(lab, name);
    lab.assert_settled();
    lab.converge().writes_nothing().disturbs_nothing();
    assert_eq!(lab.dump(), before);
    assert_history_is_intact(lab, name);
}

#[track_caller]
fn assert_is_like_new(lab: &Lab) {
    let [left, new] = [lab.dump(), Lab::new().dump()].map(|mut dump| {
        // Each cluster has a token and a salt of its own.
        dump["access"]["users"]["root@pam"].take();
        dump
    });
    assert_eq!(left, new);
}

/// The stack of `every-kind` is still all there, can be changed, and can be removed.
fn use_every_kind(lab: &Lab) {
    assert_eq!(lab.outputs(), json!({ "db": 100, "volume": "local-lvm:vm-9999-data" }));
    assert_nothing_to_do(lab, "every-kind");

    // Another ISO would have another instance ID, and cloud-init would repeat the first boot.
    let seed = (lab.config(104, "ide2"), lab.dump()["files"].take());
    lab.edit("tags: [web]", "tags: [web, prod]");
    assert_eq!(lab.converge().disturbs_nothing().options_written(), ["tags"]);
    lab.edit("tags: [web, prod]", "tags: [web, prod]\n    cores: 2");
    assert_eq!(lab.converge_with("--restart 104").events_of(104), ["shutdown", "start"]);
    assert_eq!((lab.config(104, "ide2"), lab.dump()["files"].take()), seed);
    assert_history_is_intact(lab, "every-kind");

    lab.pxctl("destroy --yes").succeeds();
    assert_is_like_new(lab);
}

#[test]
fn a_state_with_every_kind_opens_whole() {
    use_every_kind(&restore("every-kind"));
}

#[test]
fn a_state_with_every_kind_opens_whole_from_postgresql() {
    let Some(database) = Database::new() else { return };
    let lab = restore("every-kind");
    lab.lose_state();
    let dump = fs::read_to_string(fixture("every-kind/postgres.sql")).unwrap();
    database.sql(&dump.replace("released", database.schema()));
    lab.set_env("PXCTL_STATE", &database.url());
    use_every_kind(&lab);
}

#[test]
fn a_state_with_an_ha_group_opens_whole() {
    assert_nothing_to_do(&restore_on(8, "ha-group"), "ha-group");
}

#[test]
fn the_states_hold_all_24_kinds_of_the_release() {
    let mut kinds = BTreeSet::new();
    for lab in [restore("every-kind"), restore_on(8, "ha-group")] {
        let list = lab.pxctl("state list").succeeds().stdout.clone();
        kinds.extend(
            kind_names().into_iter().filter(|kind| list.lines().any(|line| line.starts_with(&format!("{kind}.")))),
        );
    }
    assert_eq!(kinds.len(), 24, "{kinds:?}");
}

#[test]
fn a_changed_password_and_changed_user_data_are_still_noticed() {
    let lab = restore("every-kind");
    lab.edit(r#"user: admin, password: "${var.password}""#, "user: admin, password: another-one");
    lab.edit("[nginx]", "[caddy]");
    lab.plan().is(&["update vm.db", "update vm.web"]);
    lab.converge();
    crate::ephemerals::assert_password(&lab, 100, "another-one");
    assert!(String::from_utf8_lossy(&lab.iso("pve1", &lab.volume(104, "ide2"))).contains("[caddy]"));
}

#[test]
fn what_the_release_imported_is_deleted_only_with_consent_and_what_it_made_without() {
    let lab = restore("every-kind");
    let mut manifest: Value = serde_yaml::from_str(&lab.read("cluster.yaml")).unwrap();
    for (kind, label) in [("pool", "legacy"), ("firewall_alias", "legacy"), ("firewall_alias", "office")] {
        manifest[kind].as_object_mut().unwrap().remove(label).unwrap();
    }
    lab.manifest(manifest.to_string());
    lab.plan()
        .needs("pool.legacy", &["--allow-destroy pool.legacy"])
        .needs("firewall_alias.legacy", &["--allow-destroy firewall_alias.legacy"])
        .needs("firewall_alias.office", &[]);
    lab.refuses("");
    lab.converge_with("--allow-destroy pool.legacy,firewall_alias.legacy");
    assert_eq!(lab.dump()["firewalls"]["cluster"]["aliases"], json!({}));
}

/// Finishes a killed run with no flag, and checks that the stack then owns what the run made.
fn finish(name: &str, check: impl Fn(&Lab, &Run)) {
    let lab = restore(name);
    assert_history_is_intact(&lab, name);
    check(&lab, &lab.converge());
    lab.pxctl("destroy --yes").succeeds();
    assert_is_like_new(&lab);
}

#[test]
fn a_killed_create_is_finished() {
    finish("killed-create", |lab, run| {
        assert_eq!((lab.vmids(), run.events_of(100)), (vec![100], vec!["start"]));
        assert_eq!(lab.volumes(), ["local-lvm:vm-100-disk-0"]);
        assert_eq!(lab.files(), [lab.volume(100, "ide2")]);
    });
}

#[test]
fn a_killed_replacement_is_finished() {
    finish("killed-replacement", |lab, run| {
        assert_eq!((lab.vmids(), run.events_of(104)), (vec![104], vec!["create", "start"]));
        assert_eq!(lab.config(104, "name"), "new");
        assert_eq!(lab.files(), [lab.volume(104, "ide2")]);
    });
}

#[test]
fn a_killed_pool_is_finished() {
    finish("killed-pool", |lab, _| {
        assert_eq!(
            lab.dump()["pools"],
            json!({ "team": { "comment": "The team", "guests": [], "storages": ["shared"] } })
        );
    });
}

#[test]
fn a_killed_acl_is_finished() {
    finish("killed-acl", |lab, _| {
        let entries = lab.admin("GET /access/acl");
        let granted = entries.as_array().unwrap().iter().filter(|entry| entry["ugid"] == "ops");
        assert_eq!(granted.map(|entry| &entry["roleid"]).collect::<Vec<_>>(), ["PVEAuditor", "PVEVMUser"]);
    });
}

#[test]
fn a_killed_network_edit_is_finished() {
    finish("killed-network", |lab, _| {
        let network = &lab.dump()["networks"]["pve2"];
        assert_eq!((&network["running"]["vmbr7"]["mtu"], &network["staged"]), (&json!("1400"), &Value::Null));
    });
}

#[test]
fn a_killed_sdn_edit_is_finished() {
    finish("killed-sdn", |lab, _| {
        let sdn = &lab.dump()["sdn"];
        assert_eq!((&sdn["running"]["vnets"]["dmz"]["zone"], &sdn["locked"]), (&json!("lan"), &json!(false)));
        assert_eq!(sdn["staged"], sdn["running"]);
    });
}

#[test]
fn a_saved_plan_applies() {
    let lab = restore("plans");
    let seed = lab.config(104, "ide2");
    lab.run("apply reviewed.plan").succeeds();
    lab.assert_settled();
    assert_eq!((lab.vmids(), lab.config(104, "tags"), lab.config(104, "ide2")), (vec![104, 105], "web".into(), seed));
    let firewall = &lab.dump()["firewalls"]["cluster"];
    assert_eq!((&firewall["rules"][0]["dport"], &firewall["aliases"]), (&json!("443"), &json!({})));
}

#[test]
fn a_saved_plan_is_still_a_limit() {
    let lab = restore("plans");
    lab.delete(104);
    lab.run("apply reviewed.plan").exits(3).writes_nothing();
}

#[test]
fn a_remembered_plan_applies_with_its_selectors() {
    let lab = restore("plans");
    let run = lab.run("apply --yes");
    assert_eq!(run.succeeds().writes().iter().map(|write| &write.path).collect::<Vec<_>>(), ["/pools"]);
    lab.plan().is(&["update firewall.cluster", "destroy firewall_alias.office", "update vm.web", "create vm.db"]);
}

#[test]
fn a_sandbox_folder_opens_whole_and_is_still_remembered() {
    let lab = Lab::new().on_files();
    unpack("sandbox", &lab);
    lab.select("-f cluster.yaml --sandbox");
    let guests = || {
        let rows = lab.read(".pxctl/sandbox/cluster.jsonl");
        let rows = rows.lines().filter(|row| row.starts_with(r#"[["guest""#));
        rows.map(|row| serde_json::from_str::<Value>(row).unwrap()).collect::<Value>()
    };
    let before = guests();
    assert_eq!(before.as_array().unwrap().len(), 3);

    let remembered = lab.run("apply --yes");
    remembered.succeeds().says("no changes").check(remembered.requests.is_empty(), "it asked the real cluster");
    assert_nothing_to_do(&lab, "sandbox");
    assert!(includes(&guests(), &before), "{:#}", guests());
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(guests(), json!([]));
}
