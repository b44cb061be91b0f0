//! What Proxmox spells in its own way, leaves out or wants in every request settles all the same.

use crate::support::*;

#[test]
fn a_storages_path_and_folders_are_compared_as_proxmox_spells_them() {
    let lab =
        Lab::applied("storage: { files: { type: dir, path: /srv//./files/, content_dirs: 'iso=cds, backup=dumps' } }");
    assert_eq!(lab.admin("GET /storage/files")["path"], "/srv/files");
    lab.edit("/srv//./files/", "/srv/files");
    lab.edit("iso=cds, backup=dumps", "backup=dumps,iso=cds");
    lab.converge().writes_nothing();
}

#[test]
fn every_update_of_a_mapping_carries_its_entries() {
    for (kind, entry) in
        [("pci", "id: '8086:46d1', path: '0000:00:02.0'"), ("usb", "id: '10c4:ea60'"), ("dir", "path: /srv")]
    {
        let lab = Lab::applied(format!(
            "mapping: {{ it: {{ type: {kind}, description: one, map: [{{ node: pve1, {entry} }}] }} }}"
        ));
        lab.edit("one", "Büro");
        assert!(lab.converge().writes()[0].params.contains_key("map"));
        assert_eq!(lab.admin(&format!("GET /cluster/mapping/{kind}/it"))["description"], "Büro");
    }
}

#[test]
fn a_retention_changes_between_counts_zeros_and_keeping_all() {
    for (block, path) in [
        ("backup_job: { it: { schedule: daily, all: true, prune_backups: KEEP } }", "/cluster/backup/it"),
        ("storage: { it: { type: dir, path: /srv, prune_backups: KEEP } }", "/storage/it"),
    ] {
        let lab = Lab::new();
        let consent = format!("--allow-destroy {}.it", block.split(':').next().unwrap());
        let apply = |keep: &str| {
            lab.manifest(block.replace("KEEP", keep));
            lab.converge_with(&consent);
            lab.admin(&format!("GET {path}"))["prune-backups"].to_string()
        };
        assert!(apply("{ keep_all: false, keep_last: 3 }").contains("keep-last"));
        assert!(!apply("{ keep_last: 0 }").contains('3'));
        lab.admin(&format!("PUT {path} prune-backups=keep-all=1"));
        assert!(!apply("{ keep_daily: 7 }").contains("keep-all"));
        lab.admin(&format!("PUT {path} prune-backups=keep-daily=7,keep-yearly=1"));
        assert!(!apply("{ keep_all: true }").contains("keep-yearly"));
        assert!(apply("{ keep_last: 0 }").contains("keep-all"));
    }
}

#[test]
fn white_space_at_the_end_of_an_interfaces_comment_lines_does_not_count() {
    let lab = Lab::applied(r#"interface: { vmbr1: { node: pve1, type: bridge, comments: "one \ntwo" } }"#);
    assert_eq!(crate::networks::running(&lab, "pve1", "vmbr1")["comments"].as_str().unwrap().trim_end(), "one\ntwo");
}

#[test]
fn a_ceph_pools_target_size_of_zero_is_sent_without_a_unit() {
    let lab = Lab::with("ceph_pool: { vms: { target_size: 0 } }");
    assert_eq!(lab.converge().writes()[0].param("target_size"), Some("0"));
}

#[test]
fn a_user_whose_name_is_not_ascii_is_found_again() {
    let lab = Lab::applied(
        "user: { it: { name: müller@pve, comment: one } }\n\
         api_token: { it: { user: müller@pve, comment: one, secret_file: it.token } }",
    );
    lab.edit("one", "two");
    lab.converge();
    let user = || {
        lab.admin("GET /access/users full=1")
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["userid"] == "müller@pve")
            .cloned()
    };
    assert_eq!([&user().unwrap()["comment"], &user().unwrap()["tokens"][0]["comment"]], ["two", "two"]);
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(user(), None);
}

#[test]
fn version_8_0_has_a_pools_name_in_the_path() {
    let lab = Lab::on(8);
    lab.hook("cluster", json!({ "version": "8.0.4" }));
    lab.manifest("pool: { team: { comment: one, storages: [shared] } }");
    lab.converge();
    lab.edit("one", "two");
    assert_eq!(lab.converge().writes()[0].path, "/pools/team");
    lab.edit("comment: two", "name: team/web");
    lab.rejects_at("team/web").says("needs Proxmox VE 8.1");
    assert_eq!(lab.pxctl("destroy --yes").succeeds().writes_to("/pools/team").len(), 2);
    assert_eq!(lab.dump()["pools"], json!({}));
}
