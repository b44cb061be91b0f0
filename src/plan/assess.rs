//! Deciding about one instance: finding its object, and applying the table of ownership.

use std::sync::Arc;

use super::expand::unknown_rest;
use super::{Action, Change, Consent, Context, Retired, Standing, removal, settled, standing};
use crate::kinds::{Case, Desired, Diff, Goal, Identity, Kind, LeafChange, Live, Marker, Query, Search, Seen};
use crate::manifest::Block;
use crate::model::{Address, InstanceKey, Key, Record, Value};
use crate::pve::Result;
use crate::schema::Role;

/// Where an instance's object is, and what was seen there.
pub struct Sighting<'a> {
    key: Option<Key>,
    /// The record at `key`, whichever address it has.
    record: Option<&'a Record>,
    pub seen: Seen,
    /// The instance's own record, if that is at another key.
    former: Option<&'a Record>,
    /// The record is the instance's by its address or by `moved_from`.
    declared: bool,
    notes: Vec<String>,
    awaits: Option<Arc<str>>,
}

/// The address that `moved_from` says an instance had.
fn moved_from(block: &Block, address: &Address) -> Option<Address> {
    let entry = block
        .moved_from
        .iter()
        .find(|entry| entry.to.as_ref().is_none_or(|key| key_text(key) == key_text(&address.key)))?;
    let key = match (&entry.to, &entry.from.key) {
        (None, InstanceKey::None) => address.key.clone(),
        (_, key) => key.clone(),
    };
    Some(Address { module: [&address.module[..], &entry.from.module].concat(), ..entry.from.with_key(key) })
}

fn key_text(key: &InstanceKey) -> String {
    key.to_string().replace('"', "")
}

pub async fn sight<'a>(
    context: &Context<'a>,
    kind: &dyn Kind,
    block: &Block,
    desired: &Desired,
) -> Result<Sighting<'a>> {
    let (records, address) = (context.records, &desired.address);
    let identity = kind.identity(desired);
    let stated = if let Identity::Stated(key) = &identity { Some(key) } else { None };
    let moved = || {
        let from = moved_from(block, address).filter(|from| from.kind == address.kind)?;
        // One address for a whole group also fits the first of a `count`, if it was single before.
        records.of(&from, stated).or_else(|| records.before_count_changed(&from))
    };
    let recounted =
        || records.before_count_changed(address).filter(|record| stated.is_none_or(|key| *key == record.key));
    let own = records.of(address, stated).or_else(moved).or_else(recounted);
    let mut sighting = Sighting {
        key: None,
        record: None,
        seen: Seen::absent(),
        former: None,
        declared: false,
        notes: Vec::new(),
        awaits: None,
    };
    sighting.awaits =
        if let Identity::Unknown(awaits) = &identity { Some(awaits.clone()) } else { desired.shapeless(kind.schema()) };
    sighting.key = stated.or(own.map(|record| &record.key)).cloned();
    if sighting.awaits.is_some() {
        return Ok(sighting);
    }
    if let Some(key) = &sighting.key {
        sighting.record = records.at(key);
        sighting.declared = own.is_some_and(|own| own.key == *key);
        sighting.former = own.filter(|_| !sighting.declared && !kind.is_disposable());
        sighting.seen =
            kind.observe(context.reader, &Query { key, goal: Goal::Match(desired), record: sighting.record }).await?;
    }
    if identity != Identity::Allocated {
        return Ok(sighting);
    }
    match (&sighting.seen, own) {
        (Seen::Present(live), Some(own)) if !standing(kind, live, Some(own)).is_ours() => {
            sighting.notes.extend(own.confirmed.then(|| {
                let import = format!("pxctl import {} {} --as {}", kind.name(), own.key.id(), address.label);
                format!("{} is now {}, which lacks this stack's marker and is left alone; if it is the same guest, run `{import}`", own.key, live.title)
            }));
        }
        (Seen::Blocked(_), Some(own)) if removal::is_other_kind(context, kind, &own.key) => {}
        (Seen::Absent(_), _) => {}
        _ => return Ok(sighting),
    }
    // A lost or stale state must not make a second guest for this address.
    let Search { found, unread } = kind.find(context.reader, &context.header.stack, address).await?;
    if let Some(stranger) = unread.iter().find(|key| records.at(key).is_none()).filter(|_| found.is_none()) {
        let reason =
            format!("{stranger} is on an offline node, and might be this guest already; state a `vmid` to go ahead");
        sighting.seen = Seen::Unavailable { reason, passing: false };
        return Ok(sighting);
    }
    if found.is_some() || !matches!(sighting.seen, Seen::Absent(_)) {
        (sighting.former, sighting.declared) = (own, false);
        sighting.record = found.as_ref().and_then(|key| records.at(key));
        sighting.seen = match &found {
            Some(key) => {
                kind.observe(context.reader, &Query { key, goal: Goal::Match(desired), record: sighting.record })
                    .await?
            }
            None => Seen::absent(),
        };
        sighting.key = found;
    }
    Ok(sighting)
}

