//! `Diff`: a plan for one resource, in Pulumi's terms.

use std::collections::{BTreeSet, HashMap};

use super::{Resource, state};
use crate::engine::objects::{Comparison, is_replaced};
use crate::model::Record;
use crate::plan::{Action, Change, Plan, Reason};
use crate::pulumi::error::Result;
use crate::pulumi::provider::Call;
use crate::pulumi::rpc::diff_response::DiffChanges;
use crate::pulumi::rpc::property_diff::Kind as DiffKind;
use crate::pulumi::rpc::{self, DiffResponse, PropertyDiff};
use crate::pulumi::wire::Properties;
use crate::pulumi::wording::{Pulumi, reasons};
use crate::pulumi::{names, wire};
use crate::render::explanation;
use crate::resource::{AttributeDiff, Desired, Impact, KeyChange};

/// Whether only unknown values call for a replacement. Before it deletes one resource, Pulumi asks its dependents
/// with such values, and deletes those that would be replaced without ever looking at the real ones.
fn is_in_doubt(change: &Change, desired: &Desired) -> bool {
    let (unknown, known): (Vec<&AttributeDiff>, Vec<_>) = change
        .diff
        .attributes
        .iter()
        .partition(|attribute| attribute.after.as_ref().is_some_and(|value| value.awaits().is_some()));
    let has_new_source = change.reasons.iter().any(|reason| matches!(reason, Reason::SourceRebuilt(_)));
    let is_certain =
        change.forced || has_new_source || known.iter().any(|attribute| desired.lifecycle.replaces_on(&attribute.path));
    change.action == Action::Replace && !unknown.is_empty() && !is_certain
}

/// Whether Pulumi's state is behind although the cluster is as declared. Only an update can bring it up to date.
fn is_behind(change: &Change, desired: &Desired, recorded: &Record, olds: &Properties, news: &Properties) -> bool {
    // An attribute that pxctl wrote and that has left the program must be forgotten, or it would be reset some day.
    let forgets = |record: &Record| {
        let has_left = |path: &String| !record.attributes.contains_key(path) && !desired.attributes.contains_key(path);
        recorded.attributes.iter().any(|(path, kept)| kept.written && has_left(path))
    };
    let wanted = [
        ("node", desired.attributes.texts("node").len() == 1),
        ("ipv4", desired.referenced_values.contains("ipv4")),
        ("ipv6", desired.referenced_values.contains("ipv6")),
    ];
    let is_new = |name: &str| news.get(name).is_some_and(|value| !value.is_unknown() && olds.get(name) != Some(value));
    change.record.as_ref().is_some_and(forgets) || wanted.into_iter().any(|(name, wanted)| wanted && is_new(name))
}

/// What happens to each property of an object that is changed in place.
fn detailed(change: &Change) -> HashMap<String, PropertyDiff> {
    let entry = |attribute: &AttributeDiff| {
        let kind = match (&attribute.before, &attribute.after) {
            (None, _) => DiffKind::Add,
            (_, None) => DiffKind::Delete,
            _ => DiffKind::Update,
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
            _ if change.is_removal() => {}
            _ => explanation(change, &Pulumi)
                .iter()
                .chain(&change.diff.pending_work)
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
    let provider = call.provider;
    let urn = &request.urn;
    let olds = wire::properties(request.olds.as_ref());
    let state = state::require(&olds)?;
    let record = &state.record;
    let resource = Resource::new(provider, urn, &wire::properties(request.news.as_ref()))?;
    let resource = resource.ignoring(&request.ignore_changes).pinned_by(&state);
    let engine = call.engine(urn);
    let comparison = engine.compare(&resource.declaration, &state).await;
    let Comparison { plan, desired, value } = comparison.map_err(|error| resource.error(error))?;
    let change = plan.changes.first().ok_or_else(state::damaged)?;
    let news = resource.outputs(&value, None);
    let keeps_flags =
        desired.lifecycle.protect.is_none_or(|on| on == record.protect) && desired.lifecycle.retain == record.retain;
    match change.action {
        // Pulumi then goes by the inputs.
        Action::Deferred => {
            if !change.awaits_value {
                provider.log.warn(urn, &reasons(&change.reasons));
            }
            return Ok(verdict(DiffChanges::DiffUnknown));
        }
        Action::Keep if !is_behind(change, &desired, record, &olds, &news) => {
            return Ok(verdict(DiffChanges::DiffNone));
        }
        // Some versions of Pulumi let an import change nothing, so the marker is left to the next update.
        Action::Adopt if keeps_flags && provider.earlier_calls().imported.contains(urn) => {
            return Ok(verdict(DiffChanges::DiffNone));
        }
        _ => explain(call, urn, &plan),
    }
    let in_doubt = is_in_doubt(change, &desired);
    if in_doubt {
        provider.log.warn(urn, "it is replaced if the values that are not known yet turn out to differ");
    }
    let replaces = is_replaced(&plan) && !in_doubt;
    let mut response = DiffResponse { detailed_diff: detailed(change), ..verdict(DiffChanges::DiffSome) };
    let tops = response.detailed_diff.keys().filter_map(|path| path.split(['.', '[']).next()).map(str::to_owned);
    response.diffs = Vec::from_iter(tops.collect::<BTreeSet<_>>());
    if replaces {
        for property in response.detailed_diff.values_mut() {
            property.kind = DiffKind::UpdateReplace.into();
        }
        let is_in_place = change.key.as_ref() == Some(&record.key);
        // Another object's plan lists all that is declared. Pulumi's own comparison of the inputs says more.
        if !is_in_place || change.action == Action::Create || response.diffs.is_empty() {
            let identity = ["vmid", "name"].into_iter().find(|name| change.kind.schema().field(name).is_some());
            response.diffs = vec![identity.unwrap_or("id").to_owned()];
            response.has_detailed_diff = false;
            response.detailed_diff.clear();
        }
        response.replaces.clone_from(&response.diffs);
        response.delete_before_replace =
            is_in_place || change.kind.capabilities().key_change == KeyChange::NeedsConsent;
    }
    if response.delete_before_replace {
        engine.expect_replacement(state, resource.declaration);
    }
    Ok(response)
}

pub async fn diff(call: &Call<'_>, request: rpc::DiffRequest) -> Result<DiffResponse> {
    // A refresh asks for a diff only to show it, and must not fail over what an update would run into.
    let is_refresh = call.provider.earlier_calls().refreshed.remove(&request.urn);
    compare(call, &request).await.or_else(|error| {
        if !is_refresh {
            return Err(error);
        }
        call.provider.log.warn(&request.urn, &error.message());
        Ok(verdict(DiffChanges::DiffSome))
    })
}
