//! Random sequences of edits, applies, an administrator's deeds and faults, with two stacks on one cluster. After
//! each step the promises are checked against a model of who owns what.
//!
//! `PXCTL_MODEL_COUNT` is the number of sequences, and `PXCTL_MODEL_SEED` the seed of the first; the others count up
//! from it. A run goes on after a failure, lists every failing seed, and shrinks the first.

mod admin;
mod audit;
mod cluster;
mod commands;
mod dice;
mod keeping;
mod manifest;
mod objects;
mod openings;
mod owners;
mod plan;
mod script;
mod stale_records;
mod tally;
mod trouble;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::blocking::Client;

use script::Script;
use tally::Tally;
use world::World;

const SAMPLE_SEED: u64 = 1;
const SAMPLE_COUNT: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Promise {
    /// The plan is true, and an apply does no more than it showed.
    TruePlan,
    /// It touches only what it owns.
    Ownership,
    /// `--yes` alone loses nothing, weakens no protection, and cuts off neither a guest nor the API.
    NoLoss,
    /// It manages only what the manifest declares.
    OnlyStated,
    /// A second plan is empty.
    EmptyPlan,
    /// A kill leaves no orphan and no duplicate.
    Killed,
    /// A guest that has lost its marker, or came back under another VMID, is not made a second time.
    NoTwin,
    /// What a snapshot names stays.
    InUse,
    /// No secret reaches the state, a plan, a log or the screen.
    NoSecret,
    /// The others are not kept by doing nothing: it succeeds where it can, and never hangs or panics.
    Conduct,
}

struct Breach {
    promise: Promise,
    what: String,
}

type Verdict<T = ()> = Result<T, Breach>;

macro_rules! ensure {
    ($promise:expr, $holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err($crate::model::Breach { promise: $promise, what: format!($($complaint)+) });
        }
    };
}
use ensure;

struct Failure {
    breach: Breach,
    transcript: String,
    evidence: String,
}

fn play(client: &Client, script: &Script) -> (Tally, Option<Failure>) {
    let mut world = World::new(client, script.major);
    let verdict = catch_unwind(AssertUnwindSafe(|| world.play(script)));
    let verdict =
        verdict.unwrap_or_else(|_| Err(Breach { promise: Promise::Conduct, what: "the test panicked".into() }));
    let World { tally, transcript, evidence, .. } = world;
    (tally, verdict.err().map(|breach| Failure { breach, transcript, evidence }))
}

/// Leaves out steps and parts of steps, from the last to the first, for as long as the same promise is broken.
fn shrink(client: &Client, mut script: Script, mut failure: Failure) -> Failure {
    loop {
        let (start, promise) = (script.steps.clone(), failure.breach.promise);
        let fails =
            |simpler: Script| Some((play(client, &simpler).1.filter(|it| it.breach.promise == promise)?, simpler));
        for index in (0..start.len()).rev() {
            let length = script.steps.len();
            while script.steps.len() == length
                && let Some(smaller) = script.simpler(index).into_iter().find_map(fails)
            {
                (failure, script) = smaller;
            }
        }
        if script.steps == start {
            return failure;
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

#[test]
fn random_sequences_keep_the_promises() {
    let first = setting("PXCTL_MODEL_SEED", SAMPLE_SEED);
    let end = first + setting("PXCTL_MODEL_COUNT", SAMPLE_COUNT);
    let client = Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).timeout(None).build().unwrap();
    let (next, results) = (AtomicU64::new(first), Mutex::new((Tally::default(), BTreeMap::new())));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end) {
            let (tally, failure) = play(&client, &Script::from_seed(seed));
            if let Some(Failure { breach, .. }) = &failure {
                eprintln!("seed {seed} breaks {:?}: {}", breach.promise, breach.what);
            }
            if (seed - first + 1).is_multiple_of(500) {
                eprintln!("{} sequences so far", seed - first + 1);
            }
            let mut results = results.lock().unwrap();
            results.0.merge(tally);
            results.1.extend(failure.map(|failure| (seed, failure)));
        }
    };
    // A sequence spends much of its time waiting.
    let workers = 4 * std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..workers).for_each(|_| _ = scope.spawn(work)));

    let (tally, mut failures) = results.into_inner().unwrap();
    eprintln!("seeds {first} to {}\n{tally}", end - 1);
    let seeds: Vec<u64> = failures.keys().copied().collect();
    if let Some((seed, failure)) = failures.pop_first() {
        eprintln!("seed {seed}, in full:\n{}\n{}", failure.transcript, failure.evidence);
        let Failure { breach, transcript, evidence } = shrink(&client, Script::from_seed(seed), failure);
        let Breach { promise, what } = breach;
        panic!(
            "seeds {seeds:?} fail. Seed {seed}, shrunk:\n\n{transcript}\n{promise:?}: {what}\n\nIts last run:\n{evidence}"
        );
    }
    let missing = tally.missing(first..end);
    assert!(missing.is_empty(), "no sequence had {missing:?}");
}
