//! The use cases that change nothing: refreshing an object, importing one, and reading a data source.

use std::path::Path;
use std::sync::Arc;

use super::declaration::{GivenBlock, Section, value_of};
use super::session::ObjectSession;
use super::{Declaration, ObjectEngine, ObjectState};
use crate::data::{OtherStacks, Source};
use crate::engine::other_stacks::StoredStacks;
use crate::engine::{Error, Result};
use crate::eval::Variables;
use crate::model::{Address, InstanceKey, Record, Remedy, Value};
use crate::plan::{Change, Consent, Owner, Reason, ownership, settled};
use crate::resource::export::Block;
use crate::resource::{
    AnyKind, Desired, Diff, Goal, Live, Observation, Proof, Query, ReferencedValues, ResourceContext,
};
use crate::schema::{Attributes, is_within};

/// What has become of an object that the front end's state has.
pub enum Refreshed {
    /// It is not there, or is no longer ours, for this reason.
    Gone(Box<Reason>),
    Unreadable(String),
    /// Its attributes as they are, rather than as they are declared.
    Present(Value),
}

/// An existing object that has been imported.
pub struct Adopted {
    /// The attributes that its declaration should have.
    pub body: Value,
    /// The object as references see it.
    pub value: Value,
    pub state: ObjectState,
}

impl ObjectEngine<'_> {
    /// Reads an object. If the user has claimed this cluster for it, `state` is brought up to date with that.
    pub async fn refresh(&self, declaration: &Declaration, state: &mut ObjectState) -> Result<Refreshed> {
        let kind = declaration.kind;
        let desired = declaration.evaluate(&self.frontend.secrets)?.desired;
        let session = ObjectSession::resume(self, declaration, state).await?;
        state.cluster.clone_from(&session.connection.fingerprint);
        let ObjectState { record, pinned, .. } = &*state;
        let key = &record.key;
        let reader = &session.connection.reader;
        let query = Query { key, goal: Goal::Match(&desired), record: Some(record) };
        Ok(match kind.observe_redacting(reader, &query).await? {
            Observation::Absent(_) => Refreshed::Gone(Box::new(Reason::DeletedOutside(key.clone()))),
            Observation::Blocked(reason) if kind.capabilities().is_displaced(&reader.cluster(), key) => {
                Refreshed::Gone(Box::new(Reason::Displaced(reason)))
            }
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Refreshed::Unreadable(reason),
            Observation::Present(live) => {
                match ownership(kind, &live, Some(record)).stranger(&declaration.stack, key, &live) {
                    Some(stranger) if *pinned != Some(live.identity()) => {
                        Refreshed::Gone(Box::new(Reason::NoLongerOurs(stranger)))
                    }
                    _ => Refreshed::Present(session.describe(kind, &desired, &live, record).1),
                }
            }
        })
    }

    /// Takes the object with this ID, if there is one. The declaration's body is not used.
    ///
    /// This may be part of a preview, so it writes no marker. It pins the object's identity instead.
    pub async fn import(&self, declaration: &Declaration, id: &str) -> Result<Option<Adopted>> {
        let Declaration { kind, address, stack, .. } = declaration;
        let key = kind.key(id).ok_or_else(|| Error::failed(format!("`{id}` is not the ID of any {}", kind.name())))?;
        let session = ObjectSession::open(self, stack).await?;
        let reader = &session.connection.reader;
        let live = match kind.observe(reader, &Query { key: &key, goal: Goal::Mark, record: None }).await? {
            Observation::Present(live) => live,
            Observation::Absent(_) => return Ok(None),
            Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => {
                return Err(Error::failed(reason));
            }
        };
        if let Some(stranger) = ownership(*kind, &live, None).stranger(stack, &key, &live)
            && stranger.owner != Owner::Nobody
            && !declaration.allows(Consent::TakeOver, &key)
        {
            return Err(Error::owned_elsewhere(stranger, Some(Remedy::TakeOver(key))));
        }
        let block = Block::of(*kind, &key, &live, address, &reader.cluster());
        let attributes = block.map_err(|why| Error::failed(format!("{key}: {why}")))?.attributes;
        let body = attributes.to_value(kind.schema(), &|_| Value::NULL);
        let desired =
            Declaration { body: body.clone(), ..declaration.clone() }.evaluate(&self.frontend.secrets)?.desired;
        let protect = live.marker.as_ref().is_some_and(|marker| marker.protect);
        let blank = Record { protect, ..Record::new(key.clone(), address.clone()) };
        let observation = kind.observe(reader, &Query { key: &key, goal: Goal::Match(&desired), record: None }).await?;
        let (record, value) = session.describe(*kind, &desired, observation.live().unwrap_or(&live), &blank);
        let awaits_marker = kind.capabilities().proof() == Proof::Marker;
        let state = ObjectState {
            record: Record { confirmed: !awaits_marker, ..record },
            cluster: session.connection.fingerprint.clone(),
            pinned: awaits_marker.then(|| live.identity()),
        };
        Ok(Some(Adopted { body, value, state }))
    }

    /// The way to the states that pxctl keeps for other stacks.
    pub fn other_stacks(&self) -> Arc<dyn OtherStacks> {
        Arc::new(StoredStacks::new(&self.frontend, None))
    }

    /// Reads a data source with these attributes.
    pub async fn read_data(
        &self,
        source: &dyn Source,
        body: &Value,
        referenced_values: ReferencedValues,
    ) -> Result<Value> {
        let kind = source.schema().name().to_owned();
        let address = Address { module: Vec::new(), kind, label: "it".to_owned(), key: InstanceKey::None };
        let block = GivenBlock {
            section: Section::Data,
            instances: vec![(&address, body)],
            folder: Path::new(""),
            referenced_values,
        };
        let mut stack = block.into_stack(&self.frontend.secrets);
        stack.other_stacks = Some(self.other_stacks());
        stack.survey(Variables::Required)?;
        let (_, values) = ObjectSession::open(self, "").await?.plan(&stack).await?;
        Ok(value_of(&values, &address))
    }
}

impl ObjectSession<'_> {
    /// Compares a live object with its block. Returns the record that it would have, and its value as it is.
    fn describe(&self, kind: &'static dyn AnyKind, desired: &Desired, live: &Live, record: &Record) -> (Record, Value) {
        let cluster = self.connection.reader.cluster();
        let observation = Observation::Present(live.clone().into());
        let resource = ResourceContext {
            record: Some(record),
            ..ResourceContext::new(Goal::Match(desired), &record.key, &observation, &cluster, &self.state.digests)
        };
        let diff = kind.diff(&resource);
        let mut change = Change::new(desired.address.clone(), kind, Some(record.key.clone()));
        change.links = kind.links(desired, &cluster);
        let mut agreed = desired.clone();
        let mut live = live.clone();
        agreed.attributes.retain(|path, _| !diff.attributes.iter().any(|attribute| is_within(path, &attribute.path)));
        // The diff knows which of the cluster's values are as secret as those that they should be.
        live.attributes.extend(
            diff.attributes.iter().filter_map(|attribute| Some((attribute.path.clone(), attribute.before.clone()?))),
        );
        let planned = if diff.is_empty() { diff.planned.clone() } else { Attributes::default() };
        let value = change.value(&agreed, Some(&live), &Diff { planned, ..Diff::default() });
        (settled(&change, &resource, &diff, record.clone()), value)
    }
}
