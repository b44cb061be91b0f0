//! Healing an object less and less often while that keeps failing, or its drift keeps coming back.

use std::collections::BTreeMap;

use crate::model::Address;

/// An object is left for at most 2 to this power cycles.
const MOST_DOUBLINGS: u32 = 7;
/// An object that could have been healed for this many cycles, and had no need of it, starts afresh.
const QUIET_CYCLES: u64 = 20;

struct Attempts {
    count: u32,
    /// The first cycle in which it may be tried again.
    next: u64,
}

/// The objects that have been healed lately, or failed to be.
#[derive(Default)]
pub struct Backoff {
    cycle: u64,
    attempts: BTreeMap<Address, Attempts>,
}

impl Backoff {
    pub fn next_cycle(&mut self) {
        self.cycle += 1;
        self.attempts.retain(|_, attempts| self.cycle < attempts.next + QUIET_CYCLES);
    }

    /// If the object is to be left in this cycle: how often it has been tried, and in how many cycles it will be again.
    pub fn wait(&self, address: &Address) -> Option<(u32, u64)> {
        let attempts = self.attempts.get(address).filter(|attempts| self.cycle < attempts.next)?;
        Some((attempts.count, attempts.next - self.cycle))
    }

    pub fn note_attempt(&mut self, address: &Address) {
        let count = self.attempts.get(address).map_or(0, |attempts| attempts.count);
        let next = self.cycle + (1 << count.min(MOST_DOUBLINGS));
        self.attempts.insert(address.clone(), Attempts { count: count.saturating_add(1), next });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cycles in which an object is tried that has drifted whenever `has_drifted` says so.
    fn tried(cycles: u64, has_drifted: impl Fn(u64) -> bool) -> Vec<u64> {
        let (mut backoff, address) = (Backoff::default(), "pool.a".parse().unwrap());
        let mut tries = |cycle: &u64| {
            backoff.next_cycle();
            let is_due = has_drifted(*cycle) && backoff.wait(&address).is_none();
            if is_due {
                backoff.note_attempt(&address);
            }
            is_due
        };
        (1..=cycles).filter(&mut tries).collect()
    }

    #[test]
    fn the_wait_doubles_up_to_a_limit_and_ends_after_a_quiet_time() {
        assert_eq!(tried(520, |_| true), [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512]);
        assert_eq!(tried(44, |cycle| !(5..=40).contains(&cycle)), [1, 2, 4, 41, 42, 44]);
    }
}
