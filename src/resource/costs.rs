//! The losses and interruptions that follow from what a kind's fields declare.

use super::{Diff, ResourceContext, TargetEvent};
use crate::schema::{Cost, Purpose, Schema};

/// The declared costs of the changes in `diff`, each with the slot that its attribute is in.
fn declared<'a>(schema: &Schema, resource: &ResourceContext, diff: &'a Diff) -> Vec<(Cost, &'a str)> {
    // What a half-made object has protects nothing yet, and serves no one.
    let Some(live) = resource.live().filter(|_| !resource.is_fresh()) else { return Vec::new() };
    let mut costs = Vec::new();
    for attribute in &diff.attributes {
        let Some(field) = schema.field(&attribute.path).filter(|field| !field.costs.is_empty()) else { continue };
        let parent = attribute.path.rsplit_once('.').map_or("", |(parent, _)| parent);
        let is_in_new_slot = schema.field(parent).is_some_and(|it| it.slots.is_some()) && !live.attributes.has(parent);
        if !is_in_new_slot {
            let slot = parent.rsplit('.').next().unwrap_or_default();
            costs.extend(field.costs_of(attribute.before.as_ref(), attribute.after.as_ref()).map(|cost| (cost, slot)));
        }
    }
    costs
}

/// Adds to `diff` what its changes, or the removal of the object, are declared to lose and interrupt.
pub fn add_declared(schema: &Schema, resource: &ResourceContext, diff: &mut Diff) {
    if let (Some(what), Some(key)) = (schema.removal_loses, resource.key)
        && resource.goal.destroys()
        && resource.live().is_some()
    {
        diff.lose(what.replace("{id}", key.id()));
    }
    let costs: Vec<(Cost, String)> =
        declared(schema, resource, diff).into_iter().map(|(cost, slot)| (cost, slot.to_owned())).collect();
    let is_or_will_be_stopped =
        resource.live().is_some_and(|live| live.is_stopped) || diff.touches_purpose(schema, Purpose::Power);
    for (cost, slot) in costs {
        match cost {
            Cost::Loses(what) => diff.lose(what.replace("{slot}", &slot)),
            Cost::Interrupts(_) if is_or_will_be_stopped => {}
            Cost::Interrupts(why) => _ = diff.interruption.get_or_insert_with(|| why.replace("{slot}", &slot)),
            Cost::Disables | Cost::Repoints => {}
        }
    }
}

/// What the change does to the object, as far as those that refer to it are concerned.
pub fn target_event(schema: &Schema, resource: &ResourceContext, diff: &Diff) -> Option<TargetEvent> {
    if resource.goal.destroys() {
        return Some(TargetEvent::Deleted);
    }
    let costs = declared(schema, resource, diff);
    let has = |wanted: Cost| costs.iter().any(|(cost, _)| *cost == wanted);
    if has(Cost::Disables) {
        return Some(TargetEvent::Disabled);
    }
    has(Cost::Repoints).then_some(TargetEvent::Repointed)
}
