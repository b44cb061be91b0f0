//! After a kill, an object without a marker is ours only if it is what the journalled request would have made.

use crate::support::*;

/// Kills an apply at a request, and lets `meanwhile` happen while that is held.
fn kill(lab: &Lab, request: &str, at: &str, meanwhile: impl FnOnce()) {
    let hold = lab.hold(request, at);
    let apply = lab.start_apply("").until(&hold);
    meanwhile();
    // The hold is never released, or the request would arrive in the middle of the next run.
    apply.kill();
}

#[test]
fn an_object_with_more_or_less_than_was_requested_is_someone_elses() {
    for (block, theirs) in
        [("{}", "comment=theirs"), ("{ comment: Ours }", ""), ("{ comment: Ours }", "comment=theirs")]
    {
        let lab = Lab::with(format!("pool: {{ team: {block} }}"));
        kill(&lab, "POST ^/pools$", "before", || _ = lab.admin(&format!("POST /pools poolid=team {theirs}")));
        lab.refuses("").says("which this stack does not own");
        lab.manifest("");
        lab.converge().writes_nothing();
        assert!(lab.dump()["pools"]["team"].is_object());
    }
}

#[test]
fn the_request_counts_and_not_what_the_manifest_says_by_now() {
    let lab = Lab::with("pool: { team: { comment: First } }");
    kill(&lab, "POST ^/pools$", "after", || {});
    lab.edit("First", "Second");
    lab.converge();
    assert_eq!(lab.dump()["pools"]["team"]["comment"], "Second");
}

#[test]
fn what_a_killed_run_made_is_removed_like_any_other() {
    let lab = Lab::with("pool: { team: { comment: Ours } }");
    kill(&lab, "POST ^/pools$", "after", || {});
    lab.manifest("stack: cluster\ngroup: { ops: {} }");
    lab.converge();
    assert_eq!(lab.dump()["pools"], json!({}));
}

#[test]
fn a_killed_overwrite_is_finished_without_the_flag() {
    let lab = Lab::with("firewall_ipset: { lan: { entries: { 192.0.2.1: {}, 192.0.2.2: {} } } }");
    lab.admin("POST /cluster/firewall/ipset name=lan");
    let hold = lab.hold("POST /ipset/lan$", "after");
    lab.start_apply("--overwrite firewall_ipset.lan").until(&hold).kill();
    hold.release();
    lab.converge();
}

#[test]
fn a_killed_acl_is_finished_and_takes_no_grant_of_anyone_elses() {
    let group = "group: { ops: {} }\n";
    let lab = Lab::applied(group);
    lab.manifest(format!("{group}acl: {{ ops: {{ path: /vms, roles: [PVEAuditor, PVEVMUser], groups: [ops] }} }}"));
    kill(&lab, "PUT ^/access/acl$", "after", || {});
    lab.admin("PUT /access/acl path=/vms roles=PVEVMUser groups=ops");
    lab.converge();
    lab.manifest(group);
    lab.converge();
    let roles = lab.admin("GET /access/acl");
    let roles: Vec<&Value> = roles.as_array().unwrap().iter().filter(|it| it["ugid"] == "ops").collect();
    assert_eq!(roles.iter().map(|entry| &entry["roleid"]).collect::<Vec<_>>(), ["PVEVMUser"]);
}

#[test]
fn a_file_is_ours_only_if_it_came_from_the_url_that_was_requested() {
    const ISO: &str = "file: { a: { node: pve1, storage: shared, content: iso, url: 'https://files.example/a.iso' } }";
    let lab = Lab::with(ISO);
    kill(&lab, "POST /download-url$", "after", || {});
    lab.converge().writes_nothing();

    let lab = Lab::with(ISO);
    lab.edit("files.example", "mirror.example");
    kill(&lab, "POST /download-url$", "before", || lab.add_file("iso", "a.iso"));
    lab.refuses("").says("which this stack does not own");
}

#[test]
fn a_volume_of_another_size_is_someone_elses() {
    let lab = Lab::with("volume: { data: { node: pve1, storage: local-lvm, vmid: 999, size: 1G } }");
    let theirs = "POST /nodes/pve1/storage/local-lvm/content vmid=999 filename=vm-999-data size=8G";
    kill(&lab, "POST /content$", "before", || _ = lab.admin(theirs));
    lab.refuses("").says("which this stack does not own");
}

#[test]
fn a_newcomer_after_a_killed_delete_is_left_alone() {
    let lab = Lab::applied("pool: { team: {} }");
    lab.manifest("");
    let hold = lab.hold("DELETE ^/pools$", "after");
    lab.start_apply("--allow-destroy cluster").until(&hold).kill();
    hold.release();
    lab.admin("POST /pools poolid=team comment=theirs");
    lab.converge_with("--allow-destroy cluster").writes_nothing();
    assert_eq!(lab.dump()["pools"]["team"]["comment"], "theirs");
}

#[test]
fn an_account_whose_delete_took_effect_is_forgotten_without_a_flag() {
    let lab = Lab::applied("group: { ops: {} }\nuser: { ci: { name: ci@pve } }");
    lab.manifest("group: { ops: {} }");
    let hold = lab.hold("DELETE /access/users/", "after");
    lab.start_apply("--allow-destroy user.ci").until(&hold).kill();
    lab.converge().writes_nothing();
}

#[test]
fn an_object_that_is_declared_again_after_a_killed_delete_is_updated_or_made_anew() {
    for at in ["before", "after"] {
        let lab = Lab::applied("group: { ops: {} }\npool: { team: { comment: First } }");
        lab.manifest("group: { ops: {} }");
        kill(&lab, "DELETE ^/pools", at, || {});
        lab.manifest("group: { ops: {} }\npool: { team: { comment: Second } }");
        lab.converge();
        assert_eq!(lab.dump()["pools"]["team"]["comment"], "Second");
    }
}
