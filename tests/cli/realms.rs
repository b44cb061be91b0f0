//! `realm` and `realm_sync`. `registry.rs` takes both through their lives.

use crate::support::*;

const CORP: &str = "realm:\n  corp: { type: ldap, server1: ldap.example, base_dn: 'dc=example', user_attr: uid }\n";
const SYNC: &str = "realm_sync:\n  nightly: { realm: corp, schedule: daily, scope: both }\n";

fn options(lab: &Lab, realm: &str) -> Value {
    lab.dump()["realms"][realm]["options"].clone()
}

#[test]
fn a_realm_is_not_deleted_or_replaced_while_it_has_a_user() {
    let lab = Lab::applied(CORP);
    lab.admin("POST /access/users userid=ann@corp");
    lab.refuses("--replace realm.corp --allow-destroy realm.corp").says("in use by user ann@corp");
    lab.manifest(NOTHING);
    lab.refuses("--allow-destroy realm.corp").says("in use by user ann@corp");
    lab.admin("DELETE /access/users/ann@corp");
    lab.converge_with("--allow-destroy realm.corp");
    assert!(options(&lab, "corp").is_null());
}

#[test]
fn a_user_who_appears_after_the_plan_keeps_the_realm() {
    let lab = Lab::applied(format!("{CORP}{SYNC}"));
    lab.manifest(NOTHING);
    let hold = lab.hold("DELETE /cluster/jobs/realm-sync/nightly", "after");
    let apply = lab.start_apply("--allow-destroy realm.corp --allow-destroy realm_sync.nightly").until(&hold);
    lab.admin("POST /access/users userid=ann@corp");
    hold.release();
    apply.finish().exits(3).says("still in use by user ann@corp");
    assert_eq!(options(&lab, "corp")["type"], "ldap");
}

#[test]
fn a_realm_is_not_deleted_by_a_caller_who_cannot_see_its_users() {
    let lab = Lab::applied(CORP);
    lab.admin("POST /access/users userid=ann@corp");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/access/realm", "Administrator")]));
    lab.manifest(NOTHING);
    lab.apply("--allow-destroy realm.corp").exits(1).writes_nothing().says("/access/groups");
}

#[test]
fn the_realm_of_the_run_is_not_deleted() {
    let lab = Lab::applied(CORP);
    lab.admin("POST /access/users userid=ci@corp");
    lab.admin("PUT /access/acl path=/ roles=Administrator users=ci@corp");
    let token = lab.admin("POST /access/users/ci@corp/token/run privsep=0");
    lab.set_env("PXCTL_TOKEN", &format!("ci@corp!run={}", token["value"].as_str().unwrap()));
    lab.manifest(NOTHING);
    lab.refuses("--allow-destroy realm.corp").says("ci@corp");
}

#[test]
fn a_realm_comes_before_its_users_and_jobs_and_goes_after_them() {
    let lab = Lab::with(format!("user: {{ ann: {{ name: ann@corp }} }}\n{SYNC}{CORP}"));
    let before = lab.dump();
    assert!(lab.converge().writes()[0].path.ends_with("/access/domains"));
    let run = lab.pxctl("destroy --yes");
    assert!(run.succeeds().writes()[2].path.ends_with("/access/domains/corp"));
    assert_eq!(lab.dump(), before);
}

#[test]
fn keys_that_proxmox_returns_in_clear_are_fixed_and_never_shown() {
    let lab = Lab::new();
    lab.admin("POST /access/domains realm=sso type=openid issuer-url=https://id.example client-id=pve client-key=theirs-in-clear");
    lab.admin("POST /access/domains realm=dir type=ad server1=dc.example domain=example tfa=type=yubico,id=7,key=yubico-in-clear");
    lab.run("export realm -vv").succeeds().says("client_key").says("tfa.key").says("yubico");
    lab.manifest(
        "variables: { key: { sensitive: true } }\nrealm:\n  \
         sso: { type: openid, issuer_url: 'https://id.example', client_id: pve, client_key: '${var.key}' }",
    );
    lab.set_env("PXCTL_VAR_key", "ours-in-clear");
    lab.select("-f cluster.yaml -vv");
    let look = || {
        for command in ["plan", "plan --format json --out saved.plan", "plan --format markdown", "status"] {
            lab.pxctl(command);
        }
    };
    look();
    lab.converge_with("--overwrite realm.sso");
    lab.pxctl("import realm dir").succeeds();
    lab.admin("PUT /access/domains/sso client-key=later-in-clear");
    look();
    lab.plan().is(&["update realm.sso"]);
    lab.converge();
    assert_eq!(options(&lab, "sso")["client-key"], "ours-in-clear");
    for command in ["state show realm.sso", "state show realm.dir", "history", "plan --destroy"] {
        lab.pxctl(command);
    }
    lab.assert_never_leaked("-in-clear");
}

#[test]
fn weakening_a_login_needs_consent() {
    let strong = "user_attr: uid, mode: ldaps, verify: true, tfa: { type: oath, digits: 8 }";
    let lab = Lab::applied(CORP.replace("user_attr: uid", strong));
    lab.admin("PUT /access/domains/corp tfa=type=oath,digits=8,step=60");
    for (option, loss) in [
        (", verify: true", "certificate"),
        (", mode: ldaps", "encryption"),
        (", tfa: { type: oath, digits: 8 }", "second factor"),
    ] {
        lab.edit(option, "");
        lab.needs_consent(&["--allow-destroy realm.corp"]).says(loss);
    }
    assert!(options(&lab, "corp")["tfa"].is_null());
}

#[test]
fn only_one_realm_is_the_default() {
    let lab = Lab::with(CORP.replace("type: ldap", "type: ldap, default: true"));
    lab.admin("PUT /access/domains/pve default=1");
    lab.plan().notes("realm.corp", "the realm pve stops being the default");
    lab.converge();
    lab.manifest(lab.read("cluster.yaml") + "  two: { type: ad, server1: dc.example, domain: example, default: true }");
    lab.rejects_at("two").says("claimed by both");
}

#[test]
fn a_sync_that_deletes_needs_consent_once_there_is_something_to_delete() {
    let deleting = SYNC.replace("both", "both, remove_vanished: [acl]");
    let lab = Lab::applied(format!("{CORP}{deleting}user: {{ ann: {{ name: ann@corp }} }}"));
    lab.edit("[acl]", "[acl, entry]");
    lab.needs_consent(&["--allow-destroy realm_sync.nightly"]).says("users and groups that its directory lacks");
    lab.edit("nightly", "other");
    lab.needs_consent(&["--allow-destroy realm_sync.other"]);
    assert_eq!(lab.admin("GET /cluster/jobs/realm-sync/other")["remove-vanished"], "acl;entry");
}

#[test]
fn a_job_that_proxmox_would_refuse_is_refused_at_plan() {
    let lab = Lab::new();
    let openid = "realm: { corp: { type: openid, issuer_url: 'https://id.example', client_id: pve } }\n";
    let backup = "backup_job: { nightly: { schedule: daily, storage: shared, all: true } }";
    for (manifest, message) in [
        (format!("{openid}{SYNC}"), "no LDAP or AD realm `corp`"),
        (SYNC.replace("corp", "pve"), "no LDAP or AD realm `pve`"),
        (format!("{CORP}{}", SYNC.replace("daily", "0 2 * * *")), "no calendar event"),
        (format!("{CORP}{SYNC}{backup}"), "claimed by both"),
    ] {
        lab.manifest(manifest);
        lab.apply("").exits(1).writes_nothing().says(message);
    }
}
