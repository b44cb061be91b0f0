//! `ceph_pool`, a kind that is written by tasks. `registry.rs` takes it through its life.

use crate::support::*;

fn pool(body: &str) -> String {
    format!("pool: {{ keeper: {{}} }}\nceph_pool:\n  tank: {{ {body} }}\n")
}

fn options(lab: &Lab) -> Value {
    lab.dump()["ceph_pools"]["tank"]["options"].clone()
}

#[test]
fn what_ceph_would_refuse_after_making_the_pool_is_refused_at_plan() {
    let lab = Lab::new();
    for (body, message) in [
        ("size: 1", "2 to 7"),
        ("min_size: 4", "`min_size` cannot be more than `size`"),
        ("pg_num: 16, pg_num_min: 32", "`pg_num_min` cannot be more than `pg_num`"),
        ("crush_rule: replicated_sdd", "did you mean `replicated_ssd`?"),
    ] {
        lab.manifest(pool(body));
        lab.rejects_at("tank").says(message);
    }
}

#[test]
fn a_new_size_keeps_the_declared_minimum() {
    let lab = Lab::applied(pool("size: 3, min_size: 2"));
    lab.edit("size: 3", "size: 5");
    lab.converge();
    assert_eq!((&options(&lab)["size"], &options(&lab)["min_size"]), (&json!("5"), &json!("2")));
    lab.edit("size: 5", "size: 4");
    lab.needs_consent(&["--allow-destroy ceph_pool.tank"]).says("a copy of all its data");
}

#[test]
fn the_autoscaler_may_move_the_placement_groups() {
    let lab = Lab::applied(pool("pg_num: 64, pg_autoscale_mode: 'on', target_size: 500G"));
    assert_eq!(options(&lab)["target_size_bytes"], (500_u64 << 30).to_string());
    lab.admin("PUT /nodes/pve1/ceph/pool/tank pg_num=32");
    lab.assert_settled();
    lab.edit(", target_size: 500G", "");
    lab.converge();
    assert_eq!(options(&lab)["pg_num"], "32");
    assert!(lab.admin("GET /nodes/pve1/ceph/pool/tank/status")["target_size"].is_null());
}

#[test]
fn it_goes_only_by_consent_and_never_from_under_a_storage() {
    let lab = Lab::applied(pool(""));
    lab.admin("POST /storage storage=theirs type=rbd pool=tank content=images");
    lab.admin("POST /storage storage=elsewhere type=rbd pool=tank monhost=192.0.2.50 content=images");
    lab.manifest("pool: { keeper: {} }");
    lab.refuses("--allow-destroy ceph_pool.tank").says("tank is in use by storage theirs").never_says("elsewhere");
    assert_eq!(lab.plan().change("ceph_pool.tank")["code"], "in_use");
    lab.admin("DELETE /storage/theirs");
    lab.needs_consent(&["--allow-destroy ceph_pool.tank"]).says("all the data in the Ceph pool tank");
    assert!(options(&lab).is_null());
}

#[test]
fn a_node_without_ceph_is_passed_over_and_proves_nothing_gone() {
    let lab = Lab::with(pool(""));
    lab.hook("cluster", json!({ "ceph": { "pve1": "not_installed" } }));
    assert_eq!(lab.converge().writes_to("/nodes/pve2/ceph/pool").len(), 1);
    lab.hook("cluster", json!({ "ceph": { "pve2": "not_installed", "pve3": "not_installed" } }));
    lab.apply("").exits(1).says("binary not installed").writes_nothing();
}

/// Proxmox would answer a second create with success, and reset the pool to its defaults.
#[test]
fn a_pool_that_is_made_while_the_create_waits_its_turn_is_not_overwritten() {
    let lab = Lab::with("ceph_pool: { first: {}, tank: {} }");
    let hold = lab.hold("POST /ceph/pool$", "after");
    let apply = lab.start_apply("").until(&hold);
    let has_tank = poll(|| {
        let pools = &lab.dump()["ceph_pools"];
        ["tank", "first"].into_iter().find(|name| !pools[name].is_null()).map(|name| name == "tank")
    });
    let other = if has_tank.unwrap() { "first" } else { "tank" };
    lab.admin(&format!("POST /nodes/pve1/ceph/pool name={other} size=5"));
    hold.release();
    apply.finish().exits(3).says("was not touched");
    assert_eq!(lab.dump()["ceph_pools"][other]["options"]["size"], "5");
}

#[test]
fn cephs_own_pools_are_not_exported() {
    let lab = Lab::applied(pool("application: cephfs"));
    lab.run("export ceph_pool").succeeds().says("application: cephfs").never_says(".mgr");
}