/// Why these differences call for a new object, if they do.
pub fn triggers_replacement(kind: &dyn Kind, case: &Case, diff: &Diff) -> Option<String> {
    let lifecycle = &case.goal.desired()?.lifecycle;
    // What a half-made object still lacks is no change, but what it was made from is.
    let counts =
        |leaf: &LeafChange| !case.is_fresh() || kind.schema().role(&leaf.path) == Role::Origin && leaf.before.is_some();
    match diff.leaves.iter().find(|leaf| !leaf.implied && counts(leaf) && lifecycle.replaces_on(&leaf.path)) {
        Some(leaf) => Some(format!("{} changed, which lifecycle.replace_on names", leaf.path)),
        None => diff.outdated.then(|| "it can only be made anew".to_owned()),
    }
}

impl Change {
    /// The record that the instance should have at `key`, starting from the one that it has.
    pub fn intended(&self, desired: &Desired, key: &Key) -> Record {
        let mut record = self
            .record
            .clone()
            .filter(|record| record.key == *key)
            .unwrap_or_else(|| Record::new(key.clone(), self.address.clone()));
        record.address = self.address.clone();
        record.protect = desired.lifecycle.protect.unwrap_or(record.protect);
        record.retain = desired.lifecycle.retain;
        record
    }

    /// The instance as references see it, given what is there and what is still to change.
    pub fn value(&self, desired: &Desired, live: Option<&Live>, diff: &Diff) -> Value {
        let mut leaves = live.map(|live| live.leaves.clone()).unwrap_or_default();
        for (path, value) in desired.stated().iter() {
            // A stated value reads the same before and after it is applied, unless it is left alone.
            if !leaves.contains_key(path) || !desired.lifecycle.ignores(path) || value.marks.is_secret() {
                leaves.set(path, value.clone());
            }
        }
        for reset in diff.leaves.iter().filter(|leaf| leaf.after.is_none()) {
            leaves.retain(|path, _| !crate::schema::is_within(path, &reset.path));
        }
        leaves.overlay(&diff.planned);
        let schema = self.kind.schema();
        match live {
            None => unknown_rest(schema, &leaves, &self.address.to_string()),
            Some(_) => leaves.to_value(schema, &|path| {
                let is_new = path
                    .rsplit_once('.')
                    .is_some_and(|(slot, _)| diff.leaf(slot).is_some_and(|leaf| leaf.before.is_none()));
                match schema.field(path).and_then(|field| Some(field.ty.read(field.default?))) {
                    _ if is_new => Value::unknown(format!("{}.{path}", self.address)),
                    default => default.unwrap_or(Value::NULL),
                }
            }),
        }
    }
}

