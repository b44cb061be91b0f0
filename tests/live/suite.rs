//! Runs scenarios one at a time, and collects what became of them.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use regex::Regex;

use crate::cluster::Cluster;
use crate::trial::{Skip, Trial};
use crate::{attributes, calls, differential, many, nodes, operations, registry, scenarios, settings};

pub type Outcome = Result<(), Skip>;
/// A scenario that is a function, and its name.
pub type Written = (&'static str, fn(&Trial) -> Outcome);
type Steps = Box<dyn Fn(&Trial) -> Outcome>;

macro_rules! named {
    ($($scenario:ident),*) => { &[$((stringify!($scenario), $scenario)),*] };
}
pub(crate) use named;

pub struct Scenario {
    pub name: String,
    steps: Steps,
}

/// What a scenario came to on one cluster.
#[derive(Default)]
pub struct Verdict {
    pub skipped: Option<String>,
    pub failures: Vec<String>,
    /// The outcome of each edit, and what was seen before the clean-up.
    pub end_state: BTreeMap<String, String>,
}

impl Scenario {
    pub fn new(name: String, steps: impl Fn(&Trial) -> Outcome + 'static) -> Self {
        Self { name, steps: Box::new(steps) }
    }

    /// Runs it and cleans up. `inspect` looks at the cluster in between.
    pub fn run(&self, cluster: &Cluster, inspect: impl Fn() -> BTreeMap<String, String>) -> Verdict {
        let (trial, mut verdict) = (Trial::new(cluster), Verdict::default());
        let steps = || (self.steps)(&trial).map(|()| inspect());
        match catch_unwind(AssertUnwindSafe(steps)) {
            Ok(Ok(seen)) => verdict.end_state = seen,
            Ok(Err(Skip(why))) => verdict.skipped = Some(why),
            // The panic has been printed in full.
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                verdict.failures.push(text.and_then(|text| text.lines().next()).unwrap_or("it panicked").to_owned());
            }
        }
        if verdict.skipped.is_none() {
            trial.clean_up();
        }
        verdict.failures.extend(trial.failures.take());
        verdict.end_state.extend(trial.outcomes.take());
        verdict
    }
}

fn scenarios_matching(wanted: &Regex) -> Vec<Scenario> {
    let written = |group: &str, list: &'static [Written]| -> Vec<Scenario> {
        list.iter().map(|(name, steps)| Scenario::new(format!("{group}/{name}"), steps)).collect()
    };
    let mut all = written("basic", scenarios::ALL);
    all.extend(written("nodes", nodes::ALL));
    all.extend(written("operations", operations::ALL));
    all.extend(written("settings", settings::ALL));
    all.extend(written("sources", crate::sources::ALL));
    all.extend(crate::networks::scenarios());
    all.extend(calls::scenarios());
    all.extend(registry::scenarios());
    all.extend(crate::captures::scenarios());
    all.extend(written("many", many::ALL));
    all.retain(|scenario| wanted.is_match(&scenario.name));
    all.extend(attributes::scenarios(wanted));
    all
}

/// Runs those that `PXCTL_LIVE_ONLY` matches, fails if any did, and gives the names of those that were skipped.
pub fn run(cluster: &Cluster) -> Vec<String> {
    let wanted = Regex::new(cluster.setting("ONLY").unwrap_or_default()).expect("PXCTL_LIVE_ONLY is no expression");
    let scenarios = scenarios_matching(&wanted);
    assert!(!scenarios.is_empty(), "PXCTL_LIVE_ONLY matches no scenario");
    assert_eq!(cluster.occupants(), [""; 0], "the range and the prefix have to be free");
    let (mut skipped, mut failures) = (Vec::new(), Vec::new());
    for scenario in &scenarios {
        let (name, start) = (&scenario.name, Instant::now());
        let verdict = if differential::is_wanted(cluster) {
            differential::compare(cluster, scenario)
        } else {
            scenario.run(cluster, BTreeMap::new)
        };
        if let Some(why) = verdict.skipped {
            eprintln!("skipped  {name}: {why}");
            skipped.push(name.clone());
            continue;
        }
        let word = if verdict.failures.is_empty() { "ok    " } else { "FAILED" };
        eprintln!("{word}   {name} ({} s)", start.elapsed().as_secs());
        failures.extend(verdict.failures.iter().map(|failure| format!("{name}: {failure}")));
        let left = cluster.occupants();
        if !left.is_empty() {
            failures.push(format!("{name}: the suite stops, since it could not remove {}", left.join(", ")));
            break;
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
    skipped
}
