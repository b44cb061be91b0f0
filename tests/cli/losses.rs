//! `--yes` alone loses nothing that the manifest cannot bring back, and weakens no protection.

use crate::support::*;

/// Keeps the stack from being left empty.
const REST: &str = "role: { Keep: { privs: [VM.Audit] } }\n";

fn applied(manifest: &str) -> Lab {
    Lab::applied(format!("{REST}{manifest}"))
}

#[test]
fn a_plan_that_leaves_the_stack_empty_needs_consent() {
    let lab = Lab::applied("pool: { team: {} }\ngroup: { ops: {} }");
    lab.manifest("");
    lab.needs_consent(&["--allow-destroy group.ops", "--allow-destroy pool.team"]).says("nothing would be left");
    assert_eq!(lab.dump()["pools"], json!({}));
}

#[test]
fn ordinary_removals_need_nothing() {
    let lab = applied(
        "pool: { team: { comment: Ours } }
group: { ops: {} }
acl: { ops: { path: /pool/team, roles: [PVEAuditor], groups: [ops] } }
storage: { nas: { type: nfs, server: 192.0.2.9, export: /srv } }
firewall_alias: { office: { cidr: 192.0.2.0/24 } }
firewall_ipset: { admins: { entries: { 192.0.2.1: {} } } }
firewall_group: { web: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 80 }] } }",
    );
    lab.manifest(REST);
    lab.converge();
    assert_eq!((&lab.dump()["pools"], &lab.dump()["firewalls"]), (&json!({}), &json!({})));
}

#[test]
fn what_pxctl_did_not_make_goes_only_by_consent() {
    for how in ["import group ops --as ops", "apply --yes --adopt group.ops", "apply --yes --overwrite group.ops"] {
        let lab = applied("");
        lab.admin("POST /access/groups groupid=ops");
        let comment = if how.contains("overwrite") { "comment: Ours" } else { "" };
        lab.manifest(format!("{REST}group: {{ ops: {{ {comment} }} }}"));
        lab.pxctl(how).succeeds();
        lab.manifest(REST);
        lab.needs_consent(&["--allow-destroy group.ops"]).says("which pxctl did not make");
    }
}

#[test]
fn what_someone_has_written_over_goes_only_by_consent() {
    for (block, edit, address) in [
        ("pool: { team: { comment: Ours } }", "PUT /pools poolid=team comment=theirs", "pool.team"),
        ("pool: { team: {} }", "PUT /pools poolid=team comment=theirs", "pool.team"),
        ("firewall_ipset: { lan: {} }", "POST /cluster/firewall/ipset/lan cidr=192.0.2.9", "firewall_ipset.lan"),
        (
            "firewall_group: { web: { rules: [{ type: in, action: ACCEPT, macro: Web }] } }",
            "POST /cluster/firewall/groups/web type=in action=DROP macro=FTP",
            "firewall_group.web",
        ),
    ] {
        let lab = applied(block);
        lab.admin(edit);
        lab.manifest(REST);
        lab.needs_consent(&[&format!("--allow-destroy {address}")]).says("outside pxctl");
    }
}

#[test]
fn a_file_that_was_uploaded_over_goes_only_by_consent() {
    let lab = Lab::with(format!("{REST}file: {{ a: {{ node: pve1, storage: shared, content: iso, source: a.iso }} }}"));
    lab.write("a.iso", "ours");
    lab.converge();
    lab.admin("DELETE /nodes/pve1/storage/shared/content/shared:iso%2Fa.iso");
    lab.add_file("iso", "a.iso");
    lab.manifest(REST);
    lab.needs_consent(&["--allow-destroy file.a"]).says("written over");
}

#[test]
fn an_account_and_a_secret_go_only_by_consent() {
    let user = "user: { ci: { name: ci@pve } }\n";
    let lab = applied(&format!("{user}api_token: {{ deploy: {{ user: ci@pve, secret_file: deploy.token }} }}"));
    lab.manifest(format!("{REST}{user}"));
    lab.needs_consent(&["--allow-destroy api_token.deploy"]).says("secret");
    lab.edit("ci@pve", "cl@pve");
    lab.needs_consent(&["--allow-destroy user.ci"]).says("the account ci@pve");
}

