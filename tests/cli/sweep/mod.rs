//! Every request of a run is struck in turn with every fault. One more run has to end as if nothing had happened.
//!
//! `cargo test` tries a sample. This tries all cases, or those whose name matches the regular expression in
//! `PXCTL_SWEEP`, and prints how many there were:
//!
//! ```sh
//! cargo test --test cli sweep::every -- --ignored --nocapture
//! ```

mod scenarios;
mod strike;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use regex::Regex;
pub use scenarios::{SCENARIOS, scenario};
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
        for (blow, label) in BLOWS.into_iter().filter(|(blow, _)| target.admits(*blow)) {
            let name = format!("{}: {label}: {target}", reference.scenario.name);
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
        let own = cases.iter().filter(|case| case.reference.scenario.name == scenario.name);
        table += &row(scenario.name, run.requests.len(), own.collect());
    }
    table + &row("all", references.iter().map(|reference| reference.run.requests.len()).sum(), cases.iter().collect())
}

fn references() -> Vec<Reference> {
    in_parallel(SCENARIOS, Reference::of)
}

/// A write and a read of each scenario, with the faults taken in turn. The long waits are left out.
#[test]
fn a_sample_of_strikes_is_recovered_from() {
    let references = references();
    let all: Vec<Vec<Case>> = references.iter().map(cases).collect();
    let (mut random, mut blows) = (StdRng::seed_from_u64(SEED), BLOWS.iter().cycle());
    let mut sample = Vec::new();
    for (cases, is_write) in [true, false].into_iter().flat_map(|is_write| all.iter().map(move |all| (all, is_write))) {
        let is_slow = |case: &Case| case.blow == Blow::StaysUnreachable && case.target.is_awaited();
        sample.extend(blows.by_ref().take(BLOWS.len()).find_map(|(blow, _)| {
            let fits = |case: &&Case| case.blow == *blow && case.target.is_write == is_write && !is_slow(case);
            let mut fitting: Vec<&Case> = cases.iter().filter(fits).collect();
            fitting.sort_by_key(|case| &case.name);
            fitting.choose(&mut random).copied()
        }));
    }
    assert_eq!(sample.len(), 2 * SCENARIOS.len());
    assert_eq!(failures(&sample), [""; 0]);
}

#[test]
#[ignore = "takes many minutes"]
fn every_strike_is_recovered_from() {
    let wanted = Regex::new(&std::env::var("PXCTL_SWEEP").unwrap_or_default()).unwrap();
    let references = references();
    let all: Vec<Case> = references.iter().flat_map(cases).collect();
    let chosen: Vec<&Case> = all.iter().filter(|case| wanted.is_match(&case.name)).collect();
    assert!(!chosen.is_empty(), "PXCTL_SWEEP matches no case");
    let failures = failures(&chosen);
    eprintln!("{}\n{} of {} cases failed", counts(&references, &chosen), failures.len(), chosen.len());
    assert!(failures.is_empty(), "these failed:\n{}", failures.join("\n"));
}
