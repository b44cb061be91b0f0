//! What a plan tells a kind before that picks nodes, and what it says of the outcome.

use super::{Action, Change, Reason};
use crate::model::Remedy;
use crate::resource::{AttributeDiff, Desired, Live, Placed};
use crate::schema::Purpose;

/// Notes what `change` brings about, since another object may have to go where that is.
pub fn note_coming(placed: &mut Placed, change: &Change) {
    if let Some(desired) = change.desired.as_ref().filter(|_| change.action.is_work())
        && change.kind.capabilities().placement.is_none()
    {
        placed.coming.extend(change.key.iter().chain(&change.links.provides).map(|key| (key.clone(), desired.clone())));
    }
}

/// Adds why the object goes where it does, and what a drain means for it. `live` is the object at its key.
pub fn explain(change: &mut Change, desired: &Desired, live: Option<&Live>) {
    let (schema, choices) = (change.kind.schema(), &desired.choices);
    let Some(path) = schema.path_for(Purpose::Node) else { return };
    let (declared, present) = (desired.attributes.texts(path), live.and_then(|live| schema.node_in(&live.attributes)));
    let drained = present.iter().chain(&declared).find(|node| choices.is_drained(node)).map(|node| (*node).to_owned());
    let is_made = matches!(change.action, Action::Create | Action::Replace);
    if is_made && let Some(why) = &choices.dead_end {
        change.defer(Reason::Unavailable(why.clone()));
        change.reasons.splice(..0, drained.map(Reason::Drained));
    } else if is_made || change.touches(Purpose::Node) {
        if is_made || choices.only_moves {
            change.reasons.extend(drained.map(Reason::Drained));
        }
        change.reasons.extend(choices.explanation.clone().map(Reason::Placed));
        change.diff.notes.extend(choices.shortage.clone().map(Into::into));
        let planned = schema.node_in(&change.diff.planned).filter(|_| !change.touches(Purpose::Node));
        if let Some((from, to)) = present.zip(planned).filter(|(from, to)| from != to) {
            let difference = AttributeDiff::new(path, Some(from.into()), Some(to.into()));
            change.diff.attributes.push(difference);
        }
    } else if let Some((present, drained)) = present.zip(drained).filter(|_| !choices.only_moves) {
        if present == drained {
            change.diff.note_with(format!("it is still on {drained}, which is drained"), Remedy::Drain(drained));
        } else if !declared.contains(&present) {
            change.diff.note_with(format!("it stays off {drained}, which is drained"), Remedy::UndoDrain(drained));
        }
    }
}
