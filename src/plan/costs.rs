//! What a plan loses and interrupts, beyond what each kind's own comparison shows.

use std::collections::HashSet;

use super::{Action, Change, Consent, Context, Plan, Waiting, references};
use crate::kinds;
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{DataLoss, Diff, Kind, Proposal, Reader, ResourceContext, Successor};

/// Adds to `diff` what making, changing or deleting an object would cost. A plan and an apply both ask this.
pub async fn weigh(kind: &dyn Kind, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    if resource.goal.destroys() && resource.live().is_none() {
        return Ok(());
    }
    if let Some((record, live)) = resource.record.zip(resource.live()).filter(|_| resource.goal.destroys()) {
        diff.losses.extend(kind.foreign_content(resource, record, live).into_iter().map(DataLoss::from));
    }
    kind.consequences(reader, resource, diff).await?;
    references::add_referrer_costs(kind, reader, resource, diff).await
}

/// A loss that is about one of the stack's own objects needs no second consent: a grant that one of its `acl`
/// blocks has, or the backup of a guest that this plan destroys.
pub(super) fn excuse_own_losses(changes: &mut [Change]) {
    let matters = changes.iter().flat_map(|change| &change.diff.losses).any(|loss| loss.about.is_some());
    let mut own: HashSet<Key> = HashSet::new();
    for change in changes.iter().filter(|change| matters && change.action != Action::Forget) {
        let outgoing = change.outgoing.as_ref().map(|outgoing| &outgoing.record);
        own.extend(
            outgoing
                .filter(|record| change.selected && change.successor(record) != Successor::SameKey)
                .map(|record| record.key.clone()),
        );
        own.extend(
            outgoing.or(change.record.as_ref()).into_iter().flat_map(|record| record.memory.parts.keys().cloned()),
        );
        // What a block declares, it puts back.
        own.extend(change.links.parts.iter().cloned());
    }
    for Change { diff, needs, .. } in changes {
        let is_own = |loss: &mut DataLoss| loss.about.as_ref().is_some_and(|key| own.contains(key));
        diff.excused = diff.losses.extract_if(.., is_own).collect();
        diff.detachments.extend(diff.excused.iter().map(ToString::to_string));
        if diff.losses.is_empty() {
            needs.retain(|need| need.consent != Consent::AllowDestroy);
        }
    }
}

/// An empty file, a wrong folder or a variable that empties every group must not take a whole stack with it.
pub(super) fn guard_last_objects(context: &Context, changes: &mut [Change], waiting: &[Waiting]) {
    let leaves_nothing = |change: &Change| match change.action {
        Action::Create => !change.selected,
        _ => change.is_removal() && change.selected,
    };
    if !waiting.is_empty() || !changes.iter().all(leaves_nothing) {
        return;
    }
    for change in changes.iter_mut().filter(|change| change.action == Action::Destroy) {
        if change.diff.losses.is_empty() {
            change.reasons.push("nothing would be left of the stack".to_owned());
            change.need(Consent::AllowDestroy, &context.header.stack, &context.options.consents);
        }
    }
}

impl Change {
    /// What it does to its object, given the differences that there are.
    pub fn proposal<'a>(&'a self, diff: &'a Diff) -> Option<Proposal<'a>> {
        let key = self.key.as_ref()?;
        match (self.action, &self.outgoing) {
            (Action::Destroy, Some(outgoing)) => Some(Proposal::Remove(&outgoing.record)),
            (Action::Forget, _) => None,
            (action, _) => action.is_work().then_some(Proposal::Edit(key, &diff.attributes)),
        }
    }
}

/// The changes that interrupt something when taken together, each by its index in `proposals` and with the reason.
pub async fn joint_interruptions(reader: &Reader, proposals: &[Proposal<'_>]) -> Result<Vec<(usize, String)>> {
    let mut found = Vec::new();
    for kind in kinds::all() {
        found.extend(kind.joint_interruptions(reader, proposals).await?);
    }
    Ok(found)
}

/// Several changes can shut out together what none of them would alone.
pub(super) async fn weigh_together(context: &Context<'_>, plan: &mut Plan) -> Result<()> {
    let selected = plan.changes.iter().enumerate().filter(|(_, change)| change.selected);
    let (indices, proposals): (Vec<usize>, Vec<Proposal>) =
        selected.filter_map(|(index, change)| Some((index, change.proposal(&change.diff)?))).unzip();
    for (position, why) in joint_interruptions(context.reader, &proposals).await? {
        let change = &mut plan.changes[indices[position]];
        change.diff.interruption.get_or_insert(why);
        change.need(Consent::Restart, &context.header.stack, &context.options.consents);
    }
    Ok(())
}
