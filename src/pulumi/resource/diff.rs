//! `Diff`: a plan for one resource, in Pulumi's terms.

use std::collections::{BTreeSet, HashMap};

use super::sitting::{Call, CallSession};
use super::{ProviderState, Resource};
use crate::eval::{Stack, Values};
use crate::model::Record;
use crate::plan::{Action, Change, Consent, Plan};
use crate::pulumi::fault::{Fault, Result};
use crate::pulumi::rpc::diff_response::DiffChanges;
use crate::pulumi::rpc::property_diff::Kind as DiffKind;
use crate::pulumi::rpc::{self, DiffResponse, PropertyDiff};
use crate::pulumi::wire::Properties;
use crate::pulumi::{names, wire};
use crate::resource::{AttributeDiff, Desired, Impact, KeyChange};

impl CallSession<'_> {
    /// Plans a resource that the state has, and fails unless that may be carried out.
    pub async fn plan_own<'s>(
        &self,
        resource: &Resource,
        provider_state: &ProviderState,
        stack: &'s Stack,
    ) -> Result<(Plan, Values<'s>)> {
        let (mut plan, values) = self.plan(stack).await.map_err(|error| resource.fault(error))?;
        let (key, provider) = (&provider_state.record.key, self.call.provider);
        let is_imported = |change: &Change| provider_state.pinned.is_some() && change.occupant == provider_state.pinned;
        for change in
            plan.changes.iter_mut().filter(|change| matches!(change.action, Action::Adopt | Action::Overwrite))
        {
            let may_activate = change.diff.foreign.is_empty() || resource.is_allowed(provider, Consent::Overwrite, key);
            let granted = is_imported(change) && may_activate;
            change
                .needs
                .iter_mut()
                .filter(|need| need.consent.is_for_collision())
                .for_each(|need| need.granted = granted);
        }
        // A plan does not see a guest without a marker as ours, so it would not guard that one's destruction.
        if provider_state.pinned.is_some() && plan.changes.iter().any(|change| change.key.as_ref() != Some(key)) {
            return Err(Fault::failed(format!(
                "it was imported as {key}; state that `vmid` until an update has marked it"
            )));
        }
        // The users of a renamed object let go of it before its delete, which looks again.
        let mut due = plan.changes.iter().filter(|change| !change.is_removal() || provider_state.record.protect);
        due.find_map(|change| resource.objection(change)).map_or(Ok(()), Err)?;
        if provider_state.record.retain && plan.changes.iter().any(|change| change.action == Action::Replace) {
            return Err(Fault::failed(
                "it cannot be replaced while it has `lifecycle.retain`, since a delete only releases it",
            ));
        }
        plan.recheck(stack).map_err(|error| resource.fault(error))?;
        Ok((plan, values))
    }
}

/// Whether the resource has to be made anew: it is replaced, is gone, or is to have another name.
pub fn is_replaced(plan: &Plan) -> bool {
    plan.changes.iter().any(|change| matches!(change.action, Action::Replace | Action::Create))
}

/// Whether only unknown values call for a replacement. Before it deletes one resource, the engine asks its dependents
/// with such values, and deletes those that would be replaced without ever looking at the real ones.
fn is_in_doubt(change: &Change, desired: &Desired) -> bool {
    let (unknown, known): (Vec<&AttributeDiff>, Vec<_>) = change
        .diff
        .attributes
        .iter()
        .partition(|attribute| attribute.after.as_ref().is_some_and(|value| value.awaits().is_some()));
    let is_certain = change.forced || known.iter().any(|attribute| desired.lifecycle.replaces_on(&attribute.path));
    change.action == Action::Replace && !unknown.is_empty() && !is_certain
}

/// Whether Pulumi's state is behind although the cluster is as declared. Only an update can bring it up to date.
fn is_behind(change: &Change, desired: &Desired, recorded: &Record, (olds, news): (&Properties, &Properties)) -> bool {
    // An attribute that pxctl wrote and that has left the program must be forgotten, or it would be reset some day.
    let forgets = |record: &Record| {
        let has_left = |path: &String| !record.attributes.contains_key(path) && !desired.attributes.contains_key(path);
        recorded.attributes.iter().any(|(path, kept)| kept.written && has_left(path))
    };
    let wanted = [
        ("node", desired.attributes.texts("node").len() == 1),
        ("ipv4", desired.referenced_values.ipv4),
        ("ipv6", desired.referenced_values.ipv6),
    ];
    let is_new = |name: &str| news.get(name).is_some_and(|value| !value.is_unknown() && olds.get(name) != Some(value));
    change.record.as_ref().is_some_and(forgets) || wanted.into_iter().any(|(name, wanted)| wanted && is_new(name))
}

fn detailed(change: &Change, replaces: bool) -> HashMap<String, PropertyDiff> {
    let entry = |attribute: &AttributeDiff| {
        let kind = match (&attribute.before, &attribute.after, replaces) {
            (None, _, false) => DiffKind::Add,
            (_, None, false) => DiffKind::Delete,
            (.., false) => DiffKind::Update,
            (.., true) => DiffKind::UpdateReplace,
        };
        (
            names::property_path(change.kind.schema(), &attribute.path),
            PropertyDiff { kind: kind.into(), input_diff: false },
        )
    };
    // A new slot shows in its attributes.
    let is_shown = |attribute: &&AttributeDiff| {
        !attribute.implied && (attribute.after.is_none() || !change.is_slot(&attribute.path))
    };
    change.diff.attributes.iter().filter(is_shown).map(entry).collect()
}