#[test]
fn the_grants_of_others_go_only_by_consent() {
    for (block, grant, address) in [
        ("pool: { team: {} }", "path=/pool/team users=ann@pve", "pool.team"),
        ("group: { ops: {} }", "path=/vms groups=ops", "group.ops"),
        ("storage: { tank: { type: dir, path: /tank } }", "path=/storage/tank users=ann@pve", "storage.tank"),
    ] {
        let lab = applied(block);
        lab.admin("POST /access/users userid=ann@pve");
        lab.admin(&format!("PUT /access/acl roles=PVEAuditor {grant}"));
        lab.manifest(REST);
        lab.needs_consent(&[&format!("--allow-destroy {address}")]).says("loses the role PVEAuditor");
    }
}

#[test]
fn an_imported_grant_is_revoked_only_by_consent_and_one_that_pxctl_added_freely() {
    let lab = applied("group: { ops: {}, dev: {} }");
    lab.admin("PUT /access/acl path=/vms roles=PVEAuditor groups=ops");
    let with = |groups: &str| {
        let acl = format!("acl: {{ vms: {{ path: /vms, roles: [PVEAuditor], groups: [{groups}] }} }}");
        lab.manifest(format!("{REST}group: {{ ops: {{}}, dev: {{}} }}\n{acl}"));
    };
    with("ops");
    lab.converge_with("--adopt acl.vms");
    with("ops, dev");
    lab.converge();
    with("ops");
    lab.converge();
    with("dev");
    lab.needs_consent(&["--allow-destroy acl.vms"]).says("which pxctl did not grant");
}

#[test]
fn a_backup_job_is_weakened_only_by_consent() {
    const JOB: &str = "backup_job: { nightly: { schedule: daily, storage: shared, all: true, protected: true, \
                       prune_backups: { keep_daily: 7 } } }";
    for (old, new) in [
        (JOB, ""),
        ("all: true", "all: true, enabled: false"),
        ("schedule: daily", "schedule: '2020-01-01 02:00'"),
        ("keep_daily: 7", "keep_daily: 6"),
        ("keep_daily: 7", "keep_last: 7"),
        ("all: true", "all: true, exclude: [300]"),
        ("all: true", "guests: [300]"),
        ("all: true", "all: true, node: pve2"),
        ("protected: true, ", ""),
    ] {
        let lab = applied(JOB);
        lab.create_vm(300, "");
        lab.edit(old, new);
        lab.needs_consent(&["--allow-destroy backup_job.nightly"]);
    }
    let lab = applied(JOB);
    for (old, new) in [("keep_daily: 7", "keep_daily: 8, keep_weekly: 2"), ("schedule: daily", "schedule: hourly")] {
        lab.edit(old, new);
        lab.converge();
    }
}

#[test]
fn a_job_without_retention_of_its_own_has_that_of_its_storage() {
    let lab = applied("backup_job: { nightly: { schedule: daily, storage: shared, all: true } }");
    lab.edit("all: true", "all: true, prune_backups: { keep_last: 9 }");
    lab.needs_consent(&["--allow-destroy backup_job.nightly"]).says("all are kept now");
    lab.admin("PUT /storage/shared prune-backups=keep-last=1");
    lab.edit(", prune_backups: { keep_last: 9 }", "");
    lab.needs_consent(&["--allow-destroy backup_job.nightly"]).says("keep_last");
}

#[test]
fn a_destroyed_guest_leaves_its_backup_job_without_a_second_consent() {
    let job = |guests: &str| format!("backup_job: {{ nightly: {{ schedule: daily, guests: [{guests}] }} }}\n");
    let lab = Lab::with(vm(&[]) + &job("104, 300"));
    lab.create_vm(300, "");
    lab.converge();
    lab.manifest(job("300"));
    lab.needs_consent(&["--allow-destroy 104"]);
}

