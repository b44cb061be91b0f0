//! The calls that change nothing: `Check`, `Diff`, `Read` and `Invoke`.

use std::collections::HashMap;
use std::path::Path;

use super::sitting::{Call, Sitting};
use super::{Keepsake, Resource};
use crate::kinds::export::prune;
use crate::kinds::{self, Goal, Impact, LeafChange, Query, Seen, Wants};
use crate::model::{Address, InstanceKey, Record, Value};
use crate::plan::given::{self, Presence, Setting};
use crate::plan::{Action, Change, Consent, Plan, Stack, Standing, standing};
use crate::pulumi::fault::{self, Fault, Result};
use crate::pulumi::rpc::diff_response::DiffChanges;
use crate::pulumi::rpc::property_diff::Kind as DiffKind;
use crate::pulumi::rpc::{self, CheckResponse, DiffResponse, InvokeResponse, PropertyDiff, ReadResponse};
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

impl Sitting<'_> {
    /// Plans a resource that the state has, and fails unless that may be carried out.
    pub async fn plan_own<'s>(
        &self,
        resource: &Resource,
        keepsake: &Keepsake,
        stack: &'s Stack,
    ) -> Result<(Plan, crate::plan::Values<'s>)> {
        let (mut plan, values) = self.plan(stack).await.map_err(|error| resource.fault(error))?;
        let may = |consent| resource.is_allowed(self.call.provider, consent, &keepsake.record.key);
        let is_imported = |change: &Change| keepsake.pinned.is_some() && change.occupant == keepsake.pinned;
        for change in
            plan.changes.iter_mut().filter(|change| matches!(change.action, Action::Adopt | Action::Overwrite))
        {
            let granted = is_imported(change) && (change.diff.foreign.is_empty() || may(Consent::Overwrite));
            change
                .needs
                .iter_mut()
                .filter(|need| need.consent.is_for_collision())
                .for_each(|need| need.granted = granted);
        }
        plan.changes.iter().find_map(|change| resource.objection(change)).map_or(Ok(()), Err)?;
        plan.recheck(stack).map_err(|error| resource.fault(error))?;
        Ok((plan, values))
    }
}

/// Whether the resource has to be made anew: it is replaced, is gone, or is to have another name.
pub fn is_replaced(plan: &Plan) -> bool {
    plan.changes.iter().any(|change| matches!(change.action, Action::Replace | Action::Create))
}