/// Decides about an instance. The value is for references, and is made only if `referenced`.
pub async fn assess(
    context: &Context<'_>,
    mut change: Change,
    desired: &Desired,
    sighting: Sighting<'_>,
    referenced: bool,
) -> Result<(Change, Value)> {
    let (kind, cluster) = (change.kind, context.reader.cluster());
    change.key.clone_from(&sighting.key);
    change.links = kind.links(desired, &cluster);
    change.record = sighting.record.cloned();
    change.restart = context.options.consents.grant(Consent::Restart, change.subject(&context.header.stack));
    match (&sighting.awaits, &sighting.seen) {
        (Some(awaits), _) => {
            change.awaits_value = true;
            change.defer(format!("it awaits {awaits}"));
        }
        (_, Seen::Blocked(reason)) => change.conflict(reason),
        (_, Seen::Unavailable { reason, .. }) => {
            change.down = true;
            change.defer(reason);
        }
        _ => decide(context, &mut change, desired, &sighting).await?,
    }
    if let Some(obstacle) = change.diff.obstacle.take().filter(|_| !change.is_collision()) {
        change.defer(obstacle);
    }
    change.diff.notes.extend(sighting.notes);
    let live = sighting.seen.live().filter(|_| change.action != Action::Replace);
    let stated_node = desired.stated().text("node").map(str::to_owned);
    let present_node = sighting.seen.live().and_then(|live| live.leaves.text("node"));
    change.node = present_node.or(change.diff.planned.text("node")).map(str::to_owned).or(stated_node);
    let value = if referenced { change.value(desired, live, &change.diff) } else { Value::NULL };
    change.diff.leaves.sort_by_cached_key(|leaf| kind.schema().rank(&leaf.path));
    Ok((change, value))
}

async fn decide(context: &Context<'_>, change: &mut Change, desired: &Desired, sighting: &Sighting<'_>) -> Result<()> {
    let (kind, stack, consents) = (change.kind, context.header.stack.as_str(), &context.options.consents);
    let standing = sighting.seen.live().map(|live| standing(kind, live, sighting.record));
    let mut record = sighting.record.filter(|_| standing.as_ref().is_none_or(Standing::is_ours));
    let cluster = context.reader.cluster();
    let intended = sighting.key.as_ref().map(|key| change.intended(desired, key));
    let marker = intended
        .as_ref()
        .filter(|_| kind.is_marked())
        .map(|record| Marker::new(stack, &context.header.lineage, record));
    let (goal, key, digests, restart) = (Goal::Match(desired), sighting.key.as_ref(), context.digests, change.restart);
    let mut case =
        Case { goal, key, record, seen: &sighting.seen, marker: marker.as_ref(), restart, cluster: &cluster, digests };
    change.diff = kind.diff(&case);
    // A create that was never confirmed proves little about an object without a marker, unless that is just what was asked for.
    if standing.is_some()
        && !kind.is_marked()
        && record.is_some_and(|record| !record.confirmed)
        && change.diff.leaves.iter().any(|leaf| leaf.before.is_some())
    {
        record = None;
        case.record = None;
    }
    let mut rebuild = None;
    match (sighting.seen.live(), standing.filter(|standing| !standing.is_ours() || record.is_some())) {
        (None, _) => {
            change.action = Action::Create;
            change.down = record.is_some_and(|record| record.confirmed || record.facts.contains_key(super::REPLACING));
            change.reasons.extend(
                record
                    .filter(|record| record.confirmed)
                    .map(|record| format!("{} was deleted outside pxctl", record.key)),
            );
        }
        (Some(live), Some(Standing::Ours)) => {
            (change.occupant, change.down) = (Some(live.identity()), live.down);
            change.users.clone_from(&live.users);
            ours(context, change, sighting, live, marker.as_ref());
            change.forced = consents.grant(Consent::Replace, change.subject(stack));
            let asked = change.forced.then(|| "--replace names it".to_owned());
            rebuild = triggers_replacement(kind, &case, &change.diff).or(asked);
        }
        (Some(live), standing) => {
            let standing = standing.unwrap_or(Standing::Unowned);
            change.occupant = Some(live.identity());
            change.record = None;
            change.action = if change.diff.is_empty() { Action::Adopt } else { Action::Overwrite };
            let taken = key
                .filter(|_| kind.is_marked())
                .map_or("there already is".to_owned(), |key| format!("{key} is taken by"));
            change.reasons.push(format!("{taken} {}, {}", live.title, standing.describe(stack)));
            let consent = match (standing, change.action) {
                (Standing::Marked(_), _) => Consent::TakeOver,
                (_, Action::Adopt) => Consent::Adopt,
                _ => Consent::Overwrite,
            };
            change.need(consent, stack, consents);
        }
    }
    let absent = Seen::absent();
    if let Some((reason, record)) = rebuild.zip(record) {
        change.reasons.push(reason);
        change.action = Action::Replace;
        let differences = std::mem::take(&mut change.diff);
        case = Case { seen: &absent, record: None, ..case };
        change.diff = kind.diff(&case);
        kind.check(context.reader, &case, &mut change.diff).await?;
        change.diff.leaves = differences.leaves;
        change.diff.leaves.iter_mut().for_each(|leaf| leaf.impact = crate::kinds::Impact::DataLoss);
        return removal::retire(context, change, record, desired.lifecycle.protect).await;
    }
    let mut unchangeable = std::mem::take(&mut change.diff.unchangeable);
    if change.needs.iter().all(|need| need.granted) {
        change.diff.problems.append(&mut unchangeable);
    }
    if change.action == Action::Keep {
        let updated = intended.map(|record| settled(change, &case, &change.diff, record));
        change.record = updated.filter(|updated| Some(updated) != sighting.record);
    } else if !change.is_collision() {
        kind.check(context.reader, &case, &mut change.diff).await?;
    }
    let Diff { losses, interruption, foreign, .. } = &change.diff;
    let wanted = [
        (!losses.is_empty(), Consent::AllowDestroy),
        (interruption.is_some(), Consent::Restart),
        (!foreign.is_empty(), Consent::Overwrite),
    ];
    wanted.into_iter().filter(|(applies, _)| *applies).for_each(|(_, consent)| change.need(consent, stack, consents));
    match sighting.former {
        Some(former) => removal::retire_former(context, change, former, desired.lifecycle.protect).await,
        None => Ok(()),
    }
}

