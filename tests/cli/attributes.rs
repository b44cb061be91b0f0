//! Attributes are set one at a time, and then taken out again. Either the plan refuses, or the apply settles.
//!
//! `PXCTL_WALK` keeps the full walk to the starts whose names match that regular expression.

use regex::Regex;

use crate::common::starts::{companion_starts, starts};
use crate::common::walk::{Outcome, Walk, changes_in_place, fitting_values, ordinary_values};
use crate::support::*;

/// Whether the plan refuses the manifest. A plan that fails in any other way fails the test.
fn plan_refuses(lab: &Lab) -> bool {
    let plan = lab.pxctl("plan --format json --restart cluster");
    plan.writes_nothing();
    match plan.code {
        // A refusal names its place in the manifest. An error from Proxmox, the network or the state has none.
        Some(1) => {
            let errors = plan.stderr.lines().filter(|line| line.starts_with("error")).count();
            let places = plan.stderr.matches("--> cluster.yaml:").count();
            plan.check(errors > 0 && places >= errors, "the plan failed, and not over the manifest");
            true
        }
        Some(0 | 3) => {
            let json = plan.json();
            let lacks_consent = json["changes"].as_array().unwrap().iter().any(|change| change["needs"] != json!([]));
            let is_refused = lacks_consent || plan.code == Some(3);
            if is_refused {
                lab.refuses("--restart cluster");
            }
            is_refused
        }
        _ => panic!("the plan neither passed nor refused\n{plan}"),
    }
}

/// Whether the plan took the manifest. If so, the apply has to succeed and to settle.
fn settles(lab: &Lab, manifest: &Value) -> bool {
    lab.manifest(manifest.to_string());
    if plan_refuses(lab) {
        return false;
    }
    let before = lab.dump();
    let run = lab.apply("--restart cluster");
    run.exits(0);
    // Only a creation may write without a trace: that of a firewall with nothing declared.
    let is_needless = run.requests.iter().any(Request::is_write) && lab.dump() == before;
    assert!(!is_needless || run.stdout.contains("Applied: 1 created."), "{manifest}");
    lab.assert_settled();
    true
}

/// Tries every `stride`th attribute of the `wanted` starts, and counts those that were set.
fn walk(major: u8, stride: usize, wanted: &Regex) -> usize {
    let mut starts = [starts(), companion_starts()].concat();
    starts.retain(|start| start.kind != if major == 8 { "ha_rule" } else { "ha_group" });
    starts.retain(|start| major > 8 || !["sdn_fabric", "cpu_model"].contains(&start.kind));
    starts.retain(|start| wanted.is_match(start.name));
    let counts = in_parallel(&starts, |start| {
        let lab = Lab::on(major);
        lab.add_ostemplate();
        lab.unset_env("PXCTL_TOKEN");
        lab.set_env("PXCTL_USERNAME", "root@pam");
        lab.set_env("PXCTL_PASSWORD", "sandbox");
        assert!(settles(&lab, &start.manifest()), "{}", start.name);
        let apply =
            |_: &str, manifest: &Value| if settles(&lab, manifest) { Outcome::Settled } else { Outcome::Refused };
        let mut walk = Walk::new(start.kind, "it", start.manifest(), apply);
        let mut set = 0;
        for attribute in attributes_of(start.kind).iter().skip(start.body.len() % stride).step_by(stride) {
            let values = [ordinary_values(attribute), fitting_values(start.kind, attribute)].concat();
            if start.walks(attribute) && changes_in_place(attribute) && walk.visit(attribute, &values, &[]) {
                set += 1;
            }
        }
        set
    });
    counts.into_iter().sum()
}

#[test]
#[should_panic(expected = "the plan failed, and not over the manifest")]
fn a_failure_of_the_cluster_does_not_pass_for_a_refusal() {
    let lab = Lab::new();
    lab.fault("GET /cluster/resources", json!({ "effect": "status", "status": 500, "message": "out of memory" }));
    settles(&lab, &json!({ "pool": { "it": {} } }));
}

#[test]
fn a_sample_of_attributes_changes_one_at_a_time() {
    assert!(walk(9, 16, &Regex::new("").unwrap()) > 40);
}

#[test]
#[ignore = "takes minutes"]
fn every_attribute_changes_on_its_own() {
    let wanted = std::env::var("PXCTL_WALK").ok();
    for major in [8, 9] {
        let set = walk(major, 1, &Regex::new(wanted.as_deref().unwrap_or_default()).unwrap());
        eprintln!("Proxmox VE {major}: {set} attributes were set");
        assert!(set > if wanted.is_some() { 0 } else { 700 });
    }
}
