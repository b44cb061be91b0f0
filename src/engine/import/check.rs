//! Deciding which objects can be imported, and under which address. Nothing is changed here.

use std::collections::HashMap;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::ImportRequest;
use super::blocks::Instance;
use super::claims::Claims;
use super::find::{self, AT_ONCE, Found};
use super::naming::{self, Choice, Naming};
use crate::engine::lock::LockedStack;
use crate::engine::writer::require_consent_to_mark;
use crate::engine::{Error, Result};
use crate::model::{Address, InstanceKey, Record, Selector};
use crate::plan::{Change, Consent, Id, Owner, ownership};
use crate::resource::export::Omission;
use crate::resource::{Goal, Observation, Query, ResourceContext};

/// An object that can be imported.
pub struct Candidate<'a> {
    pub found: &'a Found,
    /// The change that writes its marker, with the address that it gets.
    pub change: Change,
    /// What is added to the manifest for it. `None` if the manifests have its address already.
    pub instance: Option<Instance>,
}

/// What becomes of one object.
pub enum Verdict<'a> {
    Import(Box<Candidate<'a>>),
    Owned(Address),
    Refused(Error),
}

impl LockedStack<'_> {
    /// The record of an object that is the stack's already, if only by its marker.
    pub(super) fn own_record(&self, Found { kind, key, live, .. }: &Found) -> Option<&Record> {
        self.state.records.at(key).filter(|record| ownership(*kind, live, Some(record)).is_ours())
    }

    /// Why the object's marker may not be written, whatever address it gets.
    async fn obstacle_to_marking(&self, found: &Found, change: &mut Change) -> Result<Option<Error>> {
        let Found { kind, key, live, .. } = found;
        let ownership = ownership(*kind, live, self.state.records.at(key));
        if let Some(stranger) = ownership.stranger(&self.state.header.stack, key, live)
            && stranger.owner != Owner::Nobody
            && !change.is_granted(Consent::TakeOver)
        {
            let id = Id::of(&change.address, Some(key));
            let hint = format!("stop managing it there with `pxctl state rm`, or pass --take-over {id}");
            let remedy = stranger.owner.remedy();
            return Ok(Some(Error::owned_elsewhere(stranger, remedy).hint(hint)));
        }
        let reader = &self.session.connection.reader;
        let cluster = reader.cluster();
        let observation = Observation::Present(live.clone());
        let resource = ResourceContext::new(Goal::Mark, key, &observation, &cluster, &self.state.digests);
        change.diff = kind.diff(&resource);
        if let Err(error) = require_consent_to_mark(change) {
            return Ok(Some(error));
        }
        kind.check(reader, &resource, &mut change.diff).await?;
        Ok(change.diff.problems.first().map(|problem| Error::failed(&problem.message)))
    }

    /// The refusal, if the address is still that of another object.
    async fn obstacle_at(&self, address: &Address, found: &Found) -> Result<Option<Error>> {
        let Some(former) = self.state.records.of(address, None).filter(|record| record.key != found.key) else {
            return Ok(None);
        };
        let query = Query { key: &former.key, goal: Goal::Mark, record: Some(former) };
        let observation = found.kind.observe(&self.session.connection.reader, &query).await?;
        let is_held = !matches!(observation, Observation::Absent(_))
            && observation.live().is_none_or(|live| ownership(found.kind, live, Some(former)).is_ours());
        Ok(is_held.then(|| {
            Error::refused(format!("{address} is {} already", former.key))
                .hint("stop managing that with `pxctl state rm` first")
        }))
    }

    /// The verdict as far as it does not depend on the other objects.
    async fn check_alone<'a>(
        &self,
        found: &'a Found,
        naming: &Naming<'_>,
        request: &ImportRequest<'_>,
    ) -> Result<Verdict<'a>> {
        if let Some(record) = self.own_record(found).filter(|it| it.confirmed && naming.declares(&it.address)) {
            return Ok(Verdict::Owned(record.address.clone()));
        }
        // One of many gets its address only once it is known to be taken, so that no label is spent on the others.
        let address = if request.is_of_one_object() {
            let choice = Naming::of(self.session.workspace, &self.state.records).choose(found, request.label)?;
            let (Choice::Declared(address) | Choice::New(address)) = choice;
            address
        } else {
            naming::at(found.kind.name(), &naming::fallback(found))
        };
        let stack = &self.state.header.stack;
        let mut change = Change::marking(address, found.kind, &found.key, &found.live, stack, &request.consents);
        Ok(match self.obstacle_to_marking(found, &mut change).await? {
            Some(error) => Verdict::Refused(error),
            None => Verdict::Import(Box::new(Candidate { found, change, instance: None })),
        })
    }

    /// One verdict for each object, in their order.
    pub(super) async fn check_import<'a>(
        &self,
        found: &'a [Found],
        request: &ImportRequest<'_>,
    ) -> Result<Vec<Verdict<'a>>> {
        let workspace = self.session.workspace;
        let reader = &self.session.connection.reader;
        let mut naming = Naming::of(workspace, &self.state.records);
        let checks = stream::iter(found).map(|found| self.check_alone(found, &naming, request));
        let mut verdicts: Vec<Verdict> = checks.buffered(AT_ONCE).try_collect().await?;
        let candidates =
            verdicts.iter().filter_map(|it| if let Verdict::Import(it) = it { Some(it.found) } else { None });
        let mut omissions = find::omissions(reader, candidates).await?.into_iter();
        let cluster = reader.cluster();
        let mut claims = Claims::of(&cluster, &workspace.survey.instances);
        for verdict in &mut verdicts {
            let Verdict::Import(candidate) = verdict else { continue };
            let omissions = omissions.next().unwrap_or_default();
            let refusal = match naming.choose(candidate.found, request.label) {
                Ok(Choice::Declared(address)) => {
                    candidate.change.address = address;
                    self.obstacle_at(&candidate.change.address, candidate.found).await?
                }
                Ok(Choice::New(address)) => {
                    candidate.change.address = address;
                    let obstacle = self.obstacle_at(&candidate.change.address, candidate.found).await?;
                    obstacle.or_else(|| candidate.draft_block(&mut claims, omissions).err())
                }
                Err(error) => Some(error),
            };
            if let Some(error) = refusal {
                *verdict = Verdict::Refused(error);
            }
        }
        close_gaps(&mut verdicts);
        Ok(verdicts)
    }
}

