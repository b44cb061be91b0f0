//! Finding an instance's object: by its declared key, its record, `moved_from`, or its marker.

use std::sync::Arc;

use super::{Context, Records, ownership};
use crate::eval::{Stack, moved_from};
use crate::manifest::Block;
use crate::model::{Address, Key, Record};
use crate::pve::Result;
use crate::resource::{AnyKind, Desired, Goal, Identity, KeyChange, Live, MarkerSearch, Observation, Query, Search};

/// Where an instance's object is, and what was seen there.
pub struct Located<'a> {
    pub key: Option<Key>,
    /// The record at `key`, whichever address it has.
    pub record: Option<&'a Record>,
    pub observation: Observation,
    /// The instance's own record, if that is at another key.
    pub former: Option<&'a Record>,
    /// The record is the instance's by its address or by `moved_from`.
    pub declared: bool,
    /// The object is not provably ours and may yet be this instance's: what the record held, to go on from.
    pub lost: Option<Lost>,
    pub notes: Vec<String>,
    pub awaits: Option<Arc<str>>,
    /// Why nothing may be made for the instance, although its key is free.
    pub doubt: Option<Doubt>,
}

/// A sign that an instance's object exists elsewhere.
pub enum Doubt {
    /// It seems to be at this key.
    Restored { key: Key, is_recorded: bool },
    /// It might be the object at this key, which cannot be read.
    Unread(Key),
}

/// How an instance's object came to be without its marker.
pub enum Lost {
    /// It is where it was, and its notes were replaced.
    Marker(Record),
    /// It is under another key now. The record has that key, and is absent if the state had none.
    Restored(Option<Record>),
}

impl Lost {
    pub fn record(&self) -> Option<&Record> {
        match self {
            Self::Marker(record) => Some(record),
            Self::Restored(record) => record.as_ref(),
        }
    }
}

/// The record that the state has for an instance, which may be at another key than the `declared` one.
pub fn own_record<'a>(
    records: &'a Records,
    stack: &Stack,
    block: &Block,
    address: &Address,
    declared: Option<&Key>,
) -> Option<&'a Record> {
    let moved = || {
        let from = moved_from(block, address).filter(|from| from.kind == address.kind)?;
        // One address for a whole group also fits the first of a `count`, if it was single before.
        let record = |from| records.of(&from, declared).or_else(|| records.before_count_changed(&from));
        stack.former_addresses(&address.module, &from).find_map(record)
    };
    let recounted =
        || records.before_count_changed(address).filter(|record| declared.is_none_or(|key| *key == record.key));
    records.of(address, declared).or_else(moved).or_else(recounted)
}

pub async fn locate<'a>(
    context: &Context<'a>,
    stack: &Stack,
    kind: &dyn AnyKind,
    block: &Block,
    desired: &Desired,
) -> Result<Located<'a>> {
    let records = context.records;
    let identity = kind.identity(desired);
    let declared = if let Identity::Declared(key) = &identity { Some(key) } else { None };
    let own = own_record(records, stack, block, &desired.address, declared);
    if own.is_some() {
        context.digests.prepare(desired.attributes.values()).await;
    }
    let mut located = Located {
        key: None,
        record: None,
        observation: Observation::absent(),
        former: None,
        declared: false,
        lost: None,
        notes: Vec::new(),
        awaits: None,
        doubt: None,
    };
    located.awaits = if let Identity::Unknown(awaits) = &identity {
        Some(awaits.clone())
    } else {
        desired.unknown_shape(kind.schema())
    };
    located.key = declared.or(own.map(|record| &record.key)).cloned();
    if located.awaits.is_some() {
        return Ok(located);
    }
    if let Some(key) = &located.key {
        located.record = records.at(key);
        located.declared = own.is_some_and(|own| own.key == *key);
        located.former = own.filter(|_| !located.declared && kind.capabilities().key_change == KeyChange::NeedsConsent);
        located.observation = kind
            .observe_redacting(context.reader, &Query { key, goal: Goal::Match(desired), record: located.record })
            .await?;
    }
    let Some(markers) = kind.capabilities().markers else { return Ok(located) };
    let search = DuplicateSearch { context, kind, markers, desired, own };
    if let Some((own, key)) = own.zip(located.key.clone())
        && located.observation.live().is_some_and(|live| search.is_unproven(located.record, live))
    {
        let record = Record { key, ..own.clone() };
        located.lost = Some(if located.declared { Lost::Marker(record) } else { Lost::Restored(Some(record)) });
        return Ok(located);
    }
    match identity {
        Identity::Allocated => search.by_marker(located).await,
        _ => search.beside_declared_key(located).await,
    }
}

