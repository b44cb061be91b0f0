//! Taking existing objects into a stack, or only writing them out as a manifest.

mod adopt;
mod blocks;
mod check;
mod claims;
pub(super) mod draft;
mod export;
mod find;
mod handover;
mod naming;
mod omissions;
mod pieces;
mod terraform;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use adopt::ImportOutcome;
use async_trait::async_trait;
pub use blocks::Instance;
pub use check::Candidate;
use check::Verdict;
pub use find::{AT_ONCE, Filter, Scope, Search, Skipped};
pub use handover::Work;
pub use omissions::omission_phrases;
pub use pieces::Piece;
pub use terraform::{Meaning, TerraformInstance};

use super::lock::LockedStack;
use super::sensitive::Sensitive;
use super::{Decision, Error, Frontend, Result, StackSpec, Workspace};
use crate::manifest::Format;
use crate::model::{Address, Key};
use crate::plan::Consents;

/// What an import is asked to take.
pub enum Source<'a> {
    Cluster(&'a Scope),
    /// What a state of Terraform holds, under the same names.
    Terraform(&'a [TerraformInstance]),
}

/// What the user asks of an import.
pub struct ImportRequest<'a> {
    pub source: Source<'a>,
    /// The label or address for the one object of a [`Scope::Object`].
    pub label: Option<&'a str>,
    pub consents: Consents,
}

impl ImportRequest<'_> {
    /// Whether it names one object. Whatever keeps that from being imported is an error, rather than a reason to skip.
    pub fn is_of_one_object(&self) -> bool {
        matches!(self.source, Source::Cluster(Scope::Object { .. }))
    }
}

/// What an import is about to do.
pub struct ImportProposal<'a> {
    pub stack: &'a str,
    pub candidates: Vec<Candidate<'a>>,
    pub skipped: Vec<Skipped>,
    /// What was asked for and is the stack's already.
    pub owned: Vec<(Key, Address)>,
}

/// Whoever reviews an import.
#[async_trait(?Send)]
pub trait ImportApprover {
    /// Asked before anything is changed, even if there is nothing to import.
    async fn approve(&self, proposal: &ImportProposal<'_>) -> Result<Decision>;
}

/// The manifest that has to be made, if there is none yet.
fn missing_manifest(first: &Path) -> Option<PathBuf> {
    let holds_manifests =
        || first.read_dir().into_iter().flatten().flatten().any(|it| Format::of(&it.path()).is_some());
    let path =
        if first.is_dir() { (!holds_manifests()).then(|| first.join("cluster.yaml"))? } else { first.to_owned() };
    (!path.exists()).then_some(path)
}

/// Takes objects into a stack, and adds their blocks to its first manifest. That is made if it does not exist.
pub async fn import(
    frontend: &Frontend,
    spec: StackSpec,
    request: &ImportRequest<'_>,
    approver: &dyn ImportApprover,
) -> Result<ImportOutcome> {
    let new_manifest = spec.manifests.paths.first().and_then(|first| missing_manifest(first));
    if let Some(path) = &new_manifest {
        if Format::of(path).is_none() {
            let error = Error::failed(format!("there is no {}", path.display()));
            return Err(error.hint("to have a manifest made, name it *.yaml, *.yml or *.hcl"));
        }
        std::fs::write(path, "").map_err(|error| Error::io("create", path, error))?;
    }
    let outcome = match Workspace::open(frontend, spec) {
        Ok(workspace) => workspace.with_lock(async |locked| locked.import(request, approver).await).await,
        Err(error) => Err(error),
    };
    if let Some(path) = new_manifest.filter(|path| path.metadata().is_ok_and(|file| file.len() == 0)) {
        // Nothing went into the manifest that was made for it.
        _ = std::fs::remove_file(path);
    }
    outcome
}

impl LockedStack<'_> {
    async fn import(&self, request: &ImportRequest<'_>, approver: &dyn ImportApprover) -> Result<ImportOutcome> {
        let workspace = self.session.workspace;
        let frontend = &workspace.frontend;
        let reader = &self.session.connection.reader;
        let records = &self.state.records;
        let declared = &workspace.survey.instances;
        let blocks = workspace.stack.blocks();
        let kept = records.iter().filter(|record| blocks.contains(&record.address.block())).count();
        workspace.refuse_name_clash(records.iter().count(), kept)?;

        let mut findings = match request.source {
            Source::Cluster(scope) => frontend.interruptible(scope.find(reader, records, declared)).await?,
            Source::Terraform(instances) => {
                frontend.interruptible(terraform::find(instances, reader, records, declared)).await?
            }
        };
        let handovers = match request.source {
            Source::Cluster(_) => Vec::new(),
            Source::Terraform(instances) => self.handovers(instances),
        };
        let is_handed_over = |what: &str| {
            handovers.iter().any(|it| it.instance.address == what && matches!(it.instance.meaning, Meaning::Nothing(_)))
        };
        findings.skipped.retain(|skipped| !is_handed_over(&skipped.what));
        let declared_keys: HashSet<&Key> = declared.iter().filter_map(|(_, key)| key.as_ref()).collect();
        let has_block = |key: &Key| {
            let is_recorded = records.at(key).is_some_and(|record| blocks.contains(&record.address.block()));
            is_recorded || declared_keys.contains(key)
        };
        let sensitive = Sensitive::new(workspace, &self.state.header.salt, records.iter());
        findings.withhold(&sensitive, |key| !has_block(key));

        let verdicts = frontend.interruptible(self.check_import(&findings.found, request)).await?;
        let mut proposal = ImportProposal {
            stack: &workspace.name,
            candidates: Vec::new(),
            skipped: findings.skipped,
            owned: Vec::new(),
        };
        for (found, verdict) in findings.found.iter().zip(verdicts) {
            match verdict {
                Verdict::Import(candidate) => proposal.candidates.push(*candidate),
                Verdict::Owned(address) => proposal.owned.push((found.key.clone(), address)),
                Verdict::Refused(error) if request.is_of_one_object() => return Err(error),
                Verdict::Refused(error) => proposal.skipped.push(found.skipped(error.to_string().replace('\n', "; "))),
            }
        }
        match approver.approve(&proposal).await? {
            Decision::Approved => {
                let mut outcome = self.adopt(proposal).await?;
                outcome.covered = findings.covered;
                self.hand_over(&handovers, &mut outcome).await?;
                Ok(outcome)
            }
            Decision::Declined => Err(Error::failed("nothing was imported")),
        }
    }
}
