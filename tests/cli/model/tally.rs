//! How often each thing happened, which shows that the sequences are not vacuous.

use std::collections::BTreeMap;
use std::fmt;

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
