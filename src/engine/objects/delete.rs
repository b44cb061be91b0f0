//! Deleting an object, for good or to make room for its replacement.

use super::cluster::Replacement;
use super::session::{ObjectSession, has_token};
use super::{Declaration, Mode, ObjectEngine, ObjectState};
use crate::engine::writer::require_consents;
use crate::engine::{Error, Event, Result};
use crate::eval::{Survey, Values};
use crate::model::{KindMemory, Record};
use crate::plan::{self, Action};
use crate::resource::{AnyKind, Goal, Proof, Query};

impl ObjectEngine<'_> {
    /// Says that the object of `former` will be deleted, and `successor` then created. The delete is refused if that
    /// create would be.
    pub fn expect_replacement(&self, former: ObjectState, successor: Declaration) {
        self.cluster.replacements().insert(successor.id.clone(), Replacement { former, successor, inheritance: None });
    }

    /// Deletes the object if it is still the stack's own. The declaration's body is not used.
    pub async fn delete(&self, declaration: &Declaration, state: &ObjectState) -> Result<()> {
        let _staging = self.cluster.staging_turn(declaration, Mode::Apply).await;
        let session = ObjectSession::resume(self, declaration, state).await?;
        let replacement = self.cluster.replacements().get(&declaration.id).cloned();
        // A replacement checks that it can create before it destroys, now with nothing left to be foreseen.
        if let Some(mut replacement) = replacement.filter(|it| it.former.record.token == state.record.token) {
            let stack = replacement.successor.evaluate(&self.frontend.secrets)?.stack;
            let planned = session.plan_existing(&replacement.successor, state, &stack).await;
            planned.map_err(|error| Error::NotReplaceable(Box::new(error)))?;
            replacement.inheritance = session.inheritance(declaration.kind, &state.record).await?;
            self.cluster.replacements().insert(declaration.id.clone(), replacement);
        }
        if let Some(pinned) = &state.pinned {
            session.mark(declaration, &state.record, |live| live.identity() == *pinned).await?;
        }
        let stack = declaration.block(Vec::new()).into_stack(&self.frontend.secrets);
        let plan = plan::plan_destruction(&session.context(), &stack, &Survey::default()).await?;
        require_consents(&plan.changes)?;
        for why in plan.changes.iter().filter(|change| change.action == Action::Forget).flat_map(|it| &it.reasons) {
            self.frontend.notice(Event::Forgotten(why));
        }
        let outcome = session.apply(&plan, &mut Values::for_destruction(&stack)).await;
        self.cluster.forget_guest_index();
        outcome
    }
}

impl ObjectSession<'_> {
    /// What an object that is about to be deleted leaves to the one that replaces it, if anything.
    async fn inheritance(&self, kind: &dyn AnyKind, record: &Record) -> Result<Option<KindMemory>> {
        if kind.capabilities().proof() == Proof::Record {
            return Ok(None);
        }
        let query = Query { key: &record.key, goal: Goal::Mark, record: Some(record) };
        let memory = match kind.observe(&self.connection.reader, &query).await?.live() {
            Some(live) if has_token(live, &record.token) => kind.successor_memory(live, record),
            _ => kind.inherit(&record.memory.kind),
        };
        Ok(Some(memory).filter(|memory| !memory.is_empty()))
    }
}
