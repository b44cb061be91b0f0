//! How often each thing happened, which shows that the sequences are not vacuous.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use super::script::{CYCLE, GLANCES};
use super::{SAMPLE_COUNT, SAMPLE_SEED};

type Expected = &'static [(&'static str, &'static [&'static str])];

/// What the openings bring about, so that even the sample has each.
const FROM_THE_OPENINGS: Expected = &[
    ("objects written", &["Group", "User", "Token", "Grant", "Firewall", "Job"]),
    ("lost with consent", &["User", "Secret", "TheirGrant", "NotMadeByIt", "OverwrittenSince", "LastOfTheStack"]),
    ("lost with consent", &["JobRemoved", "JobDisabled", "JobKeepsLess", "FirewallOff", "FirewallEmptied"]),
    ("cut off with consent", &["a NIC", "a disk", "the API"]),
    ("taken back", &["wiped", "restored"]),
    ("in all", &["volumes kept for a snapshot", "ordinary removals", "refusals of --yes alone", "empty second plans"]),
    ("steps", &["ApplyAfterDestroyPlan"]),
    ("consents", &["--allow-destroy", "--approve", "--restart", "--overwrite"]),
    ("glances", &GLANCES),
];

/// What is left to chance. This many sequences have each several times over.
const ENOUGH_FOR_CHANCE: u64 = 400;
const BY_CHANCE: Expected = &[
    ("steps", &["Edit", "Admin", "Meddle", "Apply", "Round", "Release", "LoseState"]),
    ("edits", &["Add", "Set", "Remove", "Rename", "Copy", "Declare", "Withdraw", "Clear"]),
    ("deeds", &["Create", "Delete", "Reuse", "ReuseForClone", "CloneTo", "RestoreTo", "Snapshot", "Set", "Tune"]),
    ("deeds", &["AttachDisk", "AddNote", "WipeDescription", "Power", "Migrate"]),
    ("meddlings", &["Write", "Delete", "GrantRole"]),
    ("planned", &["create", "update", "replace", "destroy", "move", "forget", "adopt", "overwrite", "conflict"]),
    ("consents", &["--adopt", "--take-over", "--replace"]),
    ("applies", &["exit 0", "exit 1", "exit 3", "killed"]),
    ("done by pxctl", &["create", "start", "shutdown", "migrate", "destroy"]),
    (
        "faults that struck",
        &["KillBefore", "KillAfter", "LostReply", "Unreachable", "TimeoutWithEffect", "FailingTask"],
    ),
    ("struck at", &["Guest", "Object"]),
    ("races that struck", &["AfterPlan", "BeforeRead", "BeforeWrite"]),
    ("in all", &["runs with a secret"]),
];

#[derive(Default)]
pub struct Tally(BTreeMap<&'static str, BTreeMap<String, usize>>);

impl Tally {
    pub fn count(&mut self, group: &'static str, name: &str) {
        *self.0.entry(group).or_default().entry(name.to_owned()).or_default() += 1;
    }

    /// Counts a variant of an enum by its name.
    pub fn add(&mut self, group: &'static str, variant: &impl fmt::Debug) {
        self.count(group, format!("{variant:?}").split(['(', ' ']).next().unwrap());
    }

    /// What the sequences of these seeds should have had, and did not.
    pub fn missing(&self, seeds: Range<u64>) -> Vec<String> {
        let count = seeds.end - seeds.start;
        let mut expected: Vec<&(&str, &[&str])> = Vec::new();
        if count >= 2 * CYCLE || seeds.start == SAMPLE_SEED && count >= SAMPLE_COUNT {
            expected.extend(FROM_THE_OPENINGS);
        }
        if count >= ENOUGH_FOR_CHANCE {
            expected.extend(BY_CHANCE);
        }
        let mut missing = Vec::new();
        for (group, names) in expected {
            let is_absent = |name: &&&str| !self.0.get(group).is_some_and(|counts| counts.contains_key(**name));
            missing.extend(names.iter().filter(is_absent).map(|name| format!("{group}: {name}")));
        }
        missing
    }

    pub fn merge(&mut self, other: Self) {
        for (group, counts) in other.0 {
            for (name, count) in counts {
                *self.0.entry(group).or_default().entry(name).or_default() += count;
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (group, counts) in &self.0 {
            let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{name} {count}")).collect();
            writeln!(f, "{group}: {}", counts.join(", "))?;
        }
        Ok(())
    }
}
