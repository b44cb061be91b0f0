//! Holding an apply to the plan that was shown or saved before it.

use super::failure::{Failure, Result};
use super::memory::Shown;
use super::rounds::Order;
use super::session::{Ledger, Session};
use crate::plan::{Consent, Plan};
use crate::state::Snapshot;

const MOST_LISTED: usize = 10;
const WAY_FORWARD: &str = "run `pxctl plan` again and look at it, or name the manifests with -f";

/// A variable or the environment may pick another stack, state or cluster than it did for the plan.
pub fn refuse_other_stack(session: &Session, shown: &Shown, snapshot: &Snapshot) -> Result<()> {
    let name = &session.workspace.name;
    let other = match (&shown.stack, &shown.lineage) {
        (Some(stack), _) if stack != name => format!("stack {stack}, and this is {name}"),
        _ if !shown.cluster.is_empty() && shown.cluster != session.cluster => "another cluster".to_owned(),
        (_, Some(lineage)) if snapshot.header.as_ref().is_none_or(|header| header.lineage != *lineage) => {
            format!("another state than the state {}", session.workspace.state)
        }
        _ => return Ok(()),
    };
    Err(Failure::refusal(format!("nothing was changed: the plan that was shown was for {other}")).hint(WAY_FORWARD))
}

pub async fn refuse_excess(session: &Session<'_>, ledger: &Ledger<'_>, order: &Order, plan: &Plan) -> Result<()> {
    let Some(Shown { reviewed_plan, .. }) = order.shown.as_ref().filter(|_| order.is_limited) else { return Ok(()) };
    let secrets = &session.console.secrets;
    let mut excess = reviewed_plan.exceeded_by(plan, None, secrets);
    // The other consents only allow what a plan shows anyway, but `--restart` adds to it.
    if !excess.is_empty() && plan.shown().any(|change| change.restart) {
        let mut options = order.options.clone();
        options.consents.0.retain(|(consent, _)| *consent != Consent::Restart);
        if let Ok((without_restarts, _)) = session.plan(ledger, &options, order.selection.destroy).await {
            excess = reviewed_plan.exceeded_by(plan, Some(&without_restarts), secrets);
        }
    }
    if excess.is_empty() {
        return Ok(());
    }
    let failure = Failure::refusal("nothing more was changed: this goes beyond the plan that was shown");
    Err(failure.hints(excess.into_iter().take(MOST_LISTED)).hint(WAY_FORWARD))
}
