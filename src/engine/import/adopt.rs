//! Taking objects into a stack: their blocks go into the manifest first, and then the markers onto them.
//!
//! In that order, a run that dies in between leaves a plan that asks to adopt, never one that would destroy.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::ImportProposal;
use super::blocks::{Instance, sections};
use super::check::Candidate;
use crate::engine::lock::LockedStack;
use crate::engine::writer::Writer;
use crate::engine::{Error, Result, Workspace, write_atomically};
use crate::manifest::{Format, add_blocks};
use crate::model::{Address, Diagnostic, Key, Marks, Record, RecordedAttribute, Selector, Value};
use crate::plan::{Change, settled};
use crate::resource::compare::MASKED_PASSWORD;
use crate::resource::{AttributeDiff, Desired, Diff, Goal, Observation, Query, ResourceContext};

/// An object that has become the stack's.
pub struct Imported {
    pub key: Key,
    pub address: Address,
    /// How people know it.
    pub title: String,
    /// The manifest differs from it.
    pub differs: bool,
}

/// What an import has done.
#[derive(Default)]
pub struct ImportOutcome {
    pub imported: Vec<Imported>,
    /// The objects that have their blocks, and could not be marked.
    pub failed: Vec<(Address, Error)>,
    /// What was asked for and was the stack's already.
    pub owned: Vec<Key>,
    /// The instances of Terraform's whose work a block has taken over, each with that block.
    pub handed_over: Vec<(String, Address)>,
    pub not_handed_over: Vec<super::Skipped>,
    /// The instances of Terraform's that are covered by a block with another key than their own, with that key.
    pub covered: Vec<(String, Key)>,
    /// The file that got new blocks.
    pub manifest: Option<PathBuf>,
    /// The state is in a database or a bucket, so that other checkouts use it too.
    pub is_state_shared: bool,
}

impl ImportOutcome {
    /// One error for all the objects that failed, if any did.
    pub fn into_result(self) -> Result<()> {
        let is_interrupted = self.failed.iter().any(|(_, error)| matches!(error, Error::Interrupted));
        let mut diagnostics = Vec::new();
        for (address, error) in self.failed.iter().filter(|(_, error)| !matches!(error, Error::Interrupted)) {
            let named = |it: Diagnostic| Diagnostic { message: format!("{address}: {}", it.message), ..it };
            diagnostics.extend(error.diagnostics().into_iter().map(named));
        }
        let error = if is_interrupted {
            diagnostics.extend(Error::Interrupted.diagnostics());
            Error::InterruptedPartway(diagnostics)
        } else if diagnostics.is_empty() {
            return Ok(());
        } else if self.failed.iter().all(|(_, error)| error.is_refusal()) {
            Error::Refused(diagnostics)
        } else {
            Error::Failed(diagnostics)
        };
        Err(error.hint("the manifest keeps every block; run the same command again to take the rest"))
    }
}

/// Adds blocks to a manifest, and opens the stack with them. If that fails, the file is put back.
fn write_blocks(workspace: &Workspace, path: &Path, instances: &[&Instance]) -> Result<Workspace> {
    let before = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
    let sections = sections(instances, |name| workspace.stack.has_local(name));
    let after = add_blocks(&before, Format::of(path).unwrap_or(Format::Yaml), &sections);
    let after = after.map_err(|why| Error::io("add the blocks to", path, why))?;
    write_atomically(path, &after).map_err(|error| Error::io("write", path, error))?;
    let reopened = workspace.reopen();
    if reopened.is_err() {
        write_atomically(path, &before).map_err(|error| Error::io("restore", path, error))?;
    }
    reopened
}

