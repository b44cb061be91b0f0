//! Planning and applying for one call, over a state that lasts no longer than the call.

use std::collections::BTreeMap;

use super::declaration::value_of;
use super::{Declaration, ObjectEngine, ObjectOutcome, ObjectState};
use crate::engine::connection::Connection;
use crate::engine::lock::StackState;
use crate::engine::writer::Writer;
use crate::engine::{Error, Event, Result};
use crate::ephemeral::Leases;
use crate::eval::Variables;
use crate::eval::{Stack, Values};
use crate::model::{Key, Record, Value, random_id};
use crate::plan::{self, Action, Change, Consent, Consents, Context, Id, Options, Plan};
use crate::resource::{Goal, Live, Query};
use crate::state::{Header, Origin, Store};

/// What the markers of all such stacks have as their lineage.
const LINEAGE: &str = "pulumi";

/// The connection, the records and the consents of one call.
pub struct ObjectSession<'a> {
    pub engine: &'a ObjectEngine<'a>,
    pub connection: Connection,
    pub state: StackState,
    pub options: Options,
    store: Store,
}

/// Whether an object's marker has this token.
pub fn has_token(live: &Live, token: &str) -> bool {
    live.marker.as_ref().is_some_and(|marker| marker.token == token)
}

/// What is left of a value once the apply has stopped, with nothing unknown in it.
fn without_unknowns(value: &Value) -> Value {
    match value.as_map() {
        Some(entries) => {
            Value::map(entries.iter().map(|(name, member)| (name, without_unknowns(member)))).marked(value.marks)
        }
        None if value.awaits().is_some() => Value::NULL,
        None => value.clone(),
    }
}

impl<'a> ObjectSession<'a> {
    /// A session without records.
    pub async fn open(engine: &'a ObjectEngine<'a>, stack: &str) -> Result<Self> {
        let connection = engine.cluster.connection(&engine.frontend).await?;
        // The front end encrypts the digests, so their salt need not be random.
        let header = Header {
            stack: stack.to_owned(),
            lineage: LINEAGE.to_owned(),
            salt: stack.to_owned(),
            origin: Origin::default(),
            drained: Default::default(),
        };
        let options = Options { later_round: true, ..Options::default() };
        Ok(Self {
            engine,
            connection,
            state: StackState::new(header, BTreeMap::new()),
            options,
            store: Store::in_memory()?,
        })
    }

    /// A session for an object that the front end's state has.
    pub async fn resume(engine: &'a ObjectEngine<'a>, declaration: &Declaration, state: &ObjectState) -> Result<Self> {
        let mut session = Self::open(engine, &declaration.stack).await?;
        session.admit(declaration, state).await?;
        Ok(session)
    }

    /// Takes in an object's record, with the consents that there are for it.
    pub async fn admit(
        &mut self,
        declaration: &Declaration,
        ObjectState { record, cluster, .. }: &ObjectState,
    ) -> Result<()> {
        let actual = &self.connection.fingerprint;
        if cluster != actual && self.engine.cluster.claimed.as_ref() != Some(actual) {
            return Err(Error::OtherCluster {
                key: record.key.clone(),
                recorded: cluster.clone(),
                actual: actual.clone(),
            });
        }
        self.add(Record { address: declaration.address.clone(), ..record.clone() }).await?;
        // A consent to overwrite is about pending changes here. Only an import takes an object.
        let consents = [Consent::Restart, Consent::Replace, Consent::Overwrite, Consent::AllowDestroy];
        self.accept(declaration, &record.key, &consents);
        Ok(())
    }

    pub async fn add(&mut self, record: Record) -> Result<()> {
        self.store.put([&record]).await?;
        self.state.records.insert(record);
        Ok(())
    }

    /// Lets the plan have those of `consents` that the user has given for the object at `key`.
    pub fn accept(&mut self, declaration: &Declaration, key: &Key, consents: &[Consent]) {
        for consent in consents.iter().filter(|consent| declaration.allows(**consent, key)) {
            self.grant(*consent, declaration);
        }
    }

