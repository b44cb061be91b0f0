//! Getting the user's go-ahead for a plan. While any consent is missing, nothing is changed.

use async_trait::async_trait;

use super::writer::require_consents;
use super::{Error, Proposal, Result};
use crate::eval::Stack;
use crate::plan::{Action, Consents, Plan};

/// The answer to "go ahead?". It is never a consent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Approved,
    Declined,
}

/// Whoever reviews the plans of an apply: a person at a terminal, or a policy that stands in for one.
#[async_trait(?Send)]
pub trait Approver {
    /// Presents the first plan, and each later one that has something to do, before anything is asked or refused.
    fn show(&self, proposal: &Proposal);

    /// Whether there is someone to ask for consents. If not, a plan that lacks one is refused.
    fn can_consent(&self) -> bool {
        false
    }

    /// Asks for the consents that `plan` lacks, and returns those that are given. Each counts only if it is exactly
    /// one that a change requires, with that object's own ID.
    async fn ask_for_consents(&self, _plan: &Plan) -> Result<Consents> {
        Ok(Consents::default())
    }

    /// Asked last in every round, once the plan has all its consents, even if it has nothing to do.
    async fn approve(&self, plan: &Plan) -> Result<Decision>;
}

/// Asks for what `plan` lacks, and grants what is given. No consent resolves a conflict, so with one nobody is asked.
pub(super) async fn collect_consents(approver: &dyn Approver, plan: &mut Plan, stack: &Stack) -> Result<()> {
    if !plan.lacks_consent() || plan.shown().any(|change| change.action == Action::Conflict) {
        return Ok(());
    }
    let Consents(given) = approver.ask_for_consents(plan).await?;
    for need in plan.changes.iter_mut().flat_map(|change| &mut change.needs) {
        need.granted |= given.iter().any(|(consent, id)| *consent == need.consent && *id == need.id);
    }
    require_consents(plan.shown())?;
    Ok(plan.recheck(stack)?)
}

/// Succeeds only if `plan` has all its consents and is approved.
pub(super) async fn require_approval(approver: &dyn Approver, plan: &Plan) -> Result<()> {
    require_consents(plan.shown())?;
    match approver.approve(plan).await? {
        Decision::Approved => Ok(()),
        Decision::Declined => Err(Error::failed("nothing was changed")),
    }
}