impl LockedStack<'_> {
    /// A block stays once marking has begun: a marker may have arrived although its request seemed to fail.
    pub(super) async fn adopt(&self, proposal: ImportProposal<'_>) -> Result<ImportOutcome> {
        let workspace = self.session.workspace;
        let candidates = &proposal.candidates;
        let mut outcome = ImportOutcome {
            owned: proposal.owned.into_iter().map(|(key, _)| key).collect(),
            is_state_shared: workspace.state.path().is_none(),
            ..ImportOutcome::default()
        };
        if candidates.is_empty() {
            return Ok(outcome);
        }
        let new: Vec<&Instance> = candidates.iter().filter_map(|candidate| candidate.instance.as_ref()).collect();
        outcome.manifest = workspace.stack.manifests.first().filter(|_| !new.is_empty()).cloned();
        let Workspace { stack, survey, .. } = match &outcome.manifest {
            Some(path) => write_blocks(workspace, path, &new)?,
            None => workspace.reopen()?,
        };
        // Of a group whose members only a plan can tell, all that is known is what they share.
        let member = |Candidate { change, .. }: &Candidate| {
            let any = survey.stand_ins.iter().find(|any| any.address.block() == change.address.block())?;
            Some(Desired { address: change.address.clone(), ..any.clone() })
        };
        let members: Vec<Desired> = candidates.iter().filter_map(member).collect();
        let known = survey.instances.iter().map(|(desired, _)| desired);
        let instances: HashMap<&Address, &Desired> = members.iter().chain(known).map(|it| (&it.address, it)).collect();
        let upstream = stack.upstream_blocks().into_iter().enumerate();
        let upstream: HashMap<Selector, Arc<[Selector]>> =
            upstream.filter_map(|(node, blocks)| Some((stack.selector(node)?, blocks))).collect();
        self.store.set_header(&self.state.header).await?;
        let writer = self.writer().silent();
        let adopt_one = async |candidate: &Candidate<'_>| match instances.get(&candidate.change.address) {
            _ if workspace.frontend.interrupt.is_cancelled() => Err(Error::Interrupted),
            Some(desired) => {
                let after = upstream.get(&desired.address.block()).cloned().unwrap_or_default();
                self.mark_and_record(&writer, candidate, desired, after).await
            }
            None => Err(Error::refused("it is not in the manifests after all")),
        };
        let results: Vec<_> =
            stream::iter(candidates).map(adopt_one).buffered(workspace.spec.parallelism).collect().await;
        for (candidate, result) in candidates.iter().zip(results) {
            match result {
                Ok(imported) => outcome.imported.push(imported),
                Err(error) => outcome.failed.push((candidate.change.address.clone(), error)),
            }
        }
        Ok(outcome)
    }

    /// Writes one marker and one record. `after` has the blocks that the object's block refers to.
    async fn mark_and_record(
        &self,
        writer: &Writer<'_>,
        Candidate { found, change, .. }: &Candidate<'_>,
        desired: &Desired,
        after: Arc<[Selector]>,
    ) -> Result<Imported> {
        let key = &found.key;
        let address = &change.address;
        let records = &self.state.records;
        let own = self.own_record(found);
        let record = own.cloned().or_else(|| records.at(key)?.second_attempt(address));
        let cluster = self.session.connection.reader.cluster();
        // The record keeps what the object depends on, since that orders the removals once its block is gone.
        let mut links = found.kind.links(desired, &cluster);
        links.uses.extend(links.dropped_with.iter().chain(&links.follows).cloned());
        let change = Change { record, links, after, ..change.clone() };
        let observation = Observation::Present(found.live.clone());
        let resource = ResourceContext::new(Goal::Match(desired), key, &observation, &cluster, &self.state.digests);
        let differences = found.kind.diff(&resource);
        let mut record = settled(&change, &resource, &differences, change.intended(desired, key));
        // Proxmox never gives these back. With the digest of what Terraform set, a plan can tell whether they differ.
        for (path, value) in found.secrets.iter().filter(|(path, _)| desired.attributes.has(path)) {
            // bpg's state has only the mask of a guest's password. The converted code is what set it.
            let declared = desired.attributes.text(path).filter(|_| value == MASKED_PASSWORD);
            let value =
                Some(self.state.digests.store(&Value::from(declared.unwrap_or(value)).marked(Marks::SENSITIVE)));
            record.attributes.entry((*path).to_owned()).or_insert(RecordedAttribute { value, written: false });
        }
        writer.mark(&change, Record { confirmed: own.is_some(), ..record.clone() }).await?;
        self.store.swap(records.of(address, None).map_or(key, |former| &former.key), &record).await?;
        writer.add_to_history("import", address, key, None).await;
        let is_recorded = |path: &str| found.secrets.iter().any(|(secret, _)| *secret == path);
        let is_known = |it: &AttributeDiff| it.after.as_ref().is_none_or(|value| value.awaits().is_none());
        let shows = |diff: &Diff| diff.attributes.iter().any(|it| is_known(it) && !is_recorded(&it.path));
        let mut differs = shows(&differences);
        // It was read without its block, and how some kinds read an object depends on what is declared.
        let (reader, goal) = (&self.session.connection.reader, Goal::Match(desired));
        if differs && let Ok(again) = found.kind.observe(reader, &Query { key, goal, record: Some(&record) }).await {
            differs = shows(&found.kind.diff(&ResourceContext::new(goal, key, &again, &cluster, &self.state.digests)));
        }
        Ok(Imported { key: key.clone(), address: address.clone(), title: found.live.title.clone(), differs })
    }
}
