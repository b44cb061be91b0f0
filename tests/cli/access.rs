//! Roles, groups, users, ACLs and API tokens.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const ACCOUNT: &str = "
role:
  Deploy: { privs: [VM.Audit, VM.PowerMgmt] }
group:
  ops: { comment: Operators }
user:
  ci: { name: ci@pve, groups: [ops], email: ci@example.net }
api_token:
  deploy: { user: ci@pve, secret_file: deploy.token }
acl:
  deploy: { path: /vms, roles: [Deploy], groups: [ops], tokens: ['ci@pve!deploy'] }
";

fn entries(lab: &Lab) -> Vec<String> {
    let line = |row: &Value| ["path", "roleid", "ugid"].map(|key| row[key].as_str().unwrap()).join(" ");
    let mut lines: Vec<String> = lab.admin("GET /access/acl").as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

/// Whether the token in `deploy.token` can log in.
fn token_works(lab: &Lab, token: &str) -> bool {
    lab.write("probe/empty.yaml", NOTHING);
    lab.set_env("PXCTL_TOKEN", token.trim());
    let run = lab.run("plan -f probe/empty.yaml");
    lab.connect_to(lab);
    !run.to_string().contains("rejected the credentials")
}

#[test]
fn an_account_is_made_in_order_and_destroyed_without_a_trace() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        let untouched = lab.dump();
        lab.manifest(ACCOUNT);
        lab.converge();
        assert_eq!(entries(&lab), ["/vms Deploy ci@pve!deploy", "/vms Deploy ops"]);
        assert_eq!(lab.admin("GET /access/users/ci@pve")["groups"], json!(["ops"]));
        lab.edit(", groups: [ops], email: ci@example.net", ", enable: false");
        lab.converge();
        assert_eq!(lab.admin("GET /access/users/ci@pve")["groups"], json!([]));
        assert_eq!(lab.admin("GET /access/users/ci@pve").get("email"), None);
        lab.edit(", enable: false", "");
        lab.converge();
        assert_eq!(lab.admin("GET /access/users/ci@pve")["enable"], 1);
        lab.pxctl("destroy --yes").succeeds();
        assert_eq!(lab.dump(), untouched);
    }
}

