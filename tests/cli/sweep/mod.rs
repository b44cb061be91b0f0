//! Every request of a run is struck in turn with every fault. One more run has to end as if nothing had happened.
//!
//! `cargo test` tries a sample. If `PXCTL_SWEEP` is set, it tries every case whose name matches that regular
//! expression, and prints how many there were:
//!
//! ```sh
//! PXCTL_SWEEP=. cargo test --test cli sweep:: -- --nocapture
//! ```
//!
//! `PXCTL_SWEEP_SCENARIOS` keeps only the scenarios whose names match it, which spares the others' undisturbed runs.

mod kinds;
mod moves;
mod operations;
mod scenarios;
mod strike;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use regex::Regex;
pub use scenarios::{SCENARIOS, Scenario, scenario};
pub use strike::Target;
use strike::{BLOWS, Blow, strike};
pub use trial::{Reference, Trial};

use crate::support::*;

const SEED: u64 = 1;

struct Case<'a> {
    /// Such as `clone: lost reply: POST /nodes/pve1/qemu/9000/clone #1`.
    name: String,
    reference: &'a Reference,
    target: Target,
    blow: Blow,
}

fn cases(reference: &Reference) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for target in Target::all_of(&reference.run) {
        for (blow, label) in BLOWS.into_iter().filter(|(blow, _)| target.admits(*blow, reference.scenario)) {
            let name = format!("{}: {label}: {target}", reference.scenario.name());
            cases.push(Case { name, reference, target: target.clone(), blow });
        }
    }
    cases
}

/// The names of the cases that fail.
fn failures<'a>(cases: &[&'a Case]) -> Vec<&'a str> {
    let failed = in_parallel(cases, |case| {
        let outcome = catch_unwind(AssertUnwindSafe(|| strike(case.reference, &case.target, case.blow)));
        outcome.inspect_err(|_| eprintln!("=== that was {} ===", case.name)).is_err()
    });
    cases.iter().zip(failed).filter(|(_, failed)| *failed).map(|(case, _)| case.name.as_str()).collect()
}

fn counts(references: &[Reference], cases: &[&Case]) -> String {
    let row = |name: &str, requests: usize, cases: Vec<&&Case>| {
        let counts = BLOWS.map(|(blow, _)| cases.iter().filter(|case| case.blow == blow).count().to_string());
        format!("| {name} | {requests} | {} | {} |\n", counts.join(" | "), cases.len())
    };
    let mut table = format!("| scenario | requests | {} | cases |\n", BLOWS.map(|(_, label)| label).join(" | "));
    table += &format!("|{}\n", "---|".repeat(BLOWS.len() + 3));
    for Reference { scenario, run, .. } in references {
        let own = cases.iter().filter(|case| case.reference.scenario.name() == scenario.name());
        table += &row(&scenario.name(), run.requests.len(), own.collect());
    }
    table + &row("all", references.iter().map(|reference| reference.run.requests.len()).sum(), cases.iter().collect())
}

/// A write of each scenario and a read of each written one, with the faults taken in turn, and the rivals that come
/// closest to the create and the delete. The long waits are left out.
fn sample<'a, 'r>(scenarios: &'a [Vec<Case<'r>>]) -> Vec<&'a Case<'r>> {
    let mut random = StdRng::seed_from_u64(SEED);
    let mut blows = BLOWS.iter().map(|(blow, _)| *blow).filter(|blow| *blow != Blow::Rival).cycle();
    let is_slow = |case: &Case| case.blow == Blow::StaysUnreachable && case.target.is_awaited();
    let mut sample = Vec::new();
    for cases in scenarios {
        let mut choose = |is_write: bool| {
            let chosen = blows.by_ref().take(BLOWS.len()).find_map(|blow| {
                let fits = |case: &&Case| case.blow == blow && case.target.is_write == is_write && !is_slow(case);
                let mut fitting: Vec<&Case> = cases.iter().filter(fits).collect();
                fitting.sort_by_key(|case| &case.name);
                fitting.choose(&mut random).copied()
            });
            chosen.expect("every scenario reads and writes")
        };
        sample.push(choose(true));
        if matches!(cases[0].reference.scenario, Scenario::Written(_)) {
            sample.push(choose(false));
        }
        sample.extend(cases.iter().filter(|case| case.blow == Blow::Rival && case.target.is_write));
    }
    sample
}

#[test]
fn strikes_are_recovered_from() {
    let wanted = std::env::var("PXCTL_SWEEP").ok().map(|pattern| Regex::new(&pattern).unwrap());
    let mut scenarios = if wanted.is_some() { Scenario::all() } else { Scenario::sample() };
    if let Ok(pattern) = std::env::var("PXCTL_SWEEP_SCENARIOS") {
        let names = Regex::new(&pattern).unwrap();
        scenarios.retain(|scenario| names.is_match(&scenario.name()));
    }
    let references = in_parallel(&scenarios, |scenario| Reference::of(*scenario));
    let all: Vec<Vec<Case>> = references.iter().map(cases).collect();
    let chosen = match wanted {
        Some(wanted) => all.iter().flatten().filter(|case| wanted.is_match(&case.name)).collect(),
        None => sample(&all),
    };
    assert!(!chosen.is_empty(), "PXCTL_SWEEP matches no case");
    let failures = failures(&chosen);
    eprintln!("{}\n{} of {} cases failed", counts(&references, &chosen), failures.len(), chosen.len());
    assert!(failures.is_empty(), "these failed:\n{}", failures.join("\n"));
}
