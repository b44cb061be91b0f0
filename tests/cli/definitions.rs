//! Storages, backup jobs and resource mappings.

use crate::support::*;

const STORAGES: &str = "
variables:
  secret: { sensitive: true }
storage:
  files: { type: dir, path: /srv/files, content: [iso, backup], nodes: [pve2, pve1], prune_backups: { keep_last: 3 } }
  thick: { type: lvm, vgname: data, shared: true }
  thin: { type: lvmthin, vgname: data, thinpool: thin, bwlimit: { clone: 1000 } }
  tank: { type: zfspool, pool: tank/vm, sparse: true }
  nas: { type: nfs, server: 192.0.2.9, export: /export, options: vers=4.2 }
  smb: { type: cifs, server: 192.0.2.9, share: pve, username: pve, password: '${var.secret}' }
  ceph: { type: rbd, pool: vms, monhost: [192.0.2.12, 192.0.2.11], keyring: '${var.secret}' }
  cephfs: { type: cephfs, content: [snippets] }
  vault: { type: pbs, server: 192.0.2.8, datastore: main, username: pve@pbs, password: '${var.secret}' }
";

#[test]
fn every_type_of_storage_settles_and_its_secrets_are_write_only() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let untouched = lab.dump();
        lab.manifest(STORAGES);
        lab.set_env("PXCTL_VAR_secret", "first-hush-hush");
        lab.converge_with("-vv");
        assert_eq!(lab.admin("GET /storage/files")["prune-backups"], "keep-last=3");
        let before = lab.dump();
        lab.set_env("PXCTL_VAR_secret", "second-hush-hush");
        lab.plan().is(&["update storage.smb", "update storage.ceph", "update storage.vault"]);
        lab.converge();
        assert_ne!(lab.dump()["storages"]["vault"], before["storages"]["vault"]);
        lab.assert_never_leaked("hush-hush");
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched);
    }
}

#[test]
fn a_storage_is_managed_per_leaf() {
    let lab = Lab::applied(
        "storage: { files: { type: dir, path: /srv/files, nodes: [pve1], prune_backups: { keep_last: 3 } } }",
    );
    lab.admin("PUT /storage/files prune-backups=keep-last=3,keep-yearly=1 preallocation=off");
    lab.assert_settled();
    lab.edit("nodes: [pve1], prune_backups: { keep_last: 3 }", "prune_backups: { keep_daily: 7 }");
    let run = lab.converge_with("--allow-destroy storage.files");
    assert!(run.writes()[0].param("digest").is_some());
    let storage = lab.admin("GET /storage/files");
    let mut kept: Vec<&str> = storage["prune-backups"].as_str().unwrap().split(',').collect();
    kept.sort_unstable();
    assert_eq!(
        (kept, storage.get("nodes"), &storage["preallocation"]),
        (vec!["keep-daily=7", "keep-yearly=1"], None, &json!("off"))
    );
    lab.edit("/srv/files", "/srv/other");
    lab.rejects_at("/srv/other").says("cannot be changed in place");
    lab.converge_with("--replace storage.files --allow-destroy storage.files");
    assert_eq!(lab.admin("GET /storage/files")["path"], "/srv/other");
}

#[test]
fn guests_and_volumes_wait_for_their_storage_and_go_before_it() {
    let lab = Lab::new();
    let untouched = lab.dump();
    let rest = "
storage: { nas: { type: nfs, server: 192.0.2.9, export: /export, content: [images] } }
volume: { data: { node: pve1, storage: nas, vmid: 9999, size: 1G } }";
    lab.manifest(
        vm(&["disks: { scsi0: { storage: nas, size: 8G }, scsi1: { volume: '${volume.data.volid}' } }"]) + rest,
    );
    lab.converge();
    assert_eq!(lab.volume(104, "scsi1"), "nas:9999/vm-9999-data.raw");
    lab.pxctl("destroy --yes").succeeds();
    assert_eq!(lab.dump(), untouched);
}