    /// Lets the plan have a consent that follows from the call itself.
    pub fn grant(&mut self, consent: Consent, declaration: &Declaration) {
        self.options.consents.0.push((consent, Id::of(&declaration.address, None)));
    }

    pub fn context(&self) -> Context<'_> {
        self.state.plan_context(&self.connection.reader, &self.options)
    }

    fn writer(&self) -> Writer<'_> {
        let ObjectEngine { cluster, frontend } = self.engine;
        Writer::new(frontend, &self.connection, &self.store, &self.state, cluster.limits.clone())
    }

    pub async fn plan<'s>(&self, stack: &'s Stack) -> Result<(Plan, Values<'s>)> {
        let mut values = Values::new(stack, Variables::Required);
        let plan = plan::plan(&self.context(), &mut values, &Leases::none()).await?;
        for (_, note) in plan.notes() {
            self.engine.frontend.notice(Event::PlanNote(note));
        }
        Ok((plan, values))
    }

    /// Fails unless all of the plan is carried out.
    pub async fn apply(&self, plan: &Plan, values: &mut Values<'_>) -> Result<()> {
        if let Some(change) = plan.shown().find(|change| change.action == Action::Deferred) {
            return Err(Error::Deferred(change.reasons.clone()));
        }
        let report = self.writer().apply(plan, values, &Leases::none()).await?;
        let mut diagnostics = Vec::new();
        for (address, why) in report.stopped {
            for mut diagnostic in Error::from(why).diagnostics() {
                if plan.changes.len() > 1 {
                    diagnostic.message = format!("{address}: {}", diagnostic.message);
                }
                diagnostics.push(diagnostic);
            }
        }
        diagnostics.extend(report.diagnostics);
        if diagnostics.is_empty() { Ok(()) } else { Err(Error::Failed(diagnostics)) }
    }

    /// Applies a plan for one object. If that exists afterwards, it is reported even though the apply may have failed.
    pub async fn converge(
        &self,
        declaration: &Declaration,
        plan: &Plan,
        mut values: Values<'_>,
        pinned: Option<String>,
    ) -> Result<ObjectOutcome> {
        let failure = self.apply(plan, &mut values).await.err();
        let Some(record) = self.store.snapshot().await?.records.into_values().next() else {
            return Err(failure.unwrap_or_else(|| Error::failed("it was not made")));
        };
        let record = self.finalise_token(declaration, record).await;
        let pinned = pinned.filter(|_| !record.confirmed);
        let state = ObjectState { record, cluster: self.connection.fingerprint.clone(), pinned };
        Ok(ObjectOutcome {
            value: without_unknowns(&value_of(&values, &declaration.address)),
            state: Some(state),
            failure,
        })
    }

    /// Gives an object with the provisional token a random one. If that may not have worked, it keeps the one it has.
    async fn finalise_token(&self, declaration: &Declaration, record: Record) -> Record {
        if record.token != declaration.provisional_token() {
            return record;
        }
        let finalised = Record { token: random_id(), ..record.clone() };
        let is_it = |live: &Live| has_token(live, &record.token) || has_token(live, &finalised.token);
        // The second attempt finds out what became of the first.
        for _ in 0..2 {
            if matches!(self.mark(declaration, &finalised, is_it).await, Ok(true)) {
                return finalised;
            }
        }
        record
    }

    /// Gives an object the marker of `record`, if it is still the one that is meant. Returns whether it was.
    pub async fn mark(
        &self,
        declaration: &Declaration,
        record: &Record,
        is_it: impl Fn(&Live) -> bool,
    ) -> Result<bool> {
        let Declaration { address, kind, stack, .. } = declaration;
        let key = &record.key;
        let reader = self.engine.reader().await?.for_apply();
        let observation = kind.observe(&reader, &Query { key, goal: Goal::Mark, record: Some(record) }).await?;
        let Some(live) = observation.live().filter(|live| is_it(live)) else { return Ok(false) };
        let change = Change::marking(address.clone(), *kind, key, live, stack, &Consents::default());
        self.writer().silent().mark(&change, record.clone()).await?;
        Ok(true)
    }
}
