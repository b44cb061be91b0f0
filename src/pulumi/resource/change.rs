//! `Create`, `Update` and `Delete`.
//!
//! Pulumi stores nothing until a create has ended. So a guest is made with a token that follows from its URN, by which
//! the next create knows it after a kill, and gets a random one as the create's last step. A finished guest is thus
//! never taken for a half-made one, neither by its own replacement nor by a copy of the project.

use std::collections::BTreeSet;

use prost_types::Struct;
use tokio::sync::OwnedMutexGuard;

use super::diff::is_replaced;
use super::sitting::{Call, CallSession};
use super::{ProviderState, Resource};
use crate::eval::{Survey, Values};
use crate::kinds;
use crate::model::{Key, Memory, Record, Value, random_id};
use crate::plan::{self, Action, Consent, Plan};
use crate::pulumi::fault::{Fault, Result};
use crate::pulumi::rpc::{self, CreateResponse, ErrorResourceInitFailed, UpdateResponse};
use crate::pulumi::wire::{self, Properties};
use crate::resource::{Desired, Goal, Live, Proof, Query};

fn has_token(live: &Live, token: &str) -> bool {
    live.marker.as_ref().is_some_and(|marker| marker.token == token)
}

/// What is left of a value once the apply has stopped, with nothing unknown in it.
fn known(value: &Value) -> Value {
    match value.as_map() {
        Some(entries) => Value::map(entries.iter().map(|(name, member)| (name, known(member)))).marked(value.marks),
        None if value.awaits().is_some() => Value::NULL,
        None => value.clone(),
    }
}

impl CallSession<'_> {
    /// The record of the guest that a killed create of this resource has left.
    async fn leftover(&self, resource: &Resource, declared: Option<Key>) -> Result<Option<Record>> {
        let (kind, token) = (resource.kind, resource.provisional_token());
        let Some(markers) = kind.capabilities().markers else { return Ok(None) };
        let found = match declared {
            None => markers.find(&self.reader, &resource.stack, &resource.address).await?.found,
            declared => declared,
        };
        let Some(key) = found else { return Ok(None) };
        let seen = kind.observe(&self.reader, &Query { key: &key, goal: Goal::Mark, record: None }).await?;
        let record = Record { token, memory: kinds::half_made(), ..Record::new(key, resource.address.clone()) };
        Ok(seen.live().filter(|live| has_token(live, &record.token)).map(|_| record))
    }

    /// Keeps what a guest that is about to be deleted leaves to the one that replaces it.
    async fn note_inheritance(&self, resource: &Resource, record: &Record) -> Result<()> {
        if resource.kind.capabilities().proof() == Proof::Record {
            return Ok(());
        }
        let query = Query { key: &record.key, goal: Goal::Mark, record: Some(record) };
        let facts = match resource.kind.observe(&self.reader, &query).await?.live() {
            Some(live) if has_token(live, &record.token) => kinds::inheritance(live, record),
            _ => resource.kind.inherit(&record.memory.kind),
        };
        if !facts.is_empty() {
            self.call.provider.memory().inheritances.insert(resource.urn.clone(), (record.key.clone(), facts));
        }
        Ok(())
    }

    /// Gives a guest with the provisional token a random one. If that may not have worked, it keeps the one it has.
    async fn seal(&self, resource: &Resource, record: Record) -> Record {
        if record.token != resource.provisional_token() {
            return record;
        }
        let sealed = Record { token: random_id(), ..record.clone() };
        let is_it = |live: &Live| has_token(live, &record.token) || has_token(live, &sealed.token);
        // The second attempt finds out what became of the first.
        for _ in 0..2 {
            if matches!(self.mark(resource, &sealed, is_it).await, Ok(true)) {
                return sealed;
            }
        }
        record
    }

    /// Applies, and gives the ID and the outputs. An object that exists is reported even if the apply fails.
    async fn carry_out(
        &self,
        resource: &Resource,
        (plan, mut values): (Plan, Values<'_>),
        inputs: Option<Struct>,
        pinned: Option<String>,
    ) -> Result<(String, Struct)> {
        let outcome = self.apply(&plan, &mut values).await;
        let Some(record) = self.stored().await?.into_values().next() else {
            return Err(outcome.err().unwrap_or_else(|| Fault::failed("it was not made")));
        };
        let record = self.seal(resource, record).await;
        let (id, outputs) = resource.outputs(&known(&values.given_value(&resource.address)), Some(&record.key));
        let provider_state = ProviderState {
            pinned: pinned.filter(|_| !record.confirmed),
            ..ProviderState::new(record, &self.connection.cluster)
        };
        let properties = wire::structure(&provider_state.add_to(outputs));
        let Err(fault) = outcome else { return Ok((id, properties)) };
        let (properties, reasons) = (Some(properties), vec![fault.message()]);
        Err(Fault::Unfinished(Box::new(ErrorResourceInitFailed {
            id,
            properties,
            reasons,
            inputs,
            ..Default::default()
        })))
    }
}

