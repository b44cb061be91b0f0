//! Telling from the history how an object was come by, for a record that does not say.

use std::collections::HashMap;

use super::history::HistoryEntry;
use crate::model::{Acquired, Key, Record};

/// Fills in `acquired`. Without proof that pxctl made an object, it did not.
pub(super) fn recall<'a>(records: impl Iterator<Item = &'a mut Record>, history: &[HistoryEntry]) {
    let mut latest: HashMap<&Key, Acquired> = HashMap::new();
    for entry in history {
        let acquired = match entry.action.as_str() {
            "create" | "replace" => Acquired::Created,
            "import" | "adopt" | "overwrite" => Acquired::Taken,
            _ => continue,
        };
        // A create that failed has made nothing, unless nothing else accounts for the record.
        let has_failed = acquired == Acquired::Created && entry.outcome.as_deref().is_some_and(|it| it != "ok");
        if let Some(key) = entry.key.as_ref().filter(|key| !has_failed || !latest.contains_key(key)) {
            latest.insert(key, acquired);
        }
    }
    for record in records {
        record.acquired = Some(latest.get(&record.key).copied().unwrap_or(Acquired::Taken));
    }
}
