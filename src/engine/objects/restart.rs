//! Restarting a group of guests as a rollout.

use super::session::ObjectSession;
use super::{Declaration, Mode, ObjectEngine, ObjectState};
use crate::engine::writer::require_consents;
use crate::engine::{Error, Result};
use crate::model::Key;
use crate::plan::{Action, Change, Consent};

/// Which members of a group are restarted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RestartScope {
    /// Those with changes that take effect at the next start.
    Pending,
    All,
}

/// Whether a change does more than restart its object.
fn does_more(change: &Change) -> bool {
    match change.action {
        Action::Deferred => false,
        Action::Update => !change.diff.attributes.is_empty(),
        _ => true,
    }
}

impl ObjectEngine<'_> {
    /// Restarts the members of one group, and returns the keys of those that were restarted, or would be. The call is
    /// itself the consent to that.
    pub async fn restart(
        &self,
        members: &[(&Declaration, &ObjectState)],
        scope: RestartScope,
        mode: Mode,
    ) -> Result<Vec<Key>> {
        let Some((first, _)) = members.first() else { return Ok(Vec::new()) };
        let mut session = ObjectSession::open(self, &first.stack).await?;
        for (declaration, state) in members {
            let mut state = (*state).clone();
            if let Some(restarts) = declaration.kind.capabilities().restarts.filter(|_| scope == RestartScope::All) {
                restarts.request(&mut state.record.memory.kind);
            }
            session.admit(declaration, &state).await?;
        }
        // Nothing that is done here could be recorded, so nothing is done but restarting.
        session.options.consents.0.retain(|(consent, _)| *consent == Consent::Overwrite);
        for (declaration, _) in members {
            session.grant(Consent::Restart, declaration);
        }
        let instances = members.iter().map(|(declaration, _)| (&declaration.address, &declaration.body)).collect();
        let stack = first.block(instances).into_stack(&self.frontend.secrets);
        let (plan, mut values) = session.plan(&stack).await?;
        if mode == Mode::Apply {
            require_consents(plan.shown())?;
            if let Some(change) = plan.shown().find(|change| does_more(change)) {
                return Err(Error::Outdated(format!("{} changed since it was updated", change.address)));
            }
            session.apply(&plan, &mut values).await?;
        }
        Ok(plan.shown().filter_map(|change| change.key.clone()).collect())
    }
}
