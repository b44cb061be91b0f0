//! Keeping track of what pxctl staged for an object: to tell it from the edits of others, and to take it back.

use std::sync::Arc;

use crate::model::{Key, Marks, Record, RecordedValues, StagedEdit, Stored, Value};
use crate::pve::{Error, Json, Result};
use crate::resource::compare::compare;
use crate::resource::{
    AttributeDiff, Dependent, Diff, Live, Lock, MemoryEdit, Observation, Query, Reader, ResourceContext, StageExecutor,
    StagedTransaction, Step,
};
use crate::schema::{Attributes, FieldMode, Schema};

/// The pending work of an object that is staged as it should be.
pub const COMMIT: &str = "put in force what is staged for it";

/// An object's attributes as the state may hold them.
pub fn recorded_values(reader: &Reader, attributes: &Attributes, record: Option<&Record>) -> RecordedValues {
    let was_secret = |path: &str| {
        record.and_then(|r| r.attributes.get(path)).is_some_and(|k| matches!(k.value, Some(Stored::Digest(_))))
    };
    let kept = |(path, value): (&String, &Value)| {
        let secret = was_secret(path) || reader.reveals(&value.to_redacted_json().to_string());
        let secret = secret || value.as_str().is_some_and(|text| reader.reveals(text));
        (path.clone(), value.clone().marked(if secret { Marks::SENSITIVE } else { Marks::NONE }).to_redacted_json())
    };
    attributes.iter().map(kept).collect()
}

/// Whether an attribute has the value that a picture has for it. A secret fits any.
pub fn fits(schema: &Schema, path: &str, recorded: Option<&Json>, now: Option<&Value>) -> bool {
    let is_unset = |value: &Value| schema.field(path).is_some_and(|field| field.is_default(value));
    match (recorded.filter(|json| !json.is_null()), schema.field(path)) {
        (Some(json), _) if json == Value::SENSITIVE_TEXT => true,
        (Some(json), Some(field)) => field.satisfied_by(&Value::from_json(json), now),
        (Some(json), None) => now.is_some_and(|now| now.to_redacted_json() == *json),
        (None, _) => now.is_none_or(is_unset),
    }
}

impl StagedEdit {
    /// Whether this edit accounts for the attribute's value.
    pub(super) fn explains(&self, schema: &Schema, path: &str, now: Option<&Value>) -> bool {
        self.after.get(path).is_some_and(|json| fits(schema, path, Some(json), now)) || self.deleted && now.is_none()
    }

    pub(super) fn note(&mut self, changes: &[AttributeDiff]) {
        let json =
            |attribute: &AttributeDiff| attribute.after.as_ref().map(Value::to_redacted_json).unwrap_or_default();
        self.after.extend(changes.iter().map(|attribute| (attribute.path.clone(), json(attribute))));
    }

    /// The next move back to what was there before. `applied` stands in for a secret, which the state lacks.
    pub(super) fn reversal(
        &self,
        schema: &Schema,
        now: Option<&Attributes>,
        applied: Option<&Attributes>,
    ) -> Result<Move> {
        let Some(before) = &self.before else { return Ok(now.map_or(Move::None, |_| Move::Delete)) };
        let restoring = |path: &String| {
            let value = match before.get(path) {
                Some(json) if json == Value::SENSITIVE_TEXT => match applied {
                    Some(applied) => applied.get(path).cloned(),
                    None => return Err(Error::other(format!("the earlier `{path}` is a secret, and was not kept"))),
                },
                json => json.map(Value::from_json),
            };
            Ok(AttributeDiff::new(path, now.and_then(|now| now.get(path)).cloned(), value))
        };
        let Some(now) = now else {
            let attributes = before.keys().map(restoring).collect::<Result<_>>();
            return if self.deleted { attributes.map(Move::Create) } else { Ok(Move::None) };
        };
        // Proxmox may have dropped or filled in an attribute along with those that were written.
        let ours = |path: &&String| {
            self.deleted || self.after.contains_key(*path) || !now.contains_key(*path) && !self.after.is_empty()
        };
        let paths: std::collections::BTreeSet<&String> = before.keys().chain(self.after.keys()).filter(ours).collect();
        let known = paths.into_iter().filter(|path| schema.field(path).is_some());
        let mut attributes = known.map(restoring).collect::<Result<Vec<_>>>()?;
        attributes.retain(|attribute| {
            !fits(
                schema,
                &attribute.path,
                attribute.after.as_ref().map(Value::to_redacted_json).as_ref(),
                attribute.before.as_ref(),
            )
        });
        Ok(match attributes.iter().any(|attribute| schema.mode(&attribute.path) == FieldMode::Fixed) {
            true => Move::Delete,
            false if attributes.is_empty() => Move::None,
            false => Move::Update(attributes),
        })
    }
}

