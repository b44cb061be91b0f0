//! Whether the storages have room for all that a plan puts on them.

use std::collections::{HashMap, HashSet};

use crate::plan::{Action, Change};
use crate::pve::Cluster;
use crate::schema::{Problem, format_size};

/// Adds a problem, or a note where a storage can be overcommitted, to each change that does not fit.
pub fn check(cluster: &Cluster, changes: &mut [Change]) {
    let mut asked: HashMap<String, u64> = HashMap::new();
    let mut warned = HashSet::new();
    for change in changes.iter_mut().filter(|change| change.selected && change.action.is_work()) {
        for request in std::mem::take(&mut change.diff.space_requests) {
            let Some(storage) = cluster.storage(&request.node, &request.storage).filter(|storage| storage.total > 0)
            else {
                continue;
            };
            let (place, free) =
                (cluster.place(&request.node, &request.storage), storage.total.saturating_sub(storage.used));
            let sum = asked.entry(place.clone()).or_default();
            // A replacement frees about as much as it takes, and does so first unless its successor comes first.
            let takes = match change.action {
                Action::Replace if change.succession.is_none() => 0,
                _ => request.bytes,
            };
            let needed = sum.saturating_add(takes);
            if change.action != Action::Replace {
                *sum = needed;
            }
            let rounded = |bytes: u64| format_size(bytes - bytes % (1 << if bytes >> 33 > 0 { 30 } else { 20 }));
            let text = format!(
                "too little space on {place}: {} is free, and the plan asks for {}",
                rounded(free),
                rounded(request.bytes.max(needed))
            );
            if needed > free && storage.plugin().is_thick() || request.bytes > storage.total {
                change.diff.problems.push(Problem::new(request.path, text));
            } else if needed > storage.total {
                let hint =
                    "that is more than its whole size; to promise that much on purpose, apply in parts with --target";
                change.diff.problems.push(Problem::new(request.path, text).hint(hint));
            } else if needed > free && warned.insert(place) {
                change.diff.note(format!("{text}; that works only while the disks are not full"));
            }
        }
    }
}