/// Logs what a diff has no place for.
fn explain(call: &Call, urn: &str, plan: &Plan) {
    let log = &call.provider.log;
    for change in &plan.changes {
        match change.action {
            Action::Adopt | Action::Overwrite => log.note(urn, "it was imported, and gets its marker with this update"),
            _ => change
                .reasons
                .iter()
                .chain(&change.diff.pending_work)
                .filter(|_| !change.is_removal())
                .for_each(|text| log.note(urn, text)),
        }
        change.diff.losses.iter().for_each(|loss| log.warn(urn, &format!("loses {loss}")));
        change.diff.detachments.iter().for_each(|what| log.warn(urn, &format!("drops {what}")));
        for attribute in
            change.diff.attributes.iter().filter(|attribute| attribute.impact == Impact::Restart && !change.restart)
        {
            log.note(
                urn,
                &format!(
                    "{} takes effect at the next restart",
                    names::property_path(change.kind.schema(), &attribute.path)
                ),
            );
        }
    }
}

fn verdict(changes: DiffChanges) -> DiffResponse {
    DiffResponse {
        changes: changes.into(),
        has_detailed_diff: changes != DiffChanges::DiffUnknown,
        ..DiffResponse::default()
    }
}

async fn compare(call: &Call<'_>, request: &rpc::DiffRequest) -> Result<DiffResponse> {
    let (provider, olds) = (call.provider, wire::properties(request.olds.as_ref()));
    let provider_state = ProviderState::required(&olds)?;
    let resource = Resource::new(&request.urn, &wire::properties(request.news.as_ref()))?;
    let resource = resource.ignoring(&request.ignore_changes).pinned_by(&provider_state);
    let ((stack, desired, _), record) = (resource.load(provider)?, &provider_state.record);
    let mut call_session = CallSession::resume(call, &resource, &provider_state).await?;
    call_session.options.foreseen = true;
    let (plan, values) = call_session.plan_own(&resource, &provider_state, &stack).await?;
    let change = plan.changes.first().ok_or_else(ProviderState::damaged)?;
    let (_, news) = resource.outputs(&values.given_value(&resource.address), None);
    let keeps_flags =
        desired.lifecycle.protect.is_none_or(|on| on == record.protect) && desired.lifecycle.retain == record.retain;
    match change.action {
        // Pulumi then goes by the inputs.
        Action::Deferred => {
            change
                .reasons
                .iter()
                .filter(|_| !change.awaits_value)
                .for_each(|why| provider.log.warn(&resource.urn, why));
            return Ok(verdict(DiffChanges::DiffUnknown));
        }
        Action::Keep if !is_behind(change, &desired, record, (&olds, &news)) => {
            return Ok(verdict(DiffChanges::DiffNone));
        }
        // Some engines let an import change nothing, so the marker is left to the next update.
        Action::Adopt if keeps_flags && provider.memory().imported.contains(&resource.urn) => {
            return Ok(verdict(DiffChanges::DiffNone));
        }
        _ => explain(call, &resource.urn, &plan),
    }
    let in_doubt = is_in_doubt(change, &desired);
    if in_doubt {
        provider.log.warn(&resource.urn, "it is replaced if the values that are not known yet turn out to differ");
    }
    let replaces = is_replaced(&plan) && !in_doubt;
    let mut response = DiffResponse { detailed_diff: detailed(change, replaces), ..verdict(DiffChanges::DiffSome) };
    let tops = response.detailed_diff.keys().filter_map(|path| path.split(['.', '[']).next()).map(str::to_owned);
    response.diffs = Vec::from_iter(tops.collect::<BTreeSet<_>>());
    if replaces {
        let is_in_place = change.key.as_ref() == Some(&record.key);
        // Another object's plan lists all that is declared. Pulumi's own comparison of the inputs says more.
        if !is_in_place || change.action == Action::Create || response.diffs.is_empty() {
            let identity = ["vmid", "name"].into_iter().find(|name| change.kind.schema().field(name).is_some());
            response.diffs = vec![identity.unwrap_or("id").to_owned()];
            (response.has_detailed_diff, response.detailed_diff) = (false, HashMap::new());
        }
        response.replaces.clone_from(&response.diffs);
        response.delete_before_replace =
            is_in_place || resource.kind.capabilities().key_change == KeyChange::NeedsConsent;
    }
    if response.delete_before_replace {
        provider.memory().replacing.insert(request.urn.clone(), (provider_state, resource));
    }
    Ok(response)
}

pub async fn diff(call: &Call<'_>, request: rpc::DiffRequest) -> Result<DiffResponse> {
    // A refresh asks for a diff only to show it, and must not fail over what an update would run into.
    let is_refresh = call.provider.memory().refreshed.remove(&request.urn);
    compare(call, &request).await.or_else(|fault| {
        if !is_refresh {
            return Err(fault);
        }
        call.provider.log.warn(&request.urn, &fault.message());
        Ok(verdict(DiffChanges::DiffSome))
    })
}
