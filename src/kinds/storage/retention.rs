//! How many backups are kept, which a backup job says or else its storage.

use crate::model::Value;
use crate::pve::Json;
use crate::resource::{AttributeDiff, Diff, Query, ResourceContext, row};
use crate::schema::{Attributes, Field, Problem, Type};

const PATH: &str = "prune_backups";
const KEEP_ALL: &str = "prune_backups.keep_all";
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

/// The counts that keep anything, or may once they are known.
fn counts(attributes: &Attributes) -> impl Iterator<Item = (&String, &Value)> {
    attributes.below(PATH).filter(|(path, value)| *path != KEEP_ALL && value.as_i64() != Some(0))
}

/// What Proxmox would refuse in a block.
pub fn validate(declared: &Attributes) -> Option<Problem> {
    let (count, _) = counts(declared).find(|(_, value)| !value.is_unknown())?;
    let problem = Problem::new(KEEP_ALL, format!("`{KEEP_ALL}` and `{count}` exclude each other")).in_key();
    (declared.flag(KEEP_ALL) == Some(true)).then_some(problem)
}

/// Proxmox takes `keep_all` or counts, so declaring the one takes out the other, whoever set that.
pub fn displace(resource: &ResourceContext, diff: &mut Diff) {
    let Some((desired, live)) = resource.goal.desired().zip(resource.live()).filter(|_| diff.touches(PATH)) else {
        return;
    };
    let after = diff.outcome(&live.attributes);
    if counts(&after).next().is_none() {
        // Counts of zero are `keep_all`, which Proxmox would put back in a job.
        if desired.attributes.has(PATH)
            && !desired.attributes.has(KEEP_ALL)
            && live.attributes.flag(KEEP_ALL) == Some(true)
        {
            diff.take(KEEP_ALL);
        }
        return;
    }
    if after.flag(KEEP_ALL) != Some(true) {
        return;
    }
    let displaced: Vec<&str> = match desired.attributes.flag(KEEP_ALL) {
        Some(true) => counts(&after).map(|(path, _)| path.as_str()).collect(),
        _ => vec![KEEP_ALL],
    };
    for path in displaced.into_iter().filter(|path| live.attributes.has(path)) {
        diff.take(path);
        diff.attributes.push(AttributeDiff::new(path, live.attributes.get(path).cloned(), None));
    }
}

/// A job without a count keeps everything, whatever its `keep_all` says.
pub fn check_job(job: &Attributes, declared: &Attributes) -> Option<Problem> {
    let problem = Problem::new(KEEP_ALL, "`keep_all: false` needs a count, such as `keep_last: 3`");
    (declared.flag(KEEP_ALL) == Some(false) && counts(job).next().is_none()).then_some(problem)
}

/// Puts back what Proxmox leaves out of a job's retention: `keep_all` beside a count, and counts that are all zero.
pub fn restore_omitted(query: &Query, live: &mut Attributes) {
    let Some(desired) = query.goal.desired().filter(|_| live.has(PATH)) else { return };
    for (path, _) in desired.attributes.below(PATH) {
        let nothing = if path == KEEP_ALL { Value::from(false) } else { Value::from(0_i64) };
        live.entry(path.clone()).or_insert(nothing);
    }
}

/// A count for each of [`PERIODS`]. Without any, Proxmox keeps every backup.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Retention([u64; 6]);

impl Retention {
    /// `None` if the attributes say nothing of it. A count that is not known yet is taken to be ample.
    pub fn of(attributes: &Attributes) -> Option<Self> {
        let keeps_all = attributes.flag(KEEP_ALL) == Some(true) || attributes.value(PATH).is_unknown();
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