pub async fn diff(call: &Call<'_>, request: rpc::DiffRequest) -> Result<DiffResponse> {
    let (provider, olds) = (call.provider, wire::properties(request.olds.as_ref()));
    let resource =
        Resource::new(&request.urn, &wire::properties(request.news.as_ref()))?.ignoring(&request.ignore_changes);
    let keepsake = Keepsake::of(&olds)?.ok_or_else(Keepsake::damaged)?;
    provider.memory().compared.insert(request.urn.clone(), olds);
    let (stack, desired, _) = resource.load(provider)?;
    let mut sitting = Sitting::resume(call, &resource, &keepsake).await?;
    sitting.options.foreseen = true;
    let (plan, _) = sitting.plan_own(&resource, &keepsake, &stack).await?;
    let change = plan.changes.first().ok_or_else(Keepsake::damaged)?;
    let say = |text: &String| provider.log.note(&resource.urn, text);
    let mut response =
        DiffResponse { changes: DiffChanges::DiffSome.into(), has_detailed_diff: true, ..DiffResponse::default() };
    // A leaf that pxctl wrote and that has left the program must be forgotten, or it would be reset some day.
    let forgets = |record: &Record| {
        let has_left = |path: &String| !record.leaves.contains_key(path) && !desired.leaves.contains_key(path);
        keepsake.record.leaves.iter().any(|(path, kept)| kept.written && has_left(path))
    };
    match change.action {
        // Pulumi then goes by the inputs.
        Action::Deferred => {
            change
                .reasons
                .iter()
                .filter(|_| !change.awaits_value)
                .for_each(|why| provider.log.warn(&resource.urn, why));
            return Ok(DiffResponse::default());
        }
        Action::Keep if !change.record.as_ref().is_some_and(forgets) => response.changes = DiffChanges::DiffNone.into(),
        // An import may change nothing, so the marker is written by the next update.
        Action::Adopt if provider.memory().imported.contains(&resource.urn) => {
            response.changes = DiffChanges::DiffNone.into()
        }
        Action::Adopt | Action::Overwrite => {
            say(&"it was imported, and gets its marker with the next update".to_owned())
        }
        _ => change.reasons.iter().chain(&change.diff.chores).for_each(say),
    }
    for change in &plan.changes {
        let lost = change.diff.losses.iter().map(|loss| format!("loses {loss}"));
        let dropped = change.diff.detachments.iter().map(|what| format!("drops {what}"));
        lost.chain(dropped).for_each(|text| provider.log.warn(&resource.urn, &text));
    }
    let (schema, replaces) = (resource.kind.schema(), is_replaced(&plan));
    let entry = |leaf: &LeafChange| {
        let kind = match (&leaf.before, &leaf.after, replaces) {
            (None, _, false) => DiffKind::Add,
            (_, None, false) => DiffKind::Delete,
            (.., false) => DiffKind::Update,
            (.., true) => DiffKind::UpdateReplace,
        };
        (names::property_path(schema, &leaf.path), PropertyDiff { kind: kind.into(), input_diff: false })
    };
    // A new slot shows in its leaves.
    let shown =
        change.diff.leaves.iter().filter(|leaf| !leaf.implied && (leaf.after.is_none() || !change.is_slot(&leaf.path)));
    response.detailed_diff = shown.map(entry).collect::<HashMap<_, _>>();
    let waiting = change.diff.leaves.iter().filter(|leaf| leaf.impact == Impact::Restart && !change.restart);
    waiting.for_each(|leaf| {
        say(&format!("{} takes effect at the next restart", names::property_path(schema, &leaf.path)))
    });
    let tops = response.detailed_diff.keys().filter_map(|path| path.split(['.', '[']).next()).map(str::to_owned);
    response.diffs = Vec::from_iter(tops.collect::<std::collections::BTreeSet<_>>());
    if replaces {
        let is_in_place = change.key.as_ref() == Some(&keepsake.record.key);
        // Another object's plan lists all that is stated. Pulumi's own comparison of the inputs says more.
        if !is_in_place || change.action == Action::Create || response.diffs.is_empty() {
            let identity = ["vmid", "name"].into_iter().find(|name| schema.field(name).is_some()).unwrap_or("id");
            (response.has_detailed_diff, response.detailed_diff, response.diffs) =
                (false, HashMap::new(), vec![identity.to_owned()]);
        }
        response.replaces.clone_from(&response.diffs);
        response.delete_before_replace = is_in_place || !resource.kind.is_disposable();
    }
    Ok(response)
}

pub async fn read(call: &Call<'_>, request: rpc::ReadRequest) -> Result<ReadResponse> {
    let (provider, olds) = (call.provider, wire::properties(request.properties.as_ref()));
    let resource = Resource::new(&request.urn, &wire::properties(request.inputs.as_ref()))?;
    let Some(mut keepsake) = Keepsake::of(&olds)? else { return import(call, resource, &request.id).await };
    let (sitting, (_, desired, _)) = (Sitting::resume(call, &resource, &keepsake).await?, resource.load(provider)?);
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
    if matches!(standing, Standing::Marked(marker) if marker.stack != resource.stack)
        && !resource.is_allowed(provider, Consent::TakeOver, &key)
    {
        let whose = standing.describe(&resource.stack);
        return Err(Fault::failed(format!(
            "{key} is {}, {whose}\nrelease it there, or pass --take-over {}",
            live.title,
            key.id()
        )));
    }
    let mut leaves = kind.export(&live);
    prune(kind, &resource.address, &mut leaves)
        .ok_or_else(|| Fault::failed(format!("no program could state {key} as it is")))?;
    resource.body = leaves.to_value(kind.schema(), &|_| Value::NULL);
    let (_, desired, _) = resource.load(provider)?;
    let blank = Record::new(key.clone(), resource.address.clone());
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