#[test]
fn a_storage_in_use_is_not_removed() {
    let lab = Lab::applied("storage: { tank: { type: dir, path: /tank, content: [images, backup] } }");
    lab.create_vm(300, "scsi0=tank:1");
    lab.admin("POST /cluster/backup id=theirs schedule=daily all=1 storage=tank");
    lab.manifest(NOTHING);
    lab.refuses("").says("in use by VMID 300").says("in use by backup_job theirs");
    lab.admin("DELETE /cluster/backup/theirs");
    lab.delete(300);
    lab.admin("POST /nodes/pve2/qemu vmid=301 scsi0=tank:1");
    lab.set_online("pve2", false);
    lab.apply("").exits(4).says("VMID 301 might be using it").writes_nothing();
    lab.set_online("pve2", true);
    lab.delete(301);
    lab.converge_with("--allow-destroy cluster");
    assert!(lab.dump()["storages"]["tank"].is_null());
}

#[test]
fn a_storage_is_checked_against_its_type() {
    for (attributes, at, says) in [
        (["type: lvmthin", "vgname: data"], "type:", "needs `thinpool`"),
        (["type: rbd", "export: /x"], "export", "a rbd storage has no `export`"),
        (["type: rbd", "content: [iso]"], "content", "cannot hold `iso`"),
        (["type: rbd", "nodes: [pve9]"], "nodes", "no node `pve9`"),
    ] {
        Lab::with(block("storage", "one", &attributes)).rejects_at(at).says(says);
    }
}

#[test]
fn a_backup_jobs_notes_and_protection_change_on_their_own_and_need_a_storage() {
    let lab = Lab::applied("backup_job:\n  nightly: { schedule: daily, storage: shared, all: true }");
    for (attribute, option, value) in
        [("notes_template: '{{node}}'", "notes-template", "{{node}}"), ("protected: true", "protected", "1")]
    {
        lab.edit("all: true", &format!("all: true, {attribute}"));
        lab.converge();
        assert_eq!(lab.dump()["backup_jobs"]["nightly"][option], value);
    }
    lab.manifest("backup_job:\n  weekly: { schedule: weekly, all: true, protected: true }");
    lab.rejects_at("protected").says("`protected` needs `storage`");
}

#[test]
fn a_backup_job_changes_how_it_chooses_guests() {
    let job = "backup_job:\n  nightly: { schedule: 'mon..fri 02:30', storage: shared, guests: [300, 104], prune_backups: { keep_daily: 7 }, compress: zstd }\npool: { team: {} }";
    let lab = Lab::with(vm(&[]) + job);
    lab.rejects_at("guests").says("no guest with VMID 300");
    lab.create_vm(300, "");
    lab.converge();
    lab.admin("PUT /cluster/backup/nightly vmid=300,104");
    lab.assert_settled();
    let chosen = || ["vmid", "pool", "all", "exclude"].map(|key| lab.admin("GET /cluster/backup/nightly")[key].clone());
    lab.edit("guests: [300, 104]", "pool: team");
    lab.converge_with("--allow-destroy backup_job.nightly");
    assert_eq!(json!(chosen()), json!([null, "team", null, null]));
    lab.edit("pool: team,", "all: true, exclude: [300],");
    lab.converge();
    assert_eq!(json!(chosen()), json!([null, null, 1, "300"]));
    assert_eq!(lab.admin("GET /cluster/backup/nightly")["prune-backups"], json!({ "keep-daily": "7" }));
    lab.edit("all: true,", "all: true, pool: team,");
    lab.rejects_at("all: true").says("either `pool` or `all`");
    lab.edit("shared, all: true, pool: team,", "local-lvm, all: true,");
    lab.rejects_at("local-lvm").says("does not take `backup`");
}

#[test]
fn a_guest_that_leaves_takes_only_itself_out_of_a_job() {
    let both = "vm: { a: { vmid: 104 }, b: { vmid: 105 } }\nbackup_job: { nightly: { schedule: daily, storage: shared, guests: [104, 105] } }";
    let lab = Lab::applied(both);
    lab.edit(", b: { vmid: 105 }", "");
    lab.refuses("--allow-destroy 105").says("in use by backup_job.nightly");
    lab.edit(", 105", "");
    lab.converge_with("--allow-destroy 105");
    assert_eq!(lab.admin("GET /cluster/backup/nightly")["vmid"], "104");
}

