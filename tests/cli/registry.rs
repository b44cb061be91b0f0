//! Every kind in the registry, through its whole life.
//! A new kind fails here until `tests/common/samples.rs` has its sample.
//!
//! The fault sweep and the planted secrets start from the same samples.

use crate::common::certificates::{KEY, THIRD};
pub use crate::common::samples::Sample;
use crate::common::samples::{HA_GUEST, SAMPLES};
use crate::support::*;

/// It lives in a factory, which can neither change, list nor delete one. `talos.rs` tests what there is to test.
pub const OUTSIDE_THE_CLUSTER: &str = "talos_schematic";

/// The sample of each kind in the registry.
pub fn every_sample() -> Vec<&'static Sample> {
    let kinds = kind_names();
    assert!(kinds.len() > SAMPLES.len(), "the registry lacks a kind that has a sample");
    let sample = |kind: &str| {
        SAMPLES.iter().find(|sample| sample.kind == kind).unwrap_or_else(|| panic!("{kind} needs a sample"))
    };
    kinds.into_iter().filter(|kind| *kind != OUTSIDE_THE_CLUSTER).map(sample).collect()
}

impl Sample {
    /// Makes what has to exist before it.
    pub fn provide(&self, lab: &Lab) {
        self.given.iter().for_each(|call| _ = lab.admin(call));
        if self.is_root_only() {
            lab.log_in_as_root();
        }
        if self.given == HA_GUEST {
            crate::ha::eventually(|| lab.dump()["ha"]["resources"]["vm:300"]["status"] == "stopped");
        }
    }

    /// A lab in which it has been applied, and then changed by an administrator.
    pub fn drifted(&self) -> Lab {
        let lab = Lab::on(self.major);
        self.provide(&lab);
        lab.manifest(format!("{}:\n  it: {{ {} }}", self.kind, self.body));
        lab.converge();
        self.drift.0.iter().for_each(|call| _ = lab.admin(call));
        lab
    }

    /// Whether the cluster shows this text for the object.
    fn shows(&self, lab: &Lab, text: &str) -> bool {
        let reply = lab.admin(self.probe.0).to_string();
        match self.kind {
            // A listing names the file. Only the log of its download says which file it is.
            "file" => reply.contains("local:iso/a.iso") && latest_download_log(lab).contains(text),
            _ => reply.contains(text),
        }
    }

    /// Has someone else make a different object under its identity.
    pub fn make_rival(&self, lab: &Lab) {
        assert!(!self.rival.is_empty(), "{} needs a rival", self.kind);
        for call in self.rival {
            match call.strip_suffix("URL") {
                Some(start) => lab.admin(&format!("{start}{}", publish("theirs.iso", b"their own bytes"))),
                None if let Some(start) = call.strip_suffix("PEM") => {
                    lab.admin_with(start, &[("certificates", THIRD), ("key", KEY)])
                }
                None => lab.admin(call),
            };
        }
    }
}

fn latest_download_log(lab: &Lab) -> String {
    let tasks = lab.admin("GET /nodes/pve1/tasks source=all typefilter=download");
    lab.admin(&format!("GET /nodes/pve1/tasks/{}/log", tasks[0]["upid"].as_str().unwrap())).to_string()
}

fn live_through(sample: Sample) {
    let Sample { kind, body, edit: (old, new), probe: (_, created, edited), id, .. } = sample;
    let (lab, address) = (Lab::on(sample.major), format!("{kind}.it"));
    let plans = |action: &str| _ = lab.plan().is(&[&format!("{action} {address}")]);
    let shows = |text: &str| sample.shows(&lab, text);
    sample.provide(&lab);
    let untouched = lab.dump();

    lab.manifest(format!("{kind}:\n  it: {{ {body} }}"));
    plans("create");
    lab.converge();
    assert!(shows(created), "{kind} was not created");

    sample.drift.0.iter().for_each(|call| _ = lab.admin(call));
    assert!(!shows(created), "{kind} did not drift");
    plans(sample.drift.1);
    lab.pxctl("plan").says("outside pxctl");
    lab.converge();
    assert!(shows(created), "{kind} was not fixed");
    assert!(!shows(edited), "the probe of {kind} cannot tell whether it was edited");

    lab.edit(old, new);
    lab.plan_with(sample.flags_for_edit())
        .is(&[&format!("{} {address}", if sample.is_replaced_by_edit() { "replace" } else { "update" })]);
    lab.converge_with(sample.flags_for_edit());
    assert!(shows(edited), "{kind} was not updated");

    lab.pxctl(&format!("state rm {address}")).succeeds();
    let unmanaged = lab.dump();
    plans("adopt");
    lab.refuses("").says("--adopt");
    if !sample.is_replaced_by_edit() {
        lab.edit(new, old);
        plans("overwrite");
        lab.refuses(&format!("--adopt {address}")).says("--overwrite");
    }
    assert_eq!(lab.dump(), unmanaged);

    lab.manifest("");
    lab.pxctl(&format!("import {kind} {id} --as it")).succeeds();
    lab.assert_settled();
    assert!(shows(edited), "{kind} was changed by its import");

    lab.manifest(NOTHING);
    if sample.is_singleton() {
        let before = lab.dump();
        plans("forget");
        lab.converge();
        return assert_eq!(lab.dump(), before, "{kind} was not left alone");
    }
    plans("destroy");
    lab.converge_with(&format!("--allow-destroy {address}"));
    assert_eq!(lab.dump(), untouched, "{kind} left a trace");
}

fn live_on_the_smallest_role(sample: Sample) {
    let Sample { kind, body, edit: (old, new), probe: (_, created, _), .. } = sample;
    let lab = Lab::on(sample.major);
    sample.provide(&lab);
    lab.manifest(format!("{kind}:\n  it: {{ {body} }}"));
    crate::doctor::follow_advice(&lab);
    lab.converge();
    assert!(sample.shows(&lab, created), "{kind} was not created");
    if sample.flags_for_edit().is_empty() {
        lab.edit(old, new);
        lab.converge();
    }
    lab.manifest(NOTHING);
    lab.converge_with(&format!("--allow-destroy {kind}.it"));
}

#[test]
fn every_kind_lives_on_the_role_that_doctor_prints() {
    let samples = Vec::from_iter(SAMPLES.iter().filter(|sample| !sample.is_root_only()));
    in_parallel(&samples, |sample| live_on_the_smallest_role(**sample));
}

#[test]
fn every_kind_is_created_fixed_updated_refused_imported_and_destroyed() {
    std::thread::scope(|scope| {
        for sample in every_sample() {
            let thread = std::thread::Builder::new().name(sample.kind.to_owned());
            thread.spawn_scoped(scope, move || live_through(*sample)).unwrap();
        }
    });
}