#[test]
fn a_firewall_is_switched_off_opened_or_emptied_only_by_consent() {
    const RULES: &str = "[{ type: in, action: DROP, macro: FTP }]";
    let manifest = format!(
        "firewall: {{ cluster: {{ enable: true, rules: {RULES} }} }}
firewall_group: {{ web: {{ rules: [{{ type: in, action: ACCEPT, macro: Web }}] }} }}
firewall_ipset: {{ blacklist: {{ entries: {{ 203.0.113.9: {{}} }} }} }}"
    );
    for (old, new, address) in [
        ("enable: true", "enable: false", "firewall.cluster"),
        ("enable: true, ", "", "firewall.cluster"),
        ("enable: true", "enable: true, policy_in: ACCEPT", "firewall.cluster"),
        (RULES, "[]", "firewall.cluster"),
        ("macro: FTP", "macro: FTP, enable: false", "firewall.cluster"),
        ("firewall: { cluster", "firewall: { one: { node: pve1, enable: false }, cluster", "firewall.one"),
        ("[{ type: in, action: ACCEPT, macro: Web }]", "[]", "firewall_group.web"),
        ("203.0.113.9: {}", "", "firewall_ipset.blacklist"),
    ] {
        let lab = applied(&manifest);
        lab.edit(old, new);
        lab.needs_consent(&[&format!("--allow-destroy {address}")]);
    }
}

#[test]
fn a_storage_is_taken_from_under_its_guests_only_by_consent() {
    const TANK: &str = "storage: { tank: { type: dir, path: /tank, content: [images, iso] } }";
    for new in ["content: [iso]", "content: [images, iso], disable: true", "content: [images, iso], nodes: [pve2]"] {
        let lab = applied(TANK);
        lab.create_vm(300, "scsi0=tank:1 start=1");
        lab.edit("content: [images, iso]", new);
        lab.needs_consent(&["--restart storage.tank"]).says("VMID 300");
    }
    let lab = applied(TANK);
    lab.create_vm(300, "scsi0=tank:1 start=1");
    lab.edit("content: [images, iso]", "content: [images], nodes: [pve1]");
    lab.converge();
}

#[test]
fn a_mapping_is_taken_from_a_guest_or_repointed_only_by_consent() {
    for (old, new) in [("node: pve1", "node: pve2"), ("1234:5678", "1234:9999")] {
        let lab = applied("mapping: { stick: { type: usb, map: [{ node: pve1, id: '1234:5678' }] } }");
        lab.create_vm(300, "usb0=mapping=stick");
        lab.edit("node: pve1", "node: pve1, description: Blue");
        lab.converge();
        lab.edit(old, new);
        lab.needs_consent(&["--restart mapping.stick"]).says("VMID 300");
    }
}

#[test]
fn a_set_that_a_rule_names_is_emptied_only_by_consent() {
    let set = "firewall_ipset: { bad: { entries: { 203.0.113.9: {} } }, idle: { entries: { 203.0.113.9: {} } } }";
    let lab =
        applied(&format!("{set}\nfirewall_group: {{ g1: {{ rules: [{{ type: in, action: DROP, source: +bad }}] }} }}"));
    lab.edit("203.0.113.9: {}", "");
    lab.needs_consent(&["--allow-destroy firewall_ipset.bad"]);
}

#[test]
fn a_target_that_leaves_the_stack_empty_needs_consent() {
    let lab = Lab::applied("stack: cluster\npool: { old: {} }");
    lab.edit("old", "new");
    lab.refuses("--target pool.old").says("nothing would be left");
    lab.converge();
}