#[test]
fn a_secret_goes_to_its_file_and_nowhere_else() {
    let lab = Lab::with(ACCOUNT);
    lab.converge_with("-vv");
    let token = lab.read("deploy.token");
    assert_eq!(lab.path("deploy.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(token_works(&lab, &token));
    std::fs::remove_file(lab.path("deploy.token")).unwrap();
    lab.assert_never_leaked(token.trim().strip_prefix("ci@pve!deploy=").unwrap());
    lab.assert_settled();
}

#[test]
fn replacing_a_token_rotates_its_secret_and_keeps_its_rights() {
    let lab = Lab::applied(ACCOUNT);
    let old = lab.read("deploy.token");
    lab.plan_with("--replace api_token.deploy").is(&["replace api_token.deploy", "update acl.deploy"]);
    lab.refuses("--replace api_token.deploy").says("loses the secret of ci@pve!deploy");
    lab.converge_with("--replace api_token.deploy --allow-destroy api_token.deploy --target api_token.deploy");
    assert!(!token_works(&lab, &old) && token_works(&lab, &lab.read("deploy.token")));
    assert_eq!(entries(&lab), ["/vms Deploy ci@pve!deploy", "/vms Deploy ops"]);
}

#[test]
fn a_secret_that_was_lost_on_the_way_is_issued_again() {
    let lab = Lab::with(ACCOUNT);
    lab.fault("POST /token/deploy$", json!({ "effect": "lost_reply" }));
    lab.apply("").exits(1).says("did not reach the file");
    lab.plan().is(&["replace api_token.deploy", "create acl.deploy"]);
    lab.converge_with("--allow-destroy api_token.deploy");
    assert!(token_works(&lab, &lab.read("deploy.token")));
}

#[test]
fn a_file_that_is_in_the_way_of_a_secret_is_kept() {
    let lab = Lab::with(ACCOUNT);
    for content in ["notes", "ci@pve!deploy=the-secret-of-another-cluster"] {
        lab.write("deploy.token", content);
        lab.rejects_at("secret_file").says("already exists");
        assert_eq!(lab.read("deploy.token"), content);
    }
    lab.edit("deploy.token", "nowhere/deploy.token");
    lab.rejects_at("secret_file").says("does not exist");
    lab.edit(", secret_file: nowhere/deploy.token", "");
    lab.rejects_at("deploy: { user").says("needs a `secret_file`");
}

#[test]
fn a_first_password_lets_the_user_in_and_is_never_stored() {
    let lab = Lab::with(
        "{ ephemeral: { env: { it: { name: FIRST } } }, user: { a: { name: ann@pve, password: '${ephemeral.env.it.value}' } } }",
    );
    lab.set_env("FIRST", "correct-horse-battery");
    lab.converge();
    assert!(lab.admin("POST /access/ticket username=ann@pve password=correct-horse-battery")["ticket"].is_string());
    lab.set_env("FIRST", "another-horse-battery");
    lab.apply("").exits(1).writes_nothing().says("no API token");
    lab.assert_never_leaked("horse-battery");
}

#[test]
fn an_acl_leaves_other_entries_at_its_path_alone() {
    let lab = Lab::applied(ACCOUNT);
    lab.admin("POST /access/groups groupid=others");
    lab.admin("PUT /access/acl path=/vms roles=Deploy,PVEAuditor groups=others");
    lab.admin("PUT /access/acl path=/vms roles=PVEAuditor groups=ops");
    lab.assert_settled();
    lab.edit("path: /vms, roles: [Deploy], groups: [ops]", "path: /storage/, roles: [Deploy, PVEDatastoreUser]");
    let run = lab.converge();
    let revokes: Vec<bool> = run.writes().iter().map(|request| request.param("delete").is_some()).collect();
    assert_eq!(revokes, [false, false, true, true]);
    let expected = [
        "/storage Deploy ci@pve!deploy",
        "/storage PVEDatastoreUser ci@pve!deploy",
        "/vms Deploy others",
        "/vms PVEAuditor ops",
        "/vms PVEAuditor others",
    ];
    assert_eq!(entries(&lab), expected);
}

#[test]
fn one_missing_entry_of_many_is_noticed() {
    let lab = Lab::applied(ACCOUNT.replace("roles: [Deploy]", "roles: [Deploy, PVEAuditor]"));
    let whole = entries(&lab);
    lab.admin("PUT /access/acl path=/vms roles=Deploy groups=ops delete=1");
    lab.pxctl("plan").says("grant Deploy for group ops on /vms");
    lab.converge();
    assert_eq!(entries(&lab), whole);
    lab.edit("path: /vms,", "path: /vms, propagate: false,");
    lab.converge();
    assert!(lab.admin("GET /access/acl").as_array().unwrap().iter().all(|row| row["propagate"] == 0));
}

#[test]
fn an_entry_that_moves_to_another_block_is_never_revoked() {
    let lab = Lab::applied(ACCOUNT);
    let whole = entries(&lab);
    lab.edit("deploy: { path", "renamed: { path");
    lab.plan().is(&["destroy acl.deploy", "adopt acl.renamed"]).notes("acl.deploy", "stays");
    lab.converge_with("--adopt acl.renamed").writes_nothing();
    lab.edit(
        "groups: [ops], tokens: ['ci@pve!deploy'] }",
        "groups: [ops] }\n  split: { path: /vms, roles: [Deploy], tokens: ['ci@pve!deploy'] }",
    );
    lab.converge_with("--adopt acl.split").writes_nothing();
    assert_eq!(entries(&lab), whole);
    lab.edit("tokens: ['ci@pve!deploy']", "groups: [ops]");
    lab.apply("").exits(1).says("claimed by both").writes_nothing();
}

#[test]
fn a_replaced_guest_gets_its_acl_and_backup_job_back() {
    let rest = "
group: { ops: {} }
acl: { web: { path: /vms/104, roles: [PVEVMUser], groups: [ops] } }
backup_job: { nightly: { schedule: '02:30', storage: shared, guests: [104] } }";
    let lab = Lab::applied(vm(&["ha: true"]) + rest);
    lab.plan_with("--replace 104").is(&["replace vm.web", "update acl.web", "update backup_job.nightly"]);
    lab.converge_with("--replace 104 --allow-destroy 104");
    assert_eq!(entries(&lab), ["/vms/104 PVEVMUser ops"]);
    assert_eq!(lab.admin("GET /cluster/backup/nightly")["vmid"], "104");
    assert_eq!(lab.admin("GET /cluster/ha/resources/vm:104")["state"], "started");
}

#[test]
fn what_is_still_in_use_is_not_deleted() {
    let lab = Lab::applied(ACCOUNT);
    lab.edit("  Deploy: { privs: [VM.Audit, VM.PowerMgmt] }", "  {}");
    lab.refuses("").says("in use by acl.deploy");
    lab.admin("POST /access/users/ci@pve/token/theirs");
    lab.admin("POST /access/users userid=ann@pve groups=ops");
    lab.pxctl("destroy --yes").exits(3).says("ci@pve!theirs").says("ann@pve").writes_nothing();
}

#[test]
fn privileges_are_checked_against_the_version() {
    for (major, privilege, hint) in [
        (9, "VM.Monitor", "VM.GuestAgent.Audit"),
        (8, "VM.GuestAgent.Audit", "VM.Monitor"),
        (9, "VM.Audti", "VM.Audit`?"),
    ] {
        let lab = Lab::on(major);
        lab.manifest(block("role", "Watch", &[&format!("privs: [{privilege}]")]));
        lab.rejects_at("privs").says(&format!("has no privilege `{privilege}`")).says(hint);
    }
}

#[test]
fn what_an_account_names_has_to_exist() {
    for (old, new, says) in [
        ("roles: [Deploy]", "roles: [Deplyo]", "no role `Deplyo`"),
        ("groups: [ops], email", "groups: [opps], email", "no group `opps`"),
        ("user: ci@pve, secret", "user: cd@pve, secret", "no user `cd@pve`"),
        ("path: /vms", "path: /vm/104", "expected a path"),
        ("name: ci@pve", "name: ci", "a user with its realm"),
    ] {
        Lab::with(ACCOUNT.replace(old, new)).rejects_at(new).says(says);
    }
    Lab::with("role: { Administrator: { privs: [VM.Audit] } }").refuses("").says("built into Proxmox");
}

const OWN: &str = "
role:
  Operate: { privs: [Sys.Audit, Sys.Modify, Permissions.Modify, User.Modify, Group.Allocate, Realm.AllocateUser, VM.Audit] }
group:
  admins: {}
  guests: {}
user:
  ci: { name: ci@pve, groups: [admins] }
api_token:
  deploy: { user: ci@pve, privsep: false, secret_file: deploy.token }
acl:
  admins: { path: /, roles: [Operate], groups: [admins] }
";

fn running_as_its_own_token(manifest: &str) -> Lab {
    let lab = Lab::applied(manifest);
    lab.set_env("PXCTL_TOKEN", lab.read("deploy.token").trim());
    lab.assert_settled();
    lab
}

#[test]
fn a_plan_that_would_cost_the_running_token_rights_is_refused() {
    let lab = running_as_its_own_token(OWN);
    let acl = "  admins: { path: /, roles: [Operate], groups: [admins] }";
    for (old, new) in [
        (", VM.Audit]", "]"),
        ("name: ci@pve, groups: [admins]", "name: ci@pve, groups: [guests]"),
        ("name: ci@pve,", "name: ci@pve, enable: false,"),
        ("privsep: false", "privsep: true"),
        ("privsep: false", "privsep: false, expire: 1000"),
        ("path: /,", "path: /, propagate: false,"),
        (acl, "  {}"),
        (acl, &format!("{acl}\n  narrower: {{ path: /vms, roles: [NoAccess], users: [ci@pve] }}")),
    ] {
        lab.manifest(OWN.replace(old, new));
        lab.refuses("").says("ci@pve!deploy, which makes this run, would lose");
    }
    lab.manifest(OWN);
    lab.refuses("--replace api_token.deploy").says("all its rights");
    lab.pxctl("destroy --yes").exits(3).writes_nothing();
    lab.edit(acl, &format!("{acl}\n  others: {{ path: /vms, roles: [NoAccess], groups: [guests] }}"));
    lab.converge();
}

#[test]
fn of_two_grants_that_cover_each_other_only_one_can_go() {
    let direct = "  direct: { path: /, roles: [Operate], users: [ci@pve] }\n";
    let lab = running_as_its_own_token(&format!("{OWN}{direct}"));
    lab.manifest(OWN.split("acl:").next().unwrap());
    lab.refuses("").says("would lose");
    lab.manifest(OWN);
    lab.converge();
    assert_eq!(entries(&lab), ["/ Operate admins"]);
}

#[test]
fn an_entry_that_someone_else_had_granted_stays_theirs() {
    let lab = Lab::applied(ACCOUNT);
    lab.admin("POST /access/groups groupid=others");
    lab.admin("PUT /access/acl path=/vms roles=Deploy groups=others propagate=0");
    lab.edit("groups: [ops], tokens", "groups: [ops, others], tokens");
    lab.refuses("").says("someone else has granted");
    lab.admin("PUT /access/acl path=/vms roles=Deploy groups=others");
    lab.converge().writes_nothing();
    lab.pxctl("destroy --yes").exits(3).says("in use by grant Deploy for group others").writes_nothing();
    lab.manifest(ACCOUNT.split("acl:").next().unwrap());
    lab.converge();
    assert_eq!(entries(&lab), ["/vms Deploy others"]);
}

#[test]
fn an_entry_that_is_handed_to_an_existing_block_goes_with_that() {
    let lab = Lab::applied(format!("{ACCOUNT}  more: {{ path: /vms, roles: [Deploy], users: [ci@pve] }}"));
    lab.edit("groups: [ops], tokens", "tokens");
    lab.edit("users: [ci@pve]", "users: [ci@pve], groups: [ops]");
    lab.converge().writes_nothing();
    lab.manifest(ACCOUNT.replace("groups: [ops], tokens", "tokens"));
    lab.converge();
    assert_eq!(entries(&lab), ["/vms Deploy ci@pve!deploy"]);
}

#[test]
fn what_rests_on_a_guest_without_a_stated_vmid_is_put_back_too() {
    let lab = Lab::applied(
        "
        vm: { a: { node: pve1, ha: true } }
        group: { ops: {} }
        acl: { a: { path: '/vms/${vm.a.vmid}', roles: [PVEVMUser], groups: [ops] } }
        ha_rule: { home: { type: node-affinity, nodes: [pve1], guests: ['${vm.a.vmid}'] } }",
    );
    lab.admin("POST /cluster/backup id=theirs schedule=daily vmid=100");
    lab.converge_with("--replace vm.a --allow-destroy vm.a");
    assert_eq!(entries(&lab), ["/vms/100 PVEVMUser ops"]);
    assert_eq!(lab.admin("GET /cluster/ha/rules/home")["resources"], "vm:100");
    assert_eq!(lab.admin("GET /cluster/backup/theirs")["vmid"], "100");
}

#[test]
fn an_acl_whose_path_is_unknown_cannot_cost_rights_either() {
    let lab = running_as_its_own_token(OWN);
    lab.manifest(format!(
        "{OWN}  a: {{ path: '/vms/${{vm.a.vmid}}', roles: [NoAccess], users: [ci@pve] }}\nvm: {{ a: {{}} }}"
    ));
    lab.admin("PUT /access/acl path=/ roles=Administrator groups=admins");
    lab.refuses("").says("would lose");
}

#[test]
fn two_tokens_cannot_share_a_file_and_an_acl_ignores_nothing() {
    let second = "api_token:\n  other: { user: ci@pve, secret_file: ./deploy.token }\n";
    Lab::with(ACCOUNT.replace("api_token:\n", second)).apply("").exits(1).says("claimed by both").writes_nothing();
    let ignoring = ACCOUNT.replace("path: /vms,", "path: /vms, lifecycle: { ignore_changes: [groups] },");
    Lab::with(ignoring).rejects_at("ignore_changes").says("none can be ignored");
}