/// One request to an object.
pub enum Move {
    None,
    Create(Vec<AttributeDiff>),
    Update(Vec<AttributeDiff>),
    Delete,
}

impl Move {
    /// What brings the object of `case` nearer to its goal.
    pub fn of(resource: &ResourceContext, diff: &Diff) -> Self {
        match (resource.goal.desired(), resource.live()) {
            (Some(_), None) => Self::Create(diff.attributes.clone()),
            (Some(_), Some(_)) if !diff.attributes.is_empty() => Self::Update(diff.attributes.clone()),
            (None, Some(live)) if resource.goal.destroys() && !live.attributes.is_empty() => Self::Delete,
            _ => Self::None,
        }
    }

    /// Makes `step` record this move before it is sent. `before` is the object as it is now.
    pub fn record(&self, mut step: Step, resource: &ResourceContext, before: Option<&RecordedValues>) -> Step {
        let mut edit = resource
            .record
            .and_then(Record::staged_edit)
            .cloned()
            .unwrap_or(StagedEdit { before: before.cloned(), ..StagedEdit::default() });
        match self {
            Self::Create(attributes) | Self::Update(attributes) => edit.note(attributes),
            Self::Delete => edit.deleted = true,
            Self::None => {}
        }
        step.intent.push(MemoryEdit::new(move |memory| {
            if let Some(staging) = &mut memory.staging {
                staging.edit = Some(edit.clone());
            }
        }));
        // An area is one file, which each request reads and writes back.
        let staging = resource.record.and_then(|record| record.memory.staging.as_ref());
        step.locks.extend(staging.map(|staging| Lock::new(format!("staging in {}", staging.area), 1)));
        step
    }
}

/// What is seen where nothing is staged. An object whose removal awaits its commit is still there, without attributes,
/// and may have gained `users` since.
pub async fn vacancy(
    query: &Query<'_>,
    dependents: impl Future<Output = Result<Vec<Dependent>>>,
) -> Result<Observation> {
    if !query.goal.destroys() || !query.record.is_some_and(Record::is_staged) {
        return Ok(Observation::absent());
    }
    let title = format!("the {}, whose removal is only staged", query.key);
    Ok(Observation::Present(Arc::new(Live { title, dependents: dependents.await?, ..Live::default() })))
}

/// Whether an object is just what the recorded request would have made. Proxmox fills in the `derived` attributes itself.
pub fn is_as_requested(schema: &Schema, record: &Record, live: &Attributes, derived: &[&str]) -> bool {
    let Some(edit) = record.staged_edit() else { return false };
    let mut compared = schema.fields().iter().filter(|field| field.mode != FieldMode::Setting).map(|field| field.name);
    let is_requested = |path: &str| match edit.after.get(path) {
        None if derived.contains(&path) => true,
        requested => fits(schema, path, requested, live.get(path)),
    };
    // Without leaves nothing is there, and the record only has a commit to finish.
    live.is_empty() || !edit.after.is_empty() && compared.all(is_requested)
}

/// The ordinary comparison, and the commit that is owed.
pub fn diff(schema: &Schema, resource: &ResourceContext, dormant: bool) -> Diff {
    let Some(desired) = resource.goal.desired() else { return Diff::default() };
    let mut diff = compare(schema, resource, desired);
    let stages_nothing = diff.attributes.iter().all(|attribute| schema.is_live(&attribute.path));
    if resource.live().is_some() && (resource.record.is_some_and(Record::is_staged) || dormant && stages_nothing) {
        diff.pending_work.push(COMMIT.to_owned());
    }
    diff
}

/// Takes the transaction's edits back one request at a time, where discarding all that is staged would hit others.
/// Proxmox refuses a step that comes too early, so what it refuses is tried again for as long as anything succeeds.
pub async fn write_back(
    executor: &dyn StageExecutor,
    transaction: &StagedTransaction,
    reversal: impl AsyncFn(&Key, &StagedEdit) -> Result<Option<Step>>,
) -> Result<()> {
    let mut taken = Vec::new();
    loop {
        let (count, mut failure) = (taken.len(), None);
        for (key, edit) in &transaction.edits {
            let outcome = match reversal(key, edit).await {
                Ok(None) => continue,
                Ok(Some(step)) if taken.contains(&(key, step.label.clone())) => {
                    Err(Error::other(format!("{key} is still not as it was")))
                }
                Ok(Some(step)) => {
                    let (label, back) = (step.label.clone(), Step { label: format!("rolling back {key}"), ..step });
                    executor.send(transaction, back).await.map(|_| taken.push((key, label)))
                }
                Err(error) => Err(error),
            };
            failure = failure.or(outcome.err());
        }
        if taken.len() == count {
            return failure.map_or(Ok(()), Err);
        }
    }
}
