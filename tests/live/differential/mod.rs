//! The differential mode: a scenario on the cluster under test, held against a sandbox that is set up alike.

mod facts;
mod proxy;
mod recorder;
mod recording;
mod replay;
mod setup;

use std::collections::BTreeMap;

use crate::cluster::Cluster;
use crate::occupants::is_guest;
use crate::suite::{Scenario, Verdict};
use facts::{Facts, masked};
use proxy::Proxy;
use recorder::Recorder;
use recording::Recording;
use setup::{Renames, Setup};

pub fn is_wanted(cluster: &Cluster) -> bool {
    cluster.setting("COMPARE").or(cluster.setting("RECORD")).is_some()
}

/// All that there is within the bounds, in the sandbox's names and without generated values.
fn end_state(cluster: &Cluster, renames: &Renames) -> Facts {
    let mut state = BTreeMap::new();
    for path in cluster.occupants() {
        let views: &[&str] = if is_guest(&path) { &["/pending", "/status/current", "/firewall/rules"] } else { &[""] };
        for path in views.iter().map(|view| format!("{path}{view}")) {
            state.insert(masked(&renames.apply(&path)), "there".to_owned());
            if let Ok(data) = cluster.send("GET", &path, &[]) {
                let (path, data) = (renames.apply(&path), renames.apply_to_json(&data));
                let facts = facts::of_data(&path, &data, &cluster.bounds);
                state.extend(
                    facts.into_iter().map(|(name, value)| (masked(&format!("{path}: {name}")), masked(&value))),
                );
            }
        }
    }
    state
}

fn differences_in_the_end(real: &Verdict, simulated: &Verdict) -> Vec<String> {
    if let Some(why) = &simulated.skipped {
        return vec![format!("the sandbox skipped it: {why}")];
    }
    let mut found = Vec::new();
    if real.failures.len() != simulated.failures.len() {
        found.push(format!("it has {} failures, and {} in the sandbox", real.failures.len(), simulated.failures.len()));
    }
    for (name, real, simulated) in facts::differences(&real.end_state, &simulated.end_state) {
        found.push(format!("the sandbox ends otherwise: {name} is {real:?}, and {simulated:?} in the sandbox"));
    }
    found
}

/// Runs the scenario on the cluster, and adds each difference of the sandbox to its failures.
pub fn compare(cluster: &Cluster, scenario: &Scenario) -> Verdict {
    let (setup, renames) = (Setup::of(cluster), Renames::of(cluster));
    let proxy = Proxy::start(Recorder::new(cluster.clone(), renames.clone()));
    let mut verdict = scenario.run(&proxy.cluster, || end_state(&proxy.cluster, &renames));
    if verdict.skipped.is_some() {
        return verdict;
    }
    let recording = Recording { setup, exchanges: proxy.finish() };
    if cluster.setting("RECORD").is_some() {
        recording.save(&scenario.name, cluster);
    }

    let sandbox = recording.setup.sandbox(renames.settings(cluster));
    let simulated = scenario.run(&sandbox.cluster, || end_state(&sandbox.cluster, &Renames::default()));
    let mut found = differences_in_the_end(&verdict, &simulated);
    let replies = replay::differences(&recording).into_iter();
    found.extend(replies.map(|(name, example)| format!("the sandbox differs in {name}: {example}")));
    verdict.failures.extend(found);
    verdict
}
