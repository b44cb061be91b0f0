//! The calls that change nothing: `Check`, `Read` and `Invoke`.

use std::path::Path;

use super::sitting::{Call, Sitting};
use super::{Keepsake, Resource};
use crate::kinds::export::Block;
use crate::kinds::{self, Goal, Query, Seen, Wants};
use crate::model::{Address, InstanceKey, Record, Value};
use crate::plan::given::{self, Presence, Setting};
use crate::plan::{Consent, Stack, Standing, standing};
use crate::pulumi::fault::{self, Fault, Result};
use crate::pulumi::rpc::{self, CheckResponse, InvokeResponse, ReadResponse};
use crate::pulumi::{names, wire};

pub async fn check(call: &Call<'_>, request: rpc::CheckRequest) -> Result<CheckResponse> {
    let (provider, mut inputs) = (call.provider, wire::properties(request.news.as_ref()));
    let resource = Resource::new(&request.urn, &inputs)?;
    let failures = match resource.load(provider) {
        Ok((.., key)) => {
            provider.commons.reserve(&key).await;
            Vec::new()
        }
        Err(fault) => fault.into_failures(&provider.secrets)?,
    };
    // This makes a password a secret, whether or not the program says so.
    let stated = names::inputs(resource.kind.schema(), &names::body(resource.kind.schema(), &inputs));
    inputs.retain(|name, _| name.starts_with("__"));
    inputs.extend(stated);
    Ok(CheckResponse { inputs: Some(wire::structure(&inputs)), failures })
}

pub async fn read(call: &Call<'_>, request: rpc::ReadRequest) -> Result<ReadResponse> {
    let (provider, olds) = (call.provider, wire::properties(request.properties.as_ref()));
    let resource = Resource::new(&request.urn, &wire::properties(request.inputs.as_ref()))?;
    let Some(mut keepsake) = Keepsake::of(&olds)? else { return import(call, resource, &request.id).await };
    let desired = match resource.load(provider) {
        Ok((_, desired, _)) => desired,
        // What a program only gets has no inputs.
        Err(_) if request.inputs.as_ref().is_none_or(|it| it.fields.is_empty()) => {
            return import(call, resource, &request.id).await;
        }
        Err(fault) => return Err(fault),
    };
    let sitting = Sitting::resume(call, &resource, &keepsake).await?;
    let (context, pinned) = (sitting.context(), keepsake.pinned.as_deref());
    let outputs = match given::presence(&context, resource.kind, &desired, &keepsake.record, pinned).await? {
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
    keepsake.cluster.clone_from(&sitting.connection.cluster);
    let properties = Some(wire::structure(&keepsake.add_to(outputs)));
    Ok(ReadResponse { id: request.id, properties, inputs: request.inputs, ..ReadResponse::default() })
}

/// A read may be part of a preview, so it writes no marker. It pins the guest's identity instead.
async fn import(call: &Call<'_>, mut resource: Resource, id: &str) -> Result<ReadResponse> {
    let (provider, kind) = (call.provider, resource.kind);
    let key = kind.key(id).ok_or_else(|| Fault::failed(format!("`{id}` is not the ID of any {}", kind.name())))?;
    let sitting = Sitting::open(call, &resource.stack, &resource.urn, false).await?;
    let live = match kind.observe(&sitting.reader, &Query { key: &key, goal: Goal::Mark, record: None }).await? {
        Seen::Present(live) => live,
        Seen::Absent(_) => return Ok(ReadResponse::default()),
        Seen::Blocked(reason) | Seen::Unavailable { reason, .. } => return Err(Fault::failed(reason)),
    };
    let standing = standing(kind, &live, None);
    if matches!(standing, Standing::Marked(_)) && !resource.is_allowed(provider, Consent::TakeOver, &key) {
        let whose = standing.describe(&resource.stack);
        return Err(Fault::failed(format!(
            "{key} is {}, {whose}\nrelease it there, or pass --take-over {}",
            live.title,
            key.id()
        )));
    }
    let block = Block::of(kind, &key, &live, &resource.address, &sitting.reader.cluster());
    let leaves = block.map_err(|why| Fault::failed(format!("{key}: {why}")))?.leaves;
    resource.body = leaves.to_value(kind.schema(), &|_| Value::NULL);
    let (_, desired, _) = resource.load(provider)?;
    let protect = live.marker.as_ref().is_some_and(|marker| marker.protect);
    let blank = Record { protect, ..Record::new(key.clone(), resource.address.clone()) };
    let seen = kind.observe(&sitting.reader, &Query { key: &key, goal: Goal::Match(&desired), record: None }).await?;
    let (record, value) = given::take_stock(&sitting.context(), kind, &desired, seen.live().unwrap_or(&live), &blank);
    let mut keepsake = Keepsake::new(Record { confirmed: !kind.is_marked(), ..record }, &sitting.connection.cluster);
    keepsake.pinned = kind.is_marked().then(|| live.identity());
    provider.memory().imported.insert(resource.urn.clone());
    let (id, outputs) = resource.outputs(&value, Some(&key));
    let inputs = Some(wire::structure(&names::inputs(kind.schema(), &resource.body)));
    Ok(ReadResponse {
        id,
        properties: Some(wire::structure(&keepsake.add_to(outputs))),
        inputs,
        ..ReadResponse::default()
    })
}

pub async fn invoke(call: &Call<'_>, request: rpc::InvokeRequest) -> Result<InvokeResponse> {
    let schema =
        kinds::sources().map(|source| source.schema()).find(|schema| names::function_token(schema) == request.tok);
    let schema = schema.ok_or_else(|| Fault::failed(format!("there is no function `{}`", request.tok)))?;
    let address =
        Address { module: Vec::new(), kind: schema.name().to_owned(), label: "it".to_owned(), key: InstanceKey::None };
    let (body, secrets) = (names::body(schema, &wire::properties(request.args.as_ref())), &call.provider.secrets);
    let setting = Setting { folder: Path::new(""), wants: Wants { ipv4: true, ipv6: false }, is_data: true };
    let stack = Stack::given_instances(&[(&address, &body)], setting, secrets.clone());
    let fault = |error| fault::of_plan(error, |path| names::property_path(schema, path));
    let found = async {
        stack.survey(false).map_err(fault)?;
        let (_, values) = Sitting::open(call, "", "", false).await?.plan(&stack).await.map_err(fault)?;
        Ok::<_, Fault>(names::outputs(schema, &values.given_value(&address)))
    };
    Ok(match found.await {
        Ok(outputs) => InvokeResponse { r#return: Some(wire::structure(&outputs)), failures: Vec::new() },
        Err(fault) => InvokeResponse { r#return: None, failures: fault.into_failures(secrets)? },
    })
}