const MAPPINGS: &str = "
mapping:
  gpu:
    type: pci
    map:
      - { node: pve2, id: '8086:46d1', path: '0000:00:02.0' }
      - node=pve1,id=8086:46d1,path=0000:00:02.0,iommugroup=0
  zigbee: { type: usb, map: { node: pve1, id: 10c4:ea60 } }
  media: { type: dir, map: [{ node: pve1, path: /srv/media }] }
";
const DEVICES: &str = "devices: { hostpci0: { mapping: gpu }, usb0: { mapping: zigbee }, virtiofs0: { dirid: media } }";

#[test]
fn a_guest_waits_for_its_mappings_which_stay_while_it_uses_them() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let untouched = lab.dump();
        lab.manifest(vm(&[DEVICES]) + MAPPINGS);
        lab.converge();
        assert_eq!(lab.status(104), "running");
        lab.edit("type: usb,", "type: usb, description: The stick,");
        lab.converge();
        assert_eq!(lab.admin("GET /cluster/mapping/usb/zigbee")["map"], json!(["node=pve1,id=10c4:ea60"]));
        lab.manifest(vm(&[DEVICES]));
        lab.refuses("").says("gpu is in use by VMID 104").says("zigbee is in use").says("media is in use");
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched);
    }
}

#[test]
fn a_faulty_entry_of_a_mapping_is_reported_at_its_line() {
    for (old, new, says) in [
        (", path: '0000:00:02.0' }", ", iommugroup: 1 }", "needs `path`"),
        ("'0000:00:02.0' }", "'00:02.0' }", "such as 0000:00:02.0"),
        ("id: '8086:46d1'", "ib: '8086:46d1'", "unknown key `ib`"),
        ("path: /srv/media", "path: /srv/media, id: '8086:0001'", "has no `id`"),
    ] {
        Lab::with(MAPPINGS.replace(old, new)).rejects_at(new).says(says);
    }
}

#[test]
fn a_job_that_is_no_longer_said_to_be_disabled_is_enabled() {
    let lab = Lab::applied("backup_job: { a1: { schedule: daily, all: true, enabled: false, comment: Off } }");
    lab.edit(", enabled: false, comment: Off", "");
    lab.converge();
    let job = lab.admin("GET /cluster/backup/a1");
    assert_eq!((&job["enabled"], job.get("comment")), (&json!(1), None));
}

#[test]
fn a_storages_secrets_outlive_their_lines_and_its_key_goes_only_by_consent() {
    let secrets = ", password: hush-hush, encryption_key: '{\"data\": \"one\"}'";
    let lab = Lab::applied(format!(
        "storage: {{ vault: {{ type: pbs, server: 192.0.2.8, datastore: a, username: a@pbs{secrets} }} }}"
    ));
    let before = lab.dump();
    lab.edit(secrets, "");
    lab.converge().writes_nothing();
    lab.manifest(NOTHING);
    lab.refuses("").says("encryption key");
    assert_eq!(lab.dump(), before);
}

#[test]
fn a_replaced_storage_is_back_in_its_pool_and_a_narrowed_one_names_its_users() {
    let lab = Lab::applied(
        "storage: { tank: { type: dir, path: /tank, content: [images, iso] } }\npool: { team: { storages: [tank] } }",
    );
    lab.converge_with("--replace storage.tank");
    assert_eq!(lab.dump()["pools"]["team"]["storages"], json!(["tank"]));
    lab.create_vm(300, "scsi0=tank:1");
    lab.edit("[images, iso]", "[iso]");
    lab.refuses("").says("takes the storage from under VMID 300");
}

#[test]
fn a_name_that_proxmox_would_refuse_is_refused_before_any_write() {
    for (block, expected) in [
        ("backup_job: { n: { schedule: daily, storage: shared, all: true } }", "at least two letters"),
        ("mapping: { a: { name: a.b, type: usb, map: [{ node: pve1, id: '10c4:ea60' }] } }", "a letter and then"),
    ] {
        Lab::with(block).apply("").exits(1).writes_nothing().says(expected);
    }
}
