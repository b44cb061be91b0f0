//! What Pulumi's state keeps for pxctl, in a hidden output of each resource.

use serde::Serialize;

use crate::engine::objects::ObjectState;
use crate::model::{Marks, Stored, Value};
use crate::pulumi::error::{CallError, Result};
use crate::pulumi::wire::Properties;

/// Pulumi shows no property whose name starts like this.
const PROPERTY: &str = "__pxctl";
const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a> {
    format: u32,
    #[serde(flatten)]
    state: &'a ObjectState,
}

/// The state among a resource's outputs, if there is one.
pub fn read(outputs: &Properties) -> Result<Option<ObjectState>> {
    let Some(text) = outputs.get(PROPERTY).and_then(Value::as_str) else { return Ok(None) };
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    match json["format"].as_u64() {
        Some(format) if format > u64::from(FORMAT) => {
            Err(CallError::failed("its state is from a newer pxctl; upgrade the provider"))
        }
        Some(_) => serde_json::from_value(json).map(Some).map_err(|_| damaged()),
        None => Err(damaged()),
    }
}

/// The same for a resource that has to have one.
pub fn require(outputs: &Properties) -> Result<ObjectState> {
    read(outputs)?.ok_or_else(damaged)
}

pub fn damaged() -> CallError {
    CallError::failed(format!(
        "its state lacks a readable `{PROPERTY}`; remove it with `pulumi state delete`, and import it again"
    ))
}

/// Adds the state to a resource's outputs. It is a secret if it holds the digest of one.
pub fn write(state: &ObjectState, outputs: &mut Properties) {
    let has_digests = state.record.attributes.values().any(|kept| matches!(kept.value, Some(Stored::Digest(_))));
    let text = Value::from(serde_json::to_string(&Versioned { format: FORMAT, state }).unwrap_or_default());
    outputs.insert(PROPERTY.to_owned(), text.marked(if has_digests { Marks::SENSITIVE } else { Marks::NONE }));
}
