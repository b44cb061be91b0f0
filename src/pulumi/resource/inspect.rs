//! The calls that change nothing: `Check`, `Read` and `Invoke`.

use super::{Resource, state};
use crate::data;
use crate::engine::Error;
use crate::engine::objects::{Adopted, Refreshed};
use crate::pulumi::error::{CallError, Result};
use crate::pulumi::provider::Call;
use crate::pulumi::rpc::{self, CheckResponse, InvokeResponse, ReadResponse};
use crate::pulumi::wording::reasons;
use crate::pulumi::{names, wire};
use crate::resource::ReferencedValues;

pub async fn check(call: &Call<'_>, request: rpc::CheckRequest) -> Result<CheckResponse> {
    let mut inputs = wire::properties(request.news.as_ref());
    let resource = Resource::new(call.provider, &request.urn, &inputs)?;
    let failures = match call.engine(&request.urn).validate(&resource.declaration).await {
        Ok(()) => Vec::new(),
        Err(error) => resource.error(error).into_failures(&call.provider.secrets)?,
    };
    // This makes a password a secret, whether or not the program says so.
    let schema = resource.declaration.kind.schema();
    let declared = names::inputs(schema, &names::body(schema, &inputs));
    inputs.retain(|name, _| name.starts_with("__"));
    inputs.extend(declared);
    Ok(CheckResponse { inputs: Some(wire::structure(&inputs)), failures })
}

pub async fn read(call: &Call<'_>, request: rpc::ReadRequest) -> Result<ReadResponse> {
    let provider = call.provider;
    let urn = &request.urn;
    let mut olds = wire::properties(request.properties.as_ref());
    let inputs = wire::properties(request.inputs.as_ref());
    let resource = Resource::new(provider, urn, &inputs)?;
    let Some(mut state) = state::read(&olds)? else { return import(call, &resource, &request.id).await };
    let outputs = match call.engine(urn).refresh(&resource.declaration, &mut state).await {
        Ok(Refreshed::Present(value)) => resource.outputs(&value, Some(&state)),
        Ok(Refreshed::Unreadable(why)) => {
            provider.log.warn(urn, &format!("it could not be read: {why}"));
            state::write(&state, &mut olds);
            olds
        }
        Ok(Refreshed::Gone(why)) => {
            provider.log.warn(urn, &reasons([&*why]));
            return Ok(ReadResponse::default());
        }
        // What a program only gets has no inputs.
        Err(Error::Invalid(_)) if inputs.is_empty() => return import(call, &resource, &request.id).await,
        Err(error) => return Err(resource.error(error)),
    };
    provider.earlier_calls().refreshed.insert(request.urn);
    let properties = Some(wire::structure(&outputs));
    Ok(ReadResponse { id: request.id, properties, inputs: request.inputs, ..ReadResponse::default() })
}

async fn import(call: &Call<'_>, resource: &Resource, id: &str) -> Result<ReadResponse> {
    let declaration = &resource.declaration;
    let adopted = call.engine(&declaration.id).import(declaration, id).await.map_err(|error| resource.error(error))?;
    let Some(Adopted { body, value, state }) = adopted else { return Ok(ReadResponse::default()) };
    call.provider.earlier_calls().imported.insert(declaration.id.clone());
    Ok(ReadResponse {
        id: resource.id(&value, &state),
        properties: Some(wire::structure(&resource.outputs(&value, Some(&state)))),
        inputs: Some(wire::structure(&names::inputs(declaration.kind.schema(), &body))),
        ..ReadResponse::default()
    })
}

pub async fn invoke(call: &Call<'_>, request: rpc::InvokeRequest) -> Result<InvokeResponse> {
    let source =
        data::sources().find(|source| !source.reads_states() && names::function_token(source.schema()) == request.tok);
    let source = source.ok_or_else(|| CallError::failed(format!("there is no function `{}`", request.tok)))?;
    let schema = source.schema();
    let body = names::body(schema, &wire::properties(request.args.as_ref()));
    Ok(match call.engine("").read_data(source, &body, ReferencedValues::from(["ipv4"])).await {
        Ok(value) => {
            InvokeResponse { r#return: Some(wire::structure(&names::outputs(schema, &value))), failures: Vec::new() }
        }
        Err(error) => InvokeResponse {
            r#return: None,
            failures: CallError::of(error, schema).into_failures(&call.provider.secrets)?,
        },
    })
}
