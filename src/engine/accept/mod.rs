//! Taking drifted values into the manifests. It writes nothing to the cluster.

mod edits;
mod spelling;
mod verify;

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use edits::{Edit, Planner};

use super::lock::LockedStack;
use super::sensitive::Sensitive;
use super::{Decision, Error, Result, Workspace, write_atomically};
use crate::eval::Survey;
use crate::manifest::{Splice, splice_file};
use crate::model::{Address, FileId, Key, Record, Sources, Span, Value};
use crate::plan::{Condition, Id, OwnedObject, Reason};
use crate::resource::AttributeDiff;
use crate::schema::{Purpose, is_within};
use crate::state::{AttributeChange, HistoryEntry};

/// Why drift is not taken into the manifest.
#[derive(Clone)]
pub enum Why {
    /// An expression gives the value.
    Computed,
    /// Several instances have this block.
    Shared,
    /// The value is a YAML anchor or alias.
    Aliased,
    Secret,
    /// The manifest has a change of its own there, which has not been applied.
    Edited,
    /// No one value in the manifest stands for it.
    NotWrittenOut,
    /// Something refers to the value.
    AlsoChanges {
        address: Box<Address>,
        path: String,
    },
    /// A `count` or `for_each` depends on the value.
    ChangesInstances,
    /// The manifest would have this error.
    Invalid(String),
    /// No edit was found after which the manifest says just that.
    Unwritable,
    /// The object is lost, or cannot be read.
    Object(Box<Reason>),
}

/// Drift that stays.
pub struct Left {
    pub address: Address,
    /// Absent if it is about the whole object.
    pub path: Option<String>,
    pub place: Option<Span>,
    pub why: Why,
}

/// What an accept is about to do.
pub struct Acceptance<'a> {
    pub sources: &'a Sources,
    /// The values to take in. `before` is the cluster's, and `after` the manifest's.
    pub taken: Vec<(&'a OwnedObject, &'a AttributeDiff)>,
    pub files: BTreeMap<FileId, Vec<Splice>>,
    pub left: Vec<Left>,
}

/// Whoever reviews an accept.
#[async_trait(?Send)]
pub trait AcceptApprover {
    /// Asked before anything is changed, even if there is nothing to take in.
    async fn approve(&self, acceptance: &Acceptance<'_>) -> Result<Decision>;
}

/// What an accept has done.
pub struct AcceptOutcome {
    pub values: usize,
    pub files: usize,
    pub is_state_shared: bool,
}

impl Workspace {
    /// Writes the drifted values of what `id` names, or of the whole stack, into the manifests.
    pub async fn accept(&self, id: Option<&Id>, approver: &dyn AcceptApprover) -> Result<AcceptOutcome> {
        self.with_lock(async |locked| locked.accept(id, approver).await).await
    }

    /// How many instances have the block at each place. One whose group is not known counts as several.
    fn instances_by_block(&self) -> HashMap<Span, usize> {
        let place = |node| Some((self.stack.selector(node)?, self.stack.item(node).block()?.span));
        let places: HashMap<_, _> = (0..self.stack.graph.nodes.len()).filter_map(place).collect();
        let known = self.survey.instances.iter().map(|(desired, _)| (desired, 1));
        let mut counts = HashMap::new();
        for (desired, count) in known.chain(self.survey.stand_ins.iter().map(|desired| (desired, 2))) {
            if let Some(place) = places.get(&desired.address.block()) {
                *counts.entry(*place).or_default() += count;
            }
        }
        counts
    }

