//! How many backups are kept, which a backup job says or else its storage.

use crate::pve::Json;
use crate::resource::row;
use crate::schema::{Attributes, Field, Type};

const PATH: &str = "prune_backups";
const PERIODS: [&str; 6] = ["keep_last", "keep_hourly", "keep_daily", "keep_weekly", "keep_monthly", "keep_yearly"];

pub fn field() -> Field {
    let keep = |name, wire, doc| Field::new(name, Type::COUNT, doc).wire(wire);
    let fields = vec![
        Field::new("keep_all", Type::Bool, "Keep every backup.").wire("keep-all"),
        keep("keep_last", "keep-last", "The latest this many."),
        keep("keep_hourly", "keep-hourly", "One for each of this many hours."),
        keep("keep_daily", "keep-daily", "One for each of this many days."),
        keep("keep_weekly", "keep-weekly", "One for each of this many weeks."),
        keep("keep_monthly", "keep-monthly", "One for each of this many months."),
        keep("keep_yearly", "keep-yearly", "One for each of this many years."),
    ];
    Field::new("prune_backups", Type::Props(fields), "Which backups to keep.").wire("prune-backups")
}

/// A count for each of [`PERIODS`]. Without any, Proxmox keeps every backup.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention([u64; 6]);

impl Retention {
    /// `None` if the attributes say nothing of it. A count that is not known yet is taken to be ample.
    pub fn of(attributes: &Attributes) -> Option<Self> {
        let keeps_all =
            attributes.flag(&format!("{PATH}.keep_all")) == Some(true) || attributes.value(PATH).is_unknown();
        let count = |period: &str| match format!("{PATH}.{period}") {
            _ if keeps_all => 0,
            path if attributes.value(&path).is_unknown() => u64::MAX,
            path => attributes.number(&path).unwrap_or(0),
        };
        attributes.has(PATH).then(|| Self(PERIODS.map(count)))
    }

    /// That of a storage's row.
    pub fn of_row(storage: &Json) -> Option<Self> {
        let mut attributes = Attributes::default();
        row::read(&mut attributes, "", &[field()], storage);
        Self::of(&attributes)
    }

    /// What `next` would prune that this keeps.
    pub fn pruned_by(self, next: Self) -> Option<String> {
        if next == Self::default() {
            return None;
        }
        if self == Self::default() {
            return Some("the older backups, of which all are kept now".to_owned());
        }
        let counts = PERIODS.iter().zip(self.0.into_iter().zip(next.0));
        let fewer: Vec<&str> = counts.filter(|(_, (was, is))| is < was).map(|(period, _)| *period).collect();
        (!fewer.is_empty()).then(|| format!("the older backups that {} keeps now", fewer.join(" and ")))
    }
}

#[cfg(test)]
mod tests {
    use super::Retention;

    #[test]
    fn any_lower_count_prunes_and_no_count_at_all_keeps_everything() {
        let (all, week) = (Retention::default(), Retention([0, 0, 7, 0, 0, 0]));
        assert_eq!(week.pruned_by(all), None);
        assert_eq!(week.pruned_by(Retention([1, 0, 8, 0, 0, 0])), None);
        assert!(all.pruned_by(week).is_some());
        assert!(week.pruned_by(Retention([0, 0, 0, 4, 0, 0])).is_some_and(|loss| loss.contains("keep_daily")));
    }
}
