//! Changing what a stack owns, and under which address, without changing any object but for its marker.

use std::collections::BTreeMap;

use super::lock::LockedStack;
use super::{Error, Event, Result, Workspace, records_matching};
use crate::kinds;
use crate::model::{Address, InstanceKey, Key, Record, Selector, count};
use crate::plan::{Change, Consents, ownership};
use crate::resource::{Goal, Marker, Observation, Proof, Query, ResourceContext};
use crate::state::Header;

impl Workspace {
    /// Gives an object, or a whole group, another address.
    pub async fn move_objects(&self, from: &Address, to: &Address, consents: &Consents) -> Result<()> {
        if from.kind != to.kind {
            return Err(Error::failed(format!("a {} cannot become a {}", from.kind, to.kind)));
        }
        self.with_lock(async |locked| {
            for (address, record) in locked.moves(from, to)? {
                let moved = Record { address, ..record.clone() };
                if let Some(change) = locked.marker_change(&record, consents).await? {
                    locked.writer().mark(&change, moved.clone()).await?;
                }
                locked.store.put([&moved]).await?;
                locked.writer().add_to_history("move", &moved.address, &record.key, Some(&record.address)).await;
                self.frontend.notice(Event::Moved { from: &record.address, to: &moved.address });
            }
            Ok(())
        })
        .await
    }

    /// Stops managing objects. They stay as they are, and lose their markers.
    pub async fn release(&self, selector: &Selector, consents: &Consents) -> Result<()> {
        self.with_lock(async |locked| {
            for record in records_matching(locked.state.records.iter(), selector)? {
                if let Some(change) = locked.marker_change(&record, consents).await? {
                    locked.writer().unmark(&change, record.clone()).await?;
                }
                locked.store.remove(&record.key).await?;
                locked.writer().add_to_history("release", &record.address, &record.key, None).await;
                self.frontend.notice(Event::NoLongerManaged { address: &record.address, key: &record.key });
            }
            Ok(())
        })
        .await
    }

    /// Makes this folder, these files and this cluster the origin of the state.
    pub async fn claim(&self) -> Result<()> {
        self.with_session(async |session| {
            self.with_store(&self.state, async |store| {
                let header = store.snapshot().await?.header;
                let header =
                    header.ok_or_else(|| Error::failed(format!("there is no state {} to claim", self.state)))?;
                let origin = self.origin_at(&self.state, &session.connection.fingerprint);
                store.set_header(&Header { stack: self.name.clone(), origin, ..header }).await?;
                Ok(store.set_pushed_to(None).await?)
            })
            .await
        })
        .await
    }

    /// Restores records from the markers that have this lineage, and returns how many. Without a lineage, the error
    /// lists those that there are.
    pub async fn rebuild(&self, lineage: Option<&str>) -> Result<usize> {
        self.with_lock(async |locked| locked.rebuild(lineage).await).await
    }
}

fn record_of(key: Key, marker: &Marker) -> Option<Record> {
    let blank = Record::new(key, marker.address.parse().ok()?);
    Some(Record {
        token: marker.token.clone(),
        confirmed: true,
        protect: marker.protect,
        retain: marker.retain,
        ..blank
    })
}

impl LockedStack<'_> {
    /// The records at `from`, by the addresses that they are to get.
    fn moves(&self, from: &Address, to: &Address) -> Result<BTreeMap<Address, Record>> {
        let is_whole_group = from.key == InstanceKey::None && to.key == InstanceKey::None;
        let mut moves = BTreeMap::new();
        for record in records_matching(self.state.records.iter(), &from.clone().into())? {
            let address = if is_whole_group { to.with_key(record.address.key.clone()) } else { to.clone() };
            if moves.insert(address.clone(), record).is_some() {
                return Err(Error::failed(format!("several objects would become {address}")));
            }
        }
        match self.state.records.iter().find(|record| moves.contains_key(&record.address)) {
            Some(holder) => Err(Error::failed(format!("{} is {} already", holder.address, holder.key))),
            None => Ok(moves),
        }
    }

    /// The change that rewrites an object's marker. `None` if it has no marker of ours that can be written.
    async fn marker_change(&self, record: &Record, consents: &Consents) -> Result<Option<Change>> {
        let Record { address, key, .. } = record;
        let kind =
            kinds::by_name(&address.kind).ok_or_else(|| Error::failed(format!("{address} is of an unknown kind")))?;
        if kind.capabilities().proof() == Proof::Record {
            return Ok(None);
        }
        let reader = &self.session.connection.reader;
        let observation = kind.observe(reader, &Query { key, goal: Goal::Mark, record: Some(record) }).await?;
        match &observation {
            Observation::Present(live) if ownership(kind, live, Some(record)).is_ours() => {
                let cluster = reader.cluster();
                let resource = ResourceContext::new(Goal::Mark, key, &observation, &cluster, &self.state.digests);
                let mut change = Change::marking(address.clone(), kind, key, live, &self.state.header.stack, consents);
                change.diff = kind.diff(&ResourceContext { record: Some(record), ..resource });
                Ok(Some(change))
            }
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => {
                self.session.workspace.frontend.warn(format!("the marker of {address} could not be changed: {reason}"));
                Ok(None)
            }
            _ => Ok(None),
        }
    }

    async fn rebuild(&mut self, lineage: Option<&str>) -> Result<usize> {
        let Workspace { frontend, name, .. } = self.session.workspace;
        let mut markers = Vec::new();
        for search in kinds::marker_searches() {
            markers.extend(frontend.interruptible(search.issued(&self.session.connection.reader)).await?);
        }
        markers.retain(|(_, marker)| marker.stack == *name);
        let mut lineages: BTreeMap<&str, usize> = BTreeMap::new();
        for (_, marker) in &markers {
            *lineages.entry(&marker.lineage).or_default() += 1;
        }
        let Some(lineage) = lineage.filter(|lineage| lineages.contains_key(lineage)) else {
            let why = match lineage {
                Some(lineage) => format!("no guest of stack {name} has the lineage {lineage}"),
                None => "name the lineage to restore".to_owned(),
            };
            let listed =
                lineages.iter().map(|(lineage, guests)| format!("{lineage} is on {}", count(*guests, "guest")));
            return Err(Error::failed(why).hints(listed));
        };
        let present = &self.state.header.lineage;
        let has_marker = |record: &Record| {
            record.confirmed
                && kinds::by_name(&record.address.kind).is_some_and(|it| it.capabilities().proof() == Proof::Marker)
        };
        if present != lineage && self.state.records.iter().any(has_marker) {
            return Err(Error::refused(format!("this state already owns guests of another lineage, {present}"))
                .hint("move it away first"));
        }
        let is_known = |record: &Record| self.state.records.at(&record.key).is_some_and(|it| it.token == record.token);
        let records: Vec<Record> = markers
            .iter()
            .filter(|(_, marker)| marker.lineage == lineage)
            .filter_map(|(key, marker)| record_of(key.clone(), marker))
            .filter(|record| !is_known(record))
            .collect();
        self.state.header.lineage = lineage.to_owned();
        self.save_header().await?;
        self.store.put(&records).await?;
        let writer = self.writer();
        for record in &records {
            writer.add_to_history("rebuild", &record.address, &record.key, None).await;
        }
        Ok(records.len())
    }
}