/// Looking for an instance's object elsewhere than where it should be, so that no second one is made.
struct DuplicateSearch<'a, 'c> {
    context: &'c Context<'a>,
    kind: &'c dyn AnyKind,
    markers: &'c dyn MarkerSearch,
    desired: &'c Desired,
    own: Option<&'a Record>,
}

impl<'a> DuplicateSearch<'a, '_> {
    /// Whether `live` may be the instance's object although it is not ours. `record` is the one at its key.
    fn is_unproven(&self, record: Option<&Record>, live: &Live) -> bool {
        !ownership(self.kind, live, record).is_ours()
            && self.own.is_some_and(|own| {
                // Where the manifest names another key, only the old object's absence makes this one its heir.
                let may_be_here = record.is_some_and(|it| it.key == own.key) || !self.is_listed(&own.key);
                may_be_here && self.kind.resembles(self.desired, own, live)
            })
    }

    fn is_listed(&self, key: &Key) -> bool {
        self.markers.is_listed(&self.context.reader.cluster(), key)
    }

    async fn restored(&self) -> Result<Option<Key>> {
        // An unconfirmed record is of an object that is being made, by a plan that has looked already.
        if self.own.is_some_and(|own| !own.confirmed) {
            return Ok(None);
        }
        let (reader, stack) = (self.context.reader, &self.context.header.stack);
        if let Some(own) = self.own
            && let Some(key) = self.markers.find_unmarked(reader, own).await?
        {
            return Ok(Some(key));
        }
        self.markers.find_namesake(reader, stack, self.desired, self.own).await
    }

    async fn beside_declared_key(&self, mut located: Located<'a>) -> Result<Located<'a>> {
        let is_gone = matches!(located.observation, Observation::Absent(_))
            && self.own.is_none_or(|own| located.declared || !self.is_listed(&own.key));
        if is_gone && let Some(key) = self.restored().await? {
            located.doubt = Some(Doubt::Restored { key, is_recorded: self.own.is_some() });
        }
        Ok(located)
    }

    /// A lost or stale state must not make a second guest for this address.
    async fn by_marker(&self, mut located: Located<'a>) -> Result<Located<'a>> {
        let Self { context, kind, markers, desired, own } = *self;
        match (&located.observation, own) {
            (Observation::Present(live), Some(own)) if !ownership(kind, live, Some(own)).is_ours() => {
                if own.confirmed {
                    located
                        .notes
                        .push(format!("{} is now {}, another guest, which is left alone", own.key, live.title));
                }
            }
            (Observation::Blocked(_), Some(own)) if markers.is_displaced(&context.reader.cluster(), &own.key) => {}
            (Observation::Absent(_), _) => {}
            _ => return Ok(located),
        }
        let Search { mut found, unread } =
            markers.find(context.reader, &context.header.stack, &desired.address).await?;
        if found.is_none() {
            found = self.restored().await?;
            let rekeyed = |key: &Key| own.map(|own| Record { key: key.clone(), ..own.clone() });
            located.lost = found.as_ref().map(|key| Lost::Restored(rekeyed(key)));
        }
        if let Some(stranger) = unread.iter().find(|key| context.records.at(key).is_none()).filter(|_| found.is_none())
        {
            located.doubt = Some(Doubt::Unread(stranger.clone()));
            located.observation = Observation::absent();
            return Ok(located);
        }
        if found.is_some() || !matches!(located.observation, Observation::Absent(_)) {
            (located.former, located.declared) = (own, false);
            located.record = found.as_ref().and_then(|key| context.records.at(key));
            let record = located.lost.as_ref().and_then(Lost::record).or(located.record);
            located.observation = match &found {
                Some(key) => {
                    kind.observe_redacting(context.reader, &Query { key, goal: Goal::Match(desired), record }).await?
                }
                None => Observation::absent(),
            };
            located.key = found;
        }
        Ok(located)
    }
}
