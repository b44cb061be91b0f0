//! `Call`: restarting a component's guests as a rollout.

use std::collections::BTreeMap;

use super::fault::{Fault, Result};
use super::resource::sitting::{Call, CallSession};
use super::resource::{ProviderState, Resource};
use super::rpc::{self, CallResponse};
use super::{names, wire};
use crate::eval::Stack;
use crate::kinds::want_restart;
use crate::model::{Address, Value};
use crate::plan::{Action, Consent};

/// A guest as its component has just registered it.
#[derive(Clone)]
pub struct Member {
    /// Its block in the module.
    pub group: Address,
    pub resource: Resource,
    pub provider_state: ProviderState,
}

/// Gives the VMIDs that were restarted, or would be.
async fn roll(call: &Call<'_>, urn: &str, members: &[&Member], all: bool, preview: bool) -> Result<Vec<u32>> {
    let Some(Member { resource: first, .. }) = members.first() else { return Ok(Vec::new()) };
    let mut call_session = CallSession::open(call, &first.stack, urn, false).await?;
    for Member { resource, provider_state, .. } in members {
        let mut provider_state = provider_state.clone();
        if all {
            want_restart(&mut provider_state.record);
        }
        call_session.admit(resource, &provider_state).await?;
    }
    // Nothing that is done here could be recorded, so nothing is done but restarting.
    call_session.options.consents.0.retain(|(consent, _)| *consent == Consent::Overwrite);
    members.iter().for_each(|member| call_session.allow(Consent::Restart, &member.resource));
    let instances: Vec<_> = members.iter().map(|member| (&member.resource.address, &member.resource.body)).collect();
    let stack = Stack::given_instances(&instances, first.setting(), call.provider.secrets.clone());
    let (plan, mut values) = call_session.plan(&stack).await.map_err(|error| first.fault(error))?;
    if !preview {
        for change in plan.shown() {
            let member = members.iter().find(|member| member.resource.address == change.address);
            member.and_then(|member| member.resource.objection(change)).map_or(Ok(()), Err)?;
            if change.action != Action::Deferred
                && (change.action != Action::Update || !change.diff.attributes.is_empty())
            {
                return Err(Fault::failed(format!(
                    "{} changed since it was updated; run `pulumi up` again",
                    change.address
                )));
            }
        }
        call_session.apply(&plan, &mut values).await?;
    }
    Ok(plan.shown().filter_map(|change| change.key.as_ref()?.vmid()).collect())
}

pub async fn call(call: &Call<'_>, request: rpc::CallRequest) -> Result<CallResponse> {
    if request.tok != names::RESTART {
        return Err(Fault::failed(format!("there is no method `{}`", request.tok)));
    }
    let arguments = wire::properties(request.args.as_ref());
    let all = match arguments.get("all").filter(|value| !value.is_null() && !value.is_unknown()) {
        Some(value) => value.as_bool().ok_or_else(|| Fault::input("all", "`all` must be true or false"))?,
        None => false,
    };
    let urn = arguments.get("__self__").and_then(Value::as_str).unwrap_or_default();
    let members = call.provider.memory().guests.get(urn).cloned();
    let members =
        members.ok_or_else(|| Fault::input("__self__", "only a module that this program has made can be restarted"))?;
    let mut groups: BTreeMap<&Address, Vec<&Member>> = BTreeMap::new();
    members.iter().for_each(|member| groups.entry(&member.group).or_default().push(member));
    let mut restarted = Vec::new();
    // One group after another, so that a failure halts them all.
    for members in groups.values() {
        restarted.extend(roll(call, urn, members, all, request.dry_run).await?);
    }
    let vmids = Value::list(restarted.iter().map(|vmid| Value::from(i64::from(*vmid))));
    if !restarted.is_empty() {
        call.provider.log.note(urn, &format!("{} {vmids}", if request.dry_run { "may restart" } else { "restarted" }));
    }
    let result =
        wire::Properties::from([("restarted".to_owned(), if request.dry_run { wire::unknown() } else { vmids })]);
    Ok(CallResponse { r#return: Some(wire::structure(&result)), ..CallResponse::default() })
}
