//! Holding what is about to be done against what was approved.

use super::Stop;
use crate::kinds::{Diff, Impact, LeafChange};
use crate::plan::{Change, Consent};
use crate::schema::is_within;

fn refuse(what: String) -> Result<(), Stop> {
    Err(Stop::Refused(format!("it changed since the plan: {what}")))
}

/// Nothing may be lost or activated that the plan did not list.
pub fn costs(change: &Change, diff: &Diff) -> Result<(), Stop> {
    if let Some(loss) = diff.losses.iter().find(|loss| !change.diff.loses(&loss.name)) {
        return refuse(format!("{loss} would be lost too"));
    }
    let listed = |leaf: &LeafChange| {
        change.diff.foreign.iter().any(|shown| (&shown.path, &shown.after) == (&leaf.path, &leaf.after))
    };
    match diff.foreign.iter().find(|leaf| !listed(leaf) || !change.is_granted(Consent::Overwrite)) {
        Some(leaf) => refuse(format!("someone's pending change of {} would take effect", leaf.path)),
        None => Ok(()),
    }
}

/// Known values must hold, unknown ones may resolve, and no impact may rise.
pub fn update(change: &Change, diff: &Diff) -> Result<(), Stop> {
    costs(change, diff)?;
    if let Some(why) = diff.interruption.as_ref().filter(|_| !change.restart && !change.is_granted(Consent::Restart)) {
        return refuse(why.clone());
    }
    // A stop that the plan approved makes no difference to the impacts that it showed.
    let stops = change.diff.touches("state") || change.restart;
    for leaf in
        diff.leaves.iter().filter(|leaf| !change.diff.side_effects.iter().any(|path| is_within(&leaf.path, path)))
    {
        let Some(shown) = change.diff.leaf(&leaf.path) else {
            return refuse(format!("{} would change too", leaf.path));
        };
        if shown.after.as_ref().is_none_or(|after| after.awaits().is_none()) && shown.after != leaf.after {
            return refuse(format!("{} would get another value", leaf.path));
        }
        if leaf.impact > shown.impact && !(stops && leaf.impact == Impact::Restart) {
            return refuse(format!("changing {} would now cost more", leaf.path));
        }
    }
    Ok(())
}