impl Candidate<'_> {
    /// Gives an object that the manifests lack its block, provided that the next plan would then be empty.
    fn draft_block(&mut self, claims: &mut Claims, omissions: Vec<Omission>) -> Result<()> {
        let key = &self.found.key;
        let block =
            claims.block(self.found, &self.change.address).map_err(|why| Error::failed(format!("{key}: {why}")))?;
        if let Some(work) = block.pending_work.first() {
            let error = Error::refused(format!("{key} has a change under way: the next plan would {work}"));
            return Err(error.hint("finish or revert that in Proxmox, and import it then"));
        }
        self.instance = Some(claims.admit(self.found, block, omissions));
        Ok(())
    }
}

/// A `count` cannot skip an index, so a new group with a gap gets its indices as the keys of a `for_each`.
fn close_gaps(verdicts: &mut [Verdict]) {
    let mut groups: HashMap<Selector, Vec<&mut Candidate>> = HashMap::new();
    for verdict in verdicts {
        if let Verdict::Import(candidate) = verdict
            && candidate.instance.is_some()
        {
            groups.entry(candidate.change.address.block()).or_default().push(candidate);
        }
    }
    for members in groups.into_values() {
        let size = members.len();
        if !members
            .iter()
            .any(|it| matches!(it.change.address.key, InstanceKey::Index(index) if index as usize >= size))
        {
            continue;
        }
        for Candidate { found, change, instance } in members {
            if let (InstanceKey::Index(index), Some(instance)) = (&change.address.key, instance) {
                instance.address.key = InstanceKey::Name(index.to_string());
                change.address = instance.address.clone();
                // Its name no longer follows from its address.
                instance.attributes.extend(found.kind.export(&found.live).remove_entry("name"));
            }
        }
    }
}
