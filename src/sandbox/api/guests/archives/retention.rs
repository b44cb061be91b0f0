//! Which archives of a guest a backup keeps.

use std::collections::BTreeSet;

use crate::sandbox::text::{format_time, parse_boolean, property};

/// Each option, with the pattern of a time that names its period.
const PERIODS: [(&str, &str); 6] = [
    ("keep-last", "%s"),
    ("keep-hourly", "%F %H"),
    ("keep-daily", "%F"),
    ("keep-weekly", "%G %V"),
    ("keep-monthly", "%Y %m"),
    ("keep-yearly", "%Y"),
];

/// A value of `prune-backups` that does not keep everything: a count for each of the `PERIODS`.
pub struct Retention([usize; 6]);

impl Retention {
    /// Returns `None` if everything is kept.
    pub fn parse(text: &str) -> Option<Self> {
        let counts = PERIODS.map(|(name, _)| property(text, name).and_then(|count| count.parse().ok()).unwrap_or(0));
        let keeps_all = property(text, "keep-all").and_then(parse_boolean) == Some(true);
        (!keeps_all && counts != [0; 6]).then_some(Self(counts))
    }

    /// The most archives that it can keep.
    pub fn limit(&self) -> usize {
        self.0.into_iter().fold(0, usize::saturating_add)
    }

    /// The times of the archives to keep. Each option keeps the newest of each period that no earlier option covers.
    pub fn kept(&self, times: &BTreeSet<u64>) -> BTreeSet<u64> {
        let mut kept = BTreeSet::new();
        let mut undecided = times.clone();
        for ((_, pattern), count) in PERIODS.into_iter().zip(self.0) {
            let covered: BTreeSet<_> = kept.iter().map(|time| format_time(*time, pattern)).collect();
            let mut periods = BTreeSet::new();
            for time in undecided.clone().into_iter().rev() {
                let period = format_time(time, pattern);
                if covered.contains(&period) {
                    continue;
                }
                if !periods.contains(&period) {
                    if periods.len() == count {
                        break;
                    }
                    periods.insert(period);
                    kept.insert(time);
                }
                undecided.remove(&time);
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_starts_where_the_one_before_it_ended() {
        const DAY: u64 = 86_400;
        let times = BTreeSet::from([10, 20, DAY + 10, DAY + 20, 2 * DAY + 10, 2 * DAY + 20]);
        let kept = |text| Vec::from_iter(Retention::parse(text).unwrap().kept(&times));
        assert_eq!(kept("keep-last=2"), [2 * DAY + 10, 2 * DAY + 20]);
        assert_eq!(kept("keep-last=1,keep-daily=1"), [DAY + 20, 2 * DAY + 20]);
        assert_eq!(kept("keep-daily=5"), [20, DAY + 20, 2 * DAY + 20]);
        assert!(["", "keep-all=1", "keep-last=0"].into_iter().all(|text| Retention::parse(text).is_none()));
    }
}