/// The rows of the table for an object that is ours.
fn ours(context: &Context, change: &mut Change, sighting: &Sighting, live: &Live, marker: Option<&Marker>) {
    let (Some(record), Some(desired)) = (sighting.record, change.desired.clone()) else { return };
    let differs = !change.diff.leaves.is_empty();
    let intended = change.intended(&desired, &record.key);
    for (name, was, is) in [("protect", record.protect, intended.protect), ("retain", record.retain, intended.retain)] {
        change.diff.leaves.extend(
            (was != is).then(|| LeafChange::new(format!("lifecycle.{name}"), Some(was.into()), Some(is.into()))),
        );
    }
    if record.protect && desired.lifecycle.protect.is_none() {
        change.diff.notes.push("it stays protected until the manifest states `lifecycle.protect: false`".to_owned());
    }
    change.from = Some(record.address.clone()).filter(|from| *from != change.address);
    if change.diff.is_empty() && change.from.is_none() && live.marker.as_ref() != marker {
        change.diff.chores.push("bring its marker up to date".to_owned());
    }
    change.action = match &change.from {
        Some(from) if differs && !sighting.declared => {
            change
                .reasons
                .push(format!("{} is {}, which was {from} and differs from this block", record.key, live.title));
            change.reasons.push(format!("if it is the same one, state `lifecycle.moved_from: {from}`"));
            change.need(Consent::Overwrite, &context.header.stack, &context.options.consents);
            Action::Overwrite
        }
        _ if !change.diff.is_empty() => Action::Update,
        Some(_) => Action::Move,
        None => Action::Keep,
    };
}

impl Retired {
    pub(super) fn gone(record: &Record, kind: &'static dyn Kind) -> Self {
        Self { record: record.clone(), kind, present: false }
    }
}