    /// Makes the splices, unless any of the files has changed since it was read.
    fn write_splices(&self, files: &BTreeMap<FileId, Vec<Splice>>) -> Result<()> {
        let mut written = Vec::new();
        for (source, splices) in files.iter().filter_map(|(file, it)| Some((self.stack.sources.get(*file)?, it))) {
            let bytes = std::fs::read(&source.path).map_err(|error| Error::io("read", &source.path, error))?;
            let changed = || {
                Error::refused(format!("nothing was changed: {} was edited meanwhile", source.path.display()))
                    .hint("run the command again")
            };
            written.push((&source.path, splice_file(&bytes, &source.text, splices).ok_or_else(changed)?));
        }
        for (path, bytes) in written {
            write_atomically(path, &bytes).map_err(|error| Error::io("write", path, error))?;
        }
        Ok(())
    }
}

impl LockedStack<'_> {
    async fn accept(&self, id: Option<&Id>, approver: &dyn AcceptApprover) -> Result<AcceptOutcome> {
        let (workspace, records) = (self.session.workspace, &self.state.records);
        let comparison = self.session.compare(&self.state, id).await?;
        let mut planner = Planner {
            workspace,
            records,
            digests: &self.state.digests,
            sensitive: Sensitive::new(workspace, &self.state.header.salt, records.iter()),
            instances: workspace.instances_by_block(),
            editors: HashMap::new(),
        };
        let (mut edits, mut left) = (Vec::new(), Vec::new());
        for object in &comparison.objects {
            if let Condition::Lost(reason) | Condition::Unknown(reason) = &object.condition {
                left.push(Left {
                    address: object.address.clone(),
                    path: None,
                    place: None,
                    why: Why::Object(reason.clone().into()),
                });
            }
            edits.extend(planner.edits(object, &mut left));
        }
        let mut accepted = Vec::new();
        for (edit, why) in verify::sift(workspace, &mut accepted, &edits.iter().collect::<Vec<_>>()) {
            let place = edit.splices.first().map(|splice| Span::new(edit.file, splice.range.clone()));
            left.push(Left { address: edit.object.address.clone(), path: Some(edit.path.clone()), place, why });
        }
        left.sort_by(|a, b| a.address.cmp(&b.address));
        let taken = accepted.iter().flat_map(|edit| {
            let is_outermost = |it: &&&AttributeDiff| {
                !edit.attributes.iter().any(|other| other.path != it.path && it.is_within(&other.path))
            };
            edit.attributes.iter().filter(is_outermost).map(|attribute| (edit.object, *attribute))
        });
        let acceptance = Acceptance {
            sources: &workspace.stack.sources,
            taken: taken.collect(),
            files: verify::by_file(&accepted),
            left,
        };
        if approver.approve(&acceptance).await? == Decision::Declined {
            return Err(Error::failed("nothing was changed"));
        }
        if !accepted.is_empty() {
            let survey = verify::evaluate(workspace, &accepted)
                .map_err(|_| Error::refused("nothing was changed: the manifests were edited meanwhile"))?;
            // Should the run end between these two, the next apply brings the records up to date.
            workspace.write_splices(&acceptance.files)?;
            self.record(&accepted, &survey).await?;
        }
        let is_state_shared = workspace.state.path().is_none();
        Ok(AcceptOutcome { values: acceptance.taken.len(), files: acceptance.files.len(), is_state_shared })
    }

    /// Records the accepted values as applied, so that the next change to them is drift from these.
    async fn record(&self, edits: &[&Edit<'_>], survey: &Survey) -> Result<()> {
        let declared: HashMap<&Address, _> =
            survey.instances.iter().map(|(it, _)| (&it.address, &it.attributes)).collect();
        let secrets = &self.session.workspace.frontend.secrets;
        let shown =
            |value: &Option<Value>| secrets.scrub_json(value.as_ref().map(Value::to_redacted_json).unwrap_or_default());
        let mut changed: BTreeMap<&Key, (Record, HistoryEntry)> = BTreeMap::new();
        for Edit { object, path: scope, attributes, .. } in edits {
            let Some((record, inspection)) = self.state.records.at(&object.key).zip(object.inspection()) else {
                continue;
            };
            let Some(declared) = inspection.instance.as_ref().and_then(|(it, _)| declared.get(&it.address)) else {
                continue;
            };
            let (record, entry) = changed.entry(&object.key).or_insert_with(|| {
                let user = self.session.connection.client.user();
                (record.clone(), HistoryEntry::new(user, "accept", &object.address, Some(&object.key)))
            });
            record.attributes.retain(|path, _| !is_within(path, scope) || declared.contains_key(path));
            for AttributeDiff { path, before: live, after: was, .. } in attributes {
                if let Some((kept, value)) = record.attributes.get_mut(path).zip(declared.get(path)) {
                    kept.value = Some(self.state.digests.store(value));
                }
                entry.attributes.push(AttributeChange { path: path.clone(), before: shown(was), after: shown(live) });
            }
            if object.kind.schema().path_for(Purpose::Node) == Some(scope)
                && let Some(memory) = &inspection.relocated
            {
                record.memory.kind = memory.clone();
            }
        }
        self.store.put(changed.values().map(|(record, _)| record)).await?;
        for (_, mut entry) in changed.into_values() {
            entry.outcome = Some("ok".to_owned());
            self.store.write_history(&mut entry).await?;
        }
        Ok(())
    }
}
