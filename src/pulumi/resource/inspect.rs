//! The calls that change nothing: `Check`, `Read` and `Invoke`.

use std::path::Path;

use super::sitting::{Call, CallSession};
use super::{ProviderState, Resource};
use crate::eval::Stack;
use crate::model::{Address, InstanceKey, Record, Value};
use crate::plan::given::{self, Presence, Setting};
use crate::plan::{Consent, Ownership, ownership};
use crate::pulumi::fault::{self, Fault, Result};
use crate::pulumi::rpc::{self, CheckResponse, InvokeResponse, ReadResponse};
use crate::pulumi::{names, wire};
use crate::resource::export::Block;
use crate::resource::{Goal, Observation, Proof, Query, ReferencedValues};

pub async fn check(call: &Call<'_>, request: rpc::CheckRequest) -> Result<CheckResponse> {
    let (provider, mut inputs) = (call.provider, wire::properties(request.news.as_ref()));
    let resource = Resource::new(&request.urn, &inputs)?;
    let failures = match resource.load(provider) {
        Ok((.., key)) => {
            provider.shared_limits.reserve(&key).await;
            Vec::new()
        }
        Err(fault) => fault.into_failures(&provider.secrets)?,
    };
    // This makes a password a secret, whether or not the program says so.
    let declared = names::inputs(resource.kind.schema(), &names::body(resource.kind.schema(), &inputs));
    inputs.retain(|name, _| name.starts_with("__"));
    inputs.extend(declared);
    Ok(CheckResponse { inputs: Some(wire::structure(&inputs)), failures })
}

pub async fn read(call: &Call<'_>, request: rpc::ReadRequest) -> Result<ReadResponse> {
    let (provider, olds) = (call.provider, wire::properties(request.properties.as_ref()));
    let resource = Resource::new(&request.urn, &wire::properties(request.inputs.as_ref()))?;
    let Some(mut provider_state) = ProviderState::of(&olds)? else { return import(call, resource, &request.id).await };
    let desired = match resource.load(provider) {
        Ok((_, desired, _)) => desired,
        // What a program only gets has no inputs.
        Err(_) if request.inputs.as_ref().is_none_or(|it| it.fields.is_empty()) => {
            return import(call, resource, &request.id).await;
        }
        Err(fault) => return Err(fault),
    };
    let call_session = CallSession::resume(call, &resource, &provider_state).await?;
    let (context, pinned) = (call_session.context(), provider_state.pinned.as_deref());
    let outputs = match given::presence(&context, resource.kind, &desired, &provider_state.record, pinned).await? {
        Presence::Gone(why) => {
            provider.log.warn(&resource.urn, &why);
            return Ok(ReadResponse::default());
        }
        Presence::Unreadable(why) => {
            provider.log.warn(&resource.urn, &format!("it could not be read: {why}"));
            olds
        }
        Presence::Here(value) => resource.outputs(&value, None).1,
    };
    provider.memory().refreshed.insert(request.urn);
    provider_state.cluster.clone_from(&call_session.connection.cluster);
    let properties = Some(wire::structure(&provider_state.add_to(outputs)));
    Ok(ReadResponse { id: request.id, properties, inputs: request.inputs, ..ReadResponse::default() })
}

/// A read may be part of a preview, so it writes no marker. It pins the guest's identity instead.
async fn import(call: &Call<'_>, mut resource: Resource, id: &str) -> Result<ReadResponse> {
    let (provider, kind) = (call.provider, resource.kind);
    let key = kind.key(id).ok_or_else(|| Fault::failed(format!("`{id}` is not the ID of any {}", kind.name())))?;
    let call_session = CallSession::open(call, &resource.stack, &resource.urn, false).await?;
    let live = match kind.observe(&call_session.reader, &Query { key: &key, goal: Goal::Mark, record: None }).await? {
        Observation::Present(live) => live,
        Observation::Absent(_) => return Ok(ReadResponse::default()),
        Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => return Err(Fault::failed(reason)),
    };
    let ownership = ownership(kind, &live, None);
    if matches!(ownership, Ownership::Marked(_)) && !resource.is_allowed(provider, Consent::TakeOver, &key) {
        let whose = ownership.describe(&resource.stack);
        return Err(Fault::failed(format!(
            "{key} is {}, {whose}\nrelease it there, or pass --take-over {}",
            live.title,
            key.id()
        )));
    }
    let block = Block::of(kind, &key, &live, &resource.address, &call_session.reader.cluster());
    let attributes = block.map_err(|why| Fault::failed(format!("{key}: {why}")))?.attributes;
    resource.body = attributes.to_value(kind.schema(), &|_| Value::NULL);
    let (_, desired, _) = resource.load(provider)?;
    let protect = live.marker.as_ref().is_some_and(|marker| marker.protect);
    let blank = Record { protect, ..Record::new(key.clone(), resource.address.clone()) };
    let observation =
        kind.observe(&call_session.reader, &Query { key: &key, goal: Goal::Match(&desired), record: None }).await?;
    let (record, value) =
        given::take_stock(&call_session.context(), kind, &desired, observation.live().unwrap_or(&live), &blank);
    let mut provider_state = ProviderState::new(
        Record { confirmed: kind.capabilities().proof() == Proof::Record, ..record },
        &call_session.connection.cluster,
    );
    provider_state.pinned = (kind.capabilities().proof() == Proof::Marker).then(|| live.identity());
    provider.memory().imported.insert(resource.urn.clone());
    let (id, outputs) = resource.outputs(&value, Some(&key));
    let inputs = Some(wire::structure(&names::inputs(kind.schema(), &resource.body)));
    Ok(ReadResponse {
        id,
        properties: Some(wire::structure(&provider_state.add_to(outputs))),
        inputs,
        ..ReadResponse::default()
    })
}

pub async fn invoke(call: &Call<'_>, request: rpc::InvokeRequest) -> Result<InvokeResponse> {
    let schema = crate::data::sources()
        .map(|source| source.schema())
        .find(|schema| names::function_token(schema) == request.tok);
    let schema = schema.ok_or_else(|| Fault::failed(format!("there is no function `{}`", request.tok)))?;
    let address =
        Address { module: Vec::new(), kind: schema.name().to_owned(), label: "it".to_owned(), key: InstanceKey::None };
    let (body, secrets) = (names::body(schema, &wire::properties(request.args.as_ref())), &call.provider.secrets);
    let setting = Setting {
        folder: Path::new(""),
        referenced_values: ReferencedValues { ipv4: true, ipv6: false },
        is_data: true,
    };
    let stack = Stack::given_instances(&[(&address, &body)], setting, secrets.clone());
    let fault = |error| fault::of_plan(error, |path| names::property_path(schema, path));
    let found = async {
        stack.survey(false).map_err(fault)?;
        let (_, values) = CallSession::open(call, "", "", false).await?.plan(&stack).await.map_err(fault)?;
        Ok::<_, Fault>(names::outputs(schema, &values.given_value(&address)))
    };
    Ok(match found.await {
        Ok(outputs) => InvokeResponse { r#return: Some(wire::structure(&outputs)), failures: Vec::new() },
        Err(fault) => InvokeResponse { r#return: None, failures: fault.into_failures(secrets)? },
    })
}