async fn turn<'a>(call: &Call<'a>, resource: &Resource, preview: bool) -> Option<tokio::sync::MutexGuard<'a, ()>> {
    if resource.kind.capabilities().stage.is_some() && !preview {
        Some(call.provider.staging.lock().await)
    } else {
        None
    }
}

/// Waits for the other calls that attach one of the volumes which this resource wants to itself.
async fn claim_volumes(call: &Call<'_>, resource: &Resource, desired: &Desired) -> Vec<OwnedMutexGuard<()>> {
    let links = resource.kind.links(desired, &Default::default());
    let volumes: BTreeSet<Key> =
        links.provides.into_iter().filter(|key| *key == Key::new(kinds::names::SOLE_ATTACHMENT, key.id())).collect();
    let mut claims = Vec::new();
    for volume in volumes {
        let turn = call.provider.memory().attaching.entry(volume).or_default().clone();
        claims.push(turn.lock_owned().await);
    }
    claims
}

pub async fn create(call: &Call<'_>, request: rpc::CreateRequest) -> Result<CreateResponse> {
    let resource = Resource::new(&request.urn, &wire::properties(request.properties.as_ref()))?;
    let (stack, desired, declared) = resource.load(call.provider)?;
    let _turn = turn(call, &resource, request.preview).await;
    let _claims = claim_volumes(call, &resource, &desired).await;
    let mut call_session =
        CallSession::open(call, &resource.stack, &resource.urn, resource.kind.capabilities().proof() == Proof::Marker)
            .await?;
    (call_session.options.foreseen, call_session.options.token) = (request.preview, Some(resource.provisional_token()));
    // A new firewall or interface can shut out or weaken as much as a changed one.
    if let Some(key) = declared.as_ref().filter(|_| resource.kind.capabilities().proof() == Proof::Record) {
        call_session.grant(&resource, key, &[Consent::Restart]);
    }
    let replacing = call.provider.memory().replacing.remove(&request.urn);
    let inheritance = call.provider.memory().inheritances.remove(&request.urn);
    // A preview deletes nothing, so the object that this one replaces is still there.
    if let Some((provider_state, _)) = replacing.filter(|_| request.preview) {
        call_session.admit(&resource, &provider_state).await?;
        call_session.allow(Consent::Replace, &resource);
    } else if let Some(record) = call_session.leftover(&resource, declared.clone()).await? {
        call.provider
            .log
            .note(&resource.urn, &format!("{} is what an interrupted run was making, and is finished", record.key));
        call_session.add(record).await?;
    } else if let Some((former, facts)) = inheritance {
        let blank = Record::new(declared.unwrap_or(former), resource.address.clone());
        call_session
            .add(Record {
                token: resource.provisional_token(),
                memory: Memory { kind: facts, ..Memory::default() },
                ..blank
            })
            .await?;
    }
    let (plan, values) = call_session.plan(&stack).await.map_err(|error| resource.fault(error))?;
    plan.changes.iter().find_map(|change| resource.objection(change)).map_or(Ok(()), Err)?;
    let (id, properties) = match request.preview {
        true => (String::new(), wire::structure(&resource.outputs(&values.given_value(&resource.address), None).1)),
        false => call_session.carry_out(&resource, (plan, values), request.properties, None).await?,
    };
    Ok(CreateResponse { id, properties: Some(properties), ..CreateResponse::default() })
}

