//! Each kind's sample is created, fixed after a drift, updated, imported and deleted.

use serde_json::Value;

use crate::common::samples::{SAMPLES, Sample};
use crate::fitting::{OF_A_NODE, fit, prepare, with_safeguard};
use crate::occupants::path_of;
use crate::suite::{Outcome, Scenario};
use crate::trial::Trial;

pub fn scenarios() -> Vec<Scenario> {
    let scenario = |sample: &'static Sample| {
        Scenario::new(format!("registry/{}", sample.kind), move |trial| live_through(trial, &for_live(sample)))
    };
    SAMPLES.iter().filter(|sample| !OF_A_NODE.contains(&sample.kind)).map(scenario).collect()
}

/// The samples download from a host that only the sandbox has.
pub fn for_live(sample: &Sample) -> Sample {
    match sample.kind {
        "container" => Sample { given: &[], ..*sample },
        "file" => Sample {
            body: "node: pve1, storage: local, content: iso, name: a.iso, source: first.iso",
            probe: (sample.probe.0, r#""size":2048"#, r#""size":4096"#),
            ..*sample
        },
        _ => *sample,
    }
}

/// The reply to the sample's probe, without other people's rows.
fn probe(trial: &Trial, sample: &Sample) -> Value {
    let (call, bounds) = (trial.fill(&fit(sample.probe.0)), &trial.cluster.bounds);
    let mut reply = trial.call(&call);
    if let Some(rows) = reply.as_array_mut().filter(|_| !bounds.cover(&call)) {
        rows.retain(|row| bounds.cover(&row.to_string()));
    }
    reply
}

fn drift(trial: &Trial, sample: &Sample) {
    if sample.drift.1 == "create" {
        // The ID of a volume depends on the type of its storage.
        let listing = trial.fill(&fit(sample.probe.0)).replace("GET", "DELETE");
        trial.cluster.try_call(&path_of(&listing, probe(trial, sample)[0]["volid"].as_str().unwrap())).unwrap();
    } else {
        sample.drift.0.iter().for_each(|call| _ = trial.call(&fit(call)));
    }
}

fn live_through(trial: &Trial, sample: &Sample) -> Outcome {
    let Sample { kind, body, edit: (old, new), probe: (_, created, edited), id, .. } = *sample;
    let manifest = fit(&format!("{kind}:\n  it: {{ {} }}", with_safeguard(kind, body)));
    let address = fit(&format!("{kind}.it"));
    let shows = |text: &str| probe(trial, sample).to_string().contains(&trial.fill(&fit(text)));
    let does = |action: &str, flags: &str| {
        let changes = trial.converge(flags);
        assert_eq!(Vec::from_iter(changes.iter().map(|change| &change["action"])), [action]);
    };
    trial.needs_all_in(&manifest)?;
    prepare(trial, kind)?;
    trial.provide(&Vec::from_iter(sample.given.iter().map(|call| fit(call))));
    trial.write(&fit("first.iso"), &"1".repeat(2048));
    trial.write(&fit("second.iso"), &"2".repeat(4096));

    trial.manifest(&manifest);
    does("create", "");
    assert!(shows(created), "it was not created");

    drift(trial, sample);
    assert!(!shows(created), "it did not drift");
    does(sample.drift.1, "");
    assert!(shows(created) && !shows(edited), "it was not fixed");

    trial.edit(&fit(old), &fit(new));
    does(if sample.is_replaced_by_edit() { "replace" } else { "update" }, &fit(sample.flags_for_edit()));
    assert!(shows(edited), "it was not updated");

    trial.exits(&format!("state rm {address}"), 0);
    trial.exits("apply --yes", 3);
    trial.manifest("");
    trial.exits(&fit(&format!("import {kind} {id} --as it")), 0);
    trial.exits("plan --detailed-exitcode", 0);
    assert!(shows(edited), "it was changed by its import");

    trial.manifest("vm: {}");
    if sample.is_singleton() {
        does("forget", "");
        assert!(shows(edited), "it was not left alone");
    } else {
        // The clean-up fails the scenario if anything is left.
        does("destroy", &format!("--allow-destroy {address}"));
    }
    Ok(())
}
