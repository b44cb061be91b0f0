//! Holding what is about to be done against what was approved.

use super::Stop;
use crate::model::Value;
use crate::plan::{Change, Consent};
use crate::resource::{AttributeDiff, Diff, Impact};
use crate::schema::{Purpose, is_within};

fn refuse(what: String) -> Result<(), Stop> {
    Err(Stop::Refused(format!("it changed since the plan: {what}")))
}

/// Nothing may be lost, interrupted or activated that the plan did not list.
pub fn costs(change: &Change, diff: &Diff) -> Result<(), Stop> {
    if let Some(why) = diff.interruption.as_ref().filter(|_| !change.restart && !change.is_granted(Consent::Restart)) {
        return refuse(why.clone());
    }
    if let Some(loss) = diff.losses.iter().find(|loss| !change.diff.loses(&loss.name)) {
        return refuse(format!("{loss} would be lost too"));
    }
    let listed = |attribute: &AttributeDiff| {
        change.diff.foreign.iter().any(|shown| (&shown.path, &shown.after) == (&attribute.path, &attribute.after))
    };
    match diff.foreign.iter().find(|attribute| !listed(attribute) || !change.is_granted(Consent::Overwrite)) {
        Some(attribute) => refuse(format!("someone's pending change of {} would take effect", attribute.path)),
        None => Ok(()),
    }
}

/// A list is written whole, so a rule or an entry that someone has added since the plan would go unseen.
pub fn members(change: &Change, diff: &Diff) -> Result<(), Stop> {
    for attribute in &diff.attributes {
        let field = change.kind.schema().field(&attribute.path).filter(|field| field.has_members());
        let (Some(field), Some(present)) = (field, &attribute.before) else { continue };
        if is_side_effect(change, attribute) {
            continue;
        }
        let shown = change.diff.attribute(&attribute.path).and_then(|shown| shown.before.as_ref());
        let known: Vec<&Value> = shown.into_iter().chain(&attribute.after).collect();
        if let Some(added) = field.members_beyond(present, &known).first() {
            let what = if present.marks.is_secret() { "something".to_owned() } else { added.to_string() };
            return refuse(format!("{what} was added to its `{}`, and would be removed", attribute.path));
        }
    }
    Ok(())
}

fn is_side_effect(change: &Change, attribute: &AttributeDiff) -> bool {
    change.diff.side_effects.iter().any(|path| is_within(&attribute.path, path))
}

/// Known values must hold, unknown ones may resolve, and no impact may rise.
pub fn update(change: &Change, diff: &Diff) -> Result<(), Stop> {
    costs(change, diff)?;
    members(change, diff)?;
    // A stop that the plan approved makes no difference to the impacts that it showed.
    let stops = change.touches(Purpose::Power) || change.restart;
    for attribute in diff.attributes.iter().filter(|attribute| !is_side_effect(change, attribute)) {
        let Some(shown) = change.diff.attribute(&attribute.path) else {
            return refuse(format!("{} would change too", attribute.path));
        };
        if shown.after.as_ref().is_none_or(|after| after.awaits().is_none()) && shown.after != attribute.after {
            return refuse(format!("{} would get another value", attribute.path));
        }
        if attribute.impact > shown.impact && !(stops && attribute.impact == Impact::Restart) {
            return refuse(format!("changing {} would now cost more", attribute.path));
        }
    }
    Ok(())
}