pub async fn update(call: &Call<'_>, request: rpc::UpdateRequest) -> Result<UpdateResponse> {
    let provider_state = ProviderState::required(&wire::properties(request.olds.as_ref()))?;
    let resource = Resource::new(&request.urn, &wire::properties(request.news.as_ref()))?;
    let resource = resource.ignoring(&request.ignore_changes).pinned_by(&provider_state);
    let (stack, desired, _) = resource.load(call.provider)?;
    let _turn = turn(call, &resource, request.preview).await;
    let _claims = claim_volumes(call, &resource, &desired).await;
    let mut call_session = CallSession::resume(call, &resource, &provider_state).await?;
    call_session.options.foreseen = request.preview;
    let (plan, values) = call_session.plan_own(&resource, &provider_state, &stack).await?;
    let releases = !request.preview && plan.changes.iter().any(|change| !change.diff.releases.is_empty());
    let properties = match request.preview {
        true => {
            wire::structure(&provider_state.add_to(resource.outputs(&values.given_value(&resource.address), None).1))
        }
        false if is_replaced(&plan) => {
            return Err(Fault::failed(
                "it can only be made anew, which is not what was planned; run `pulumi up` again",
            ));
        }
        false => call_session.carry_out(&resource, (plan, values), request.news, provider_state.pinned).await?.1,
    };
    if releases {
        call_session.connection.forget_census();
    }
    Ok(UpdateResponse { properties: Some(properties), ..UpdateResponse::default() })
}

pub async fn delete(call: &Call<'_>, request: rpc::DeleteRequest) -> Result<()> {
    let resource = Resource::new(&request.urn, &Properties::new())?;
    let provider_state = ProviderState::required(&wire::properties(request.properties.as_ref()))?;
    let _turn = turn(call, &resource, false).await;
    let call_session = CallSession::resume(call, &resource, &provider_state).await?;
    let replacing = call.provider.memory().replacing.get(&request.urn).cloned();
    // A replacement checks that it can create before it destroys, now with nothing left to be foreseen.
    if let Some((_, successor)) = replacing.filter(|(former, _)| former.record.token == provider_state.record.token) {
        let (stack, ..) = successor.load(call.provider)?;
        let refusal = |fault: Fault| {
            Fault::failed(format!("it could not be made anew, so it was not deleted: {}", fault.message()))
        };
        call_session.plan_own(&successor, &provider_state, &stack).await.map_err(refusal)?;
        call_session.note_inheritance(&resource, &provider_state.record).await?;
    }
    if let Some(pinned) = &provider_state.pinned {
        call_session.mark(&resource, &provider_state.record, |live| live.identity() == *pinned).await?;
    }
    let stack = crate::eval::Stack::given_instances(&[], resource.setting(), call.provider.secrets.clone());
    let plan = plan::plan_destruction(&call_session.context(), &stack, &Survey::default())
        .await
        .map_err(|it| resource.fault(it))?;
    for change in &plan.changes {
        resource.objection(change).map_or(Ok(()), Err)?;
        let reasons = change.reasons.iter().filter(|_| change.action == Action::Forget);
        reasons.for_each(|why| call.provider.log.warn(&resource.urn, why));
    }
    let outcome = call_session.apply(&plan, &mut Values::for_destruction(&stack)).await;
    call_session.connection.forget_census();
    outcome
}
