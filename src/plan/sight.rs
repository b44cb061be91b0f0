//! Finding an instance's object: by its stated key, its record, `moved_from`, or its marker.

use std::sync::Arc;

use super::{Context, Stack, standing};
use crate::kinds::{Desired, Goal, Identity, Kind, Query, Search, Seen};
use crate::manifest::Block;
use crate::model::{Address, InstanceKey, Key, Record};
use crate::pve::Result;

/// Where an instance's object is, and what was seen there.
pub struct Sighting<'a> {
    pub key: Option<Key>,
    /// The record at `key`, whichever address it has.
    pub record: Option<&'a Record>,
    pub seen: Seen,
    /// The instance's own record, if that is at another key.
    pub former: Option<&'a Record>,
    /// The record is the instance's by its address or by `moved_from`.
    pub declared: bool,
    pub notes: Vec<String>,
    pub awaits: Option<Arc<str>>,
}

/// The address that `moved_from` says an instance had, as it is written.
pub(super) fn moved_from(block: &Block, address: &Address) -> Option<Address> {
    let entry = block
        .moved_from
        .iter()
        .find(|entry| entry.to.as_ref().is_none_or(|key| key_text(key) == key_text(&address.key)))?;
    let key = match (&entry.to, &entry.from.key) {
        (None, InstanceKey::None) => address.key.clone(),
        (_, key) => key.clone(),
    };
    Some(entry.from.with_key(key))
}

fn key_text(key: &InstanceKey) -> String {
    key.to_string().replace('"', "")
}

pub async fn sight<'a>(
    context: &Context<'a>,
    stack: &Stack,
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
        let record = |from: Address| records.of(&from, stated).or_else(|| records.before_count_changed(&from));
        stack.former_addresses(&address.module, &from).find_map(record)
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
        (Seen::Blocked(_), Some(own)) if kind.is_displaced(&context.reader.cluster(), &own.key) => {}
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