#[test]
fn a_grant_or_a_rule_added_to_a_guest_since_the_plan_does_not_go_with_it() {
    for meanwhile in [
        "PUT /access/acl path=/vms/104 roles=PVEAuditor users=root@pam",
        "POST /nodes/pve1/qemu/104/firewall/rules type=in action=DROP",
    ] {
        let lab = applied(&(vm(&[]) + "pool: { first: { depends_on: [vm.web] } }"));
        lab.admin("DELETE /pools poolid=first");
        lab.manifest(format!("{REST}pool: {{ first: {{}} }}"));
        lab.pxctl("plan --out saved").succeeds();
        race(&lab, "--allow-destroy 104", meanwhile).exits(3).says("would be lost too").leaves_alone(104);
        lab.run("apply saved --yes --allow-destroy 104").exits(3).writes_nothing();
        lab.needs_consent(&["--allow-destroy 104"]);
    }
}

/// Applies with `flags`, and lets `meanwhile` happen once the plan has been made.
fn race(lab: &Lab, flags: &str, meanwhile: &str) -> Run {
    let hold = lab.hold("POST ^/pools$", "before");
    let apply = lab.start_apply(&format!("--parallelism 1 {flags}")).until(&hold);
    lab.admin(meanwhile);
    hold.release();
    apply.finish()
}

#[test]
fn an_entry_added_since_the_plan_is_not_deleted() {
    let set = "firewall_ipset: { lan: { depends_on: [pool.first], entries: { 192.0.2.2: {} } } }";
    let lab = applied("firewall_ipset: { lan: { entries: { 192.0.2.1: {} } } }");
    lab.manifest(format!("{REST}pool: {{ first: {{}} }}\n{set}"));
    race(&lab, "", "POST /cluster/firewall/ipset/lan cidr=192.0.2.9").exits(3).says("192.0.2.9");
    assert!(lab.dump()["firewalls"].to_string().contains("192.0.2.9"));
}

#[test]
fn a_grant_or_a_rule_added_since_the_plan_does_not_go_with_its_object() {
    for (block, meanwhile, last_step) in [
        ("group: { ops: {} }", "PUT /access/acl path=/vms roles=PVEAuditor groups=ops", "/groups/ops"),
        ("firewall_group: { web: {} }", "POST /cluster/firewall/groups/web type=in action=DROP", "/groups/web"),
    ] {
        // The object goes after the last change of a block that referred to it.
        let address = format!("{}.{}", block.split(':').next().unwrap(), last_step.rsplit('/').next().unwrap());
        let lab = applied(&format!("{block}\npool: {{ first: {{ depends_on: [{address}] }} }}"));
        lab.admin("DELETE /pools poolid=first");
        lab.manifest(format!("{REST}pool: {{ first: {{}} }}"));
        let run = race(&lab, "", meanwhile);
        assert!(run.exits(3).says("would be lost too").writes_to(last_step).is_empty(), "{run}");
    }
}

#[test]
fn a_guest_leaves_its_last_backup_job_only_by_consent() {
    for (job, old, new) in [("pool=team", "pool: team", "pool: other"), ("all=1 node=pve1", "node: pve1", "node: pve2")]
    {
        let lab = Lab::applied(vm(&["state: stopped", "pool: team"]) + "pool: { team: {}, other: {} }");
        lab.admin(&format!("POST /cluster/backup id=theirs schedule=daily {job}"));
        lab.edit(old, new);
        lab.needs_consent(&["--allow-destroy 104"]).says("no backup job");
        lab.edit(new, old);
        lab.converge();
        lab.admin("POST /cluster/backup id=second schedule=daily vmid=104");
        lab.edit(old, new);
        lab.converge();
    }
}

#[test]
fn a_volume_that_someone_put_in_a_removed_slot_is_detached_and_kept() {
    let lifecycle = "lifecycle: { removed_disks: delete }";
    let lab = Lab::applied(vm(&["state: stopped", DISK, lifecycle]));
    lab.admin("POST /nodes/pve1/qemu/104/move_disk disk=scsi0 storage=shared delete=1");
    let volume = lab.volume(104, "scsi0");
    lab.manifest(vm(&["state: stopped", lifecycle]));
    lab.converge();
    assert_eq!(lab.config(104, "unused0"), volume);
}
