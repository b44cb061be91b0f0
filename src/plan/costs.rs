//! What a plan loses and interrupts, beyond what each kind's own comparison shows.

use super::{Action, Change, Consent, Context, Plan, references};
use crate::kinds;
use crate::pve::Result;
use crate::resource::{AnyKind, DataLoss, Diff, Proposal, Reader, ResourceContext};

/// Adds to `diff` what making, changing or deleting an object would cost. A plan and an apply both ask this.
pub async fn add_costs(
    kind: &dyn AnyKind,
    reader: &Reader,
    resource: &ResourceContext<'_>,
    diff: &mut Diff,
) -> Result<()> {
    if resource.goal.destroys() && resource.live().is_none() {
        return Ok(());
    }
    if let Some((record, live)) = resource.record.zip(resource.live()).filter(|_| resource.goal.destroys()) {
        diff.losses.extend(kind.foreign_content(resource, record, live).into_iter().map(DataLoss::from));
    }
    kind.consequences(reader, resource, diff).await?;
    references::add_referrer_costs(kind, reader, resource, diff).await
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
pub(super) async fn add_joint_interruptions(context: &Context<'_>, plan: &mut Plan) -> Result<()> {
    let selected = plan.changes.iter().enumerate().filter(|(_, change)| change.selected);
    let (indices, proposals): (Vec<usize>, Vec<Proposal>) =
        selected.filter_map(|(index, change)| Some((index, change.proposal(&change.diff)?))).unzip();
    for (position, why) in joint_interruptions(context.reader, &proposals).await? {
        let change = &mut plan.changes[indices[position]];
        change.diff.interruption.get_or_insert(why);
        context.require(change, Consent::Restart);
    }
    Ok(())
}
