//! `Call`: restarting a component's guests as a rollout.

use std::collections::BTreeMap;

use super::error::{CallError, Result};
use super::provider::Call;
use super::resource::Resource;
use super::rpc::{self, CallResponse};
use super::{names, wire};
use crate::engine::Error;
use crate::engine::objects::{Mode, ObjectState, RestartScope};
use crate::model::{Address, Key, Value};

/// A guest as its component has just registered it.
#[derive(Clone)]
pub struct Member {
    /// Its block in the module.
    pub group: Address,
    pub resource: Resource,
    pub state: ObjectState,
}

/// An error about a group, in the name of the member that it concerns.
fn group_error(members: &[&Member], error: Error) -> CallError {
    let blocked = if let Error::Blocked(changes) = &error { changes.first() } else { None };
    let is_concerned = |member: &&&Member| blocked.is_none_or(|it| it.address == member.resource.declaration.address);
    match members.iter().find(is_concerned) {
        Some(member) => member.resource.error(error),
        None => error.into(),
    }
}

pub async fn call(call: &Call<'_>, request: rpc::CallRequest) -> Result<CallResponse> {
    if request.tok != names::RESTART {
        return Err(CallError::failed(format!("there is no method `{}`", request.tok)));
    }
    let arguments = wire::properties(request.args.as_ref());
    let all = match arguments.get("all").filter(|value| !value.is_null() && !value.is_unknown()) {
        Some(value) => value.as_bool().ok_or_else(|| CallError::input("all", "`all` must be true or false"))?,
        None => false,
    };
    let urn = arguments.get("__self__").and_then(Value::as_str).unwrap_or_default();
    let members = call.provider.earlier_calls().guests.get(urn).cloned();
    let members = members
        .ok_or_else(|| CallError::input("__self__", "only a module that this program has made can be restarted"))?;
    let mut groups: BTreeMap<&Address, Vec<&Member>> = BTreeMap::new();
    members.iter().for_each(|member| groups.entry(&member.group).or_default().push(member));
    let scope = if all { RestartScope::All } else { RestartScope::Pending };
    let mode = if request.dry_run { Mode::Preview } else { Mode::Apply };
    let mut restarted = Vec::new();
    // One group after another, so that a failure halts them all.
    for members in groups.values() {
        let objects: Vec<_> = members.iter().map(|member| (&member.resource.declaration, &member.state)).collect();
        let keys =
            call.engine(urn).restart(&objects, scope, mode).await.map_err(|error| group_error(members, error))?;
        restarted.extend(keys.iter().filter_map(Key::vmid));
    }
    let vmids = Value::list(restarted.iter().map(|vmid| Value::from(i64::from(*vmid))));
    if !restarted.is_empty() {
        call.provider.log.note(urn, &format!("{} {vmids}", if request.dry_run { "may restart" } else { "restarted" }));
    }
    let result =
        wire::Properties::from([("restarted".to_owned(), if request.dry_run { wire::unknown() } else { vmids })]);
    Ok(CallResponse { r#return: Some(wire::structure(&result)), ..CallResponse::default() })
}
