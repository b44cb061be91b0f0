//! Taking objects into a stack: their blocks go into the manifest first, and then the markers onto them.
//!
//! In that order, a run that dies in between leaves a plan that asks to adopt, never one that would destroy.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::blocks::{Claims, Instance, sections};
use super::naming::{self, Naming};
use super::select::{self, AT_ONCE, Found};
use crate::apply::{Applier, Stop};
use crate::cli::args::{ImportArgs, Target};
use crate::cli::failure::{Exit, Failure, Outcome, Result};
use crate::cli::memory::write_atomically;
use crate::cli::session::{Ledger, Session};
use crate::cli::state::allow_pending;
use crate::cli::workspace::{Variables, Workspace};
use crate::manifest::{Format, add_blocks};
use crate::model::{Address, InstanceKey, Key, Record, Selector};
use crate::plan::{Change, Consent, Id, Ownership, ownership, settled};
use crate::resource::export::Omission;
use crate::resource::{Desired, Goal, Observation, Query, ResourceContext};
use crate::state::Store;

pub struct Taking<'a> {
    pub found: &'a Found,
    pub change: Change,
    /// The manifests have its address already.
    pub bound: bool,
    /// What is added to the manifest for it, unless it is bound.
    pub instance: Option<Instance>,
}

pub enum Verdict<'a> {
    Take(Box<Taking<'a>>),
    Owned(Address),
    Refused(Failure),
}

/// The record of an object that is the stack's already, if only by its marker.
fn own<'r>(ledger: &Ledger<'r>, Found { kind, key, live, .. }: &Found) -> Option<&'r Record> {
    ledger.records.at(key).filter(|record| ownership(*kind, live, Some(record)).is_ours())
}

/// Why the object's marker may not be written, whatever address it gets.
async fn obstacle(
    session: &Session<'_>,
    ledger: &Ledger<'_>,
    found: &Found,
    change: &mut Change,
) -> Result<Option<Failure>> {
    let (Found { kind, key, live, .. }, stack) = (found, &ledger.header.stack);
    let ownership = ownership(*kind, live, ledger.records.at(key));
    if matches!(ownership, Ownership::Marked(_)) && !change.is_granted(Consent::TakeOver) {
        let failure = Failure::refusal(format!("{key} is {}, {}", live.title, ownership.describe(stack)));
        let id = Id::of(&change.address, Some(key));
        return Ok(Some(failure.hint(format!("release it there with `pxctl state rm`, or pass --take-over {id}"))));
    }
    let (cluster, observation) = (session.reader.cluster(), Observation::Present(live.clone()));
    let resource = ResourceContext::new(Goal::Mark, key, &observation, &cluster, ledger.digests);
    change.diff = kind.diff(&resource);
    if let Err(failure) = allow_pending(change) {
        return Ok(Some(failure));
    }
    kind.check(&session.reader, &resource, &mut change.diff).await?;
    Ok(change.diff.problems.first().map(|problem| Failure::new(&problem.message)))
}

/// Whether the address is still that of another object.
async fn occupant(
    session: &Session<'_>,
    ledger: &Ledger<'_>,
    found: &Found,
    address: &Address,
) -> Result<Option<Failure>> {
    let Some(former) = ledger.records.of(address, None).filter(|record| record.key != found.key) else {
        return Ok(None);
    };
    let observation = found
        .kind
        .observe(&session.reader, &Query { key: &former.key, goal: Goal::Mark, record: Some(former) })
        .await?;
    let is_held = !matches!(observation, Observation::Absent(_))
        && observation.live().is_none_or(|live| ownership(found.kind, live, Some(former)).is_ours());
    Ok(is_held.then(|| {
        Failure::refusal(format!("{address} is {} already", former.key))
            .hint("release that with `pxctl state rm` first")
    }))
}

/// What becomes of each object. Nothing is changed.
pub async fn judge<'a>(
    session: &Session<'_>,
    ledger: &Ledger<'_>,
    found: &'a [Found],
    args: &ImportArgs,
) -> Result<Vec<Verdict<'a>>> {
    let (workspace, consents) = (session.workspace, args.choices.consents());
    let mut naming = Naming::of(workspace, ledger.records);
    let first_look = async |found: &'a Found| -> Result<Verdict<'a>> {
        if let Some(record) = own(ledger, found).filter(|record| record.confirmed && naming.declares(&record.address)) {
            return Ok(Verdict::Owned(record.address.clone()));
        }
        // One of many gets its address only once it is known to be taken, so that no label is spent on the others.
        let address = match &args.id {
            Some(_) => Naming::of(workspace, ledger.records).choose(found, args.label.as_deref())?.0,
            None => naming::at(found.kind.name(), &naming::fallback(found)),
        };
        let mut change = Change::marking(address, found.kind, &found.key, &found.live, &ledger.header.stack, &consents);
        Ok(match obstacle(session, ledger, found, &mut change).await? {
            Some(failure) => Verdict::Refused(failure),
            None => Verdict::Take(Box::new(Taking { found, change, bound: false, instance: None })),
        })
    };
    let mut verdicts: Vec<Verdict> = stream::iter(found).map(first_look).buffered(AT_ONCE).try_collect().await?;
    let candidates = verdicts.iter().filter_map(|it| if let Verdict::Take(it) = it { Some(it.found) } else { None });
    let mut omissions = select::omissions(&session.reader, candidates).await?.into_iter();
    let cluster = session.reader.cluster();
    let mut claims = Claims::of(&cluster, &workspace.survey.instances);
    for verdict in &mut verdicts {
        let Verdict::Take(taking) = verdict else { continue };
        let omissions = omissions.next().unwrap_or_default();
        let refusal = match naming.choose(taking.found, args.label.as_deref()) {
            Ok((address, bound)) => {
                let refusal = occupant(session, ledger, taking.found, &address).await?;
                (taking.change.address, taking.bound) = (address, bound);
                refusal
            }
            Err(failure) => Some(failure),
        };
        let refusal = refusal.or_else(|| draft(taking, &mut claims, omissions).err());
        if let Some(failure) = refusal {
            *verdict = Verdict::Refused(failure);
        }
    }
    close_gaps(&mut verdicts);
    Ok(verdicts)
}

/// Gives an object that the manifests lack its block, provided that the next plan would then be empty.
fn draft(taking: &mut Taking, claims: &mut Claims, omissions: Vec<Omission>) -> Result<()> {
    if taking.bound {
        return Ok(());
    }
    let key = &taking.found.key;
    let block =
        claims.block(taking.found, &taking.change.address).map_err(|why| Failure::new(format!("{key}: {why}")))?;
    if let Some(work) = block.pending_work.first() {
        let failure = Failure::refusal(format!("{key} is not settled: the next plan would {work}"));
        return Err(failure.hint("finish or revert that in Proxmox, and import it then"));
    }
    taking.instance = Some(claims.admit(taking.found, block, omissions));
    Ok(())
}

/// A `count` cannot skip an index, so a new group with a gap gets its indices as the keys of a `for_each`.
fn close_gaps(verdicts: &mut [Verdict]) {
    let mut groups: HashMap<Selector, Vec<&mut Taking>> = HashMap::new();
    for verdict in verdicts {
        if let Verdict::Take(taking) = verdict
            && !taking.bound
        {
            groups.entry(taking.change.address.block()).or_default().push(taking);
        }
    }
    for mut members in groups.into_values() {
        let size = members.len();
        if members.iter().any(|it| matches!(it.change.address.key, InstanceKey::Index(index) if index as usize >= size))
        {
            for taking in &mut members {
                if let (InstanceKey::Index(index), Some(instance)) = (&taking.change.address.key, &mut taking.instance)
                {
                    instance.address.key = InstanceKey::Name(index.to_string());
                    taking.change.address = instance.address.clone();
                    // Its name no longer follows from its address.
                    instance.attributes.extend(taking.found.kind.export(&taking.found.live).remove_entry("name"));
                }
            }
        }
    }
}

#[derive(Default)]
pub struct Taken {
    pub done: BTreeSet<Key>,
    pub stopped: Vec<(Address, Stop)>,
    /// The file that got new blocks.
    pub manifest: Option<PathBuf>,
    pub differs: bool,
}

impl Taken {
    pub fn outcome(self) -> Outcome {
        let failure = |(address, why): (Address, Stop)| {
            let mut failure = Failure::from(why);
            failure.diagnostics.iter_mut().for_each(|it| it.message = format!("{address}: {}", it.message));
            failure
        };
        let (interrupted, failed): (Vec<_>, Vec<_>) =
            self.stopped.into_iter().partition(|(_, why)| matches!(why, Stop::Interrupted));
        let mut failures = failed.into_iter().map(failure).chain(interrupted.first().map(|_| Failure::interrupted()));
        let Some(mut all) = failures.next() else { return Ok(Exit::Done) };
        for other in failures {
            all.exit = if other.exit == Exit::Undecided { all.exit } else { other.exit };
            all.diagnostics.extend(other.diagnostics);
        }
        Err(all.hint("the manifest keeps every block; run the same command again to take the rest"))
    }
}

/// Adds the new blocks, and loads the manifests with them. If that fails, the file is put back.
fn write_blocks(session: &Session<'_>, takings: &[Taking], target: &Target) -> Result<(Workspace, Option<PathBuf>)> {
    let workspace = session.workspace;
    let reload = || Workspace::load(session.console, workspace.place.clone(), target, Variables::Required);
    let new: Vec<&Instance> = takings.iter().filter_map(|taking| taking.instance.as_ref()).collect();
    let Some(path) = workspace.stack.manifests.first().filter(|_| !new.is_empty()) else {
        return Ok((reload()?, None));
    };
    let before = std::fs::read(path).map_err(|error| Failure::io("read", path, error))?;
    let sections = sections(&new, |name| workspace.stack.has_local(name));
    let after = add_blocks(&before, Format::of(path).unwrap_or(Format::Yaml), &sections);
    let after = after.map_err(|why| Failure::io("add the blocks to", path, why))?;
    write_atomically(path, &after).map_err(|error| Failure::io("write", path, error))?;
    let reloaded = reload();
    if reloaded.is_err() {
        write_atomically(path, &before).map_err(|error| Failure::io("restore", path, error))?;
    }
    Ok((reloaded?, Some(path.clone())))
}

/// Writes one marker and one record. Says whether the manifest differs from the object.
async fn mark(
    (session, engine): (&Session<'_>, &Applier<'_>),
    (store, ledger): (&Store, &Ledger<'_>),
    Taking { found, change, .. }: &Taking<'_>,
    (desired, after): (&Desired, Arc<[Selector]>),
) -> std::result::Result<bool, Stop> {
    let (key, address, own) = (&found.key, &change.address, own(ledger, found));
    let record = own.cloned().or_else(|| ledger.records.at(key)?.second_attempt(address));
    let cluster = session.reader.cluster();
    // The record keeps what the object depends on, since that orders the removals once its block is gone.
    let mut links = found.kind.links(desired, &cluster);
    links.uses.extend(links.dropped_with.iter().chain(&links.follows).cloned());
    let change = Change { record, links, after, ..change.clone() };
    let observation = Observation::Present(found.live.clone());
    let resource = ResourceContext::new(Goal::Match(desired), key, &observation, &cluster, ledger.digests);
    let differences = found.kind.diff(&resource);
    let record = settled(&change, &resource, &differences, change.intended(desired, key));
    engine.mark(&change, Record { confirmed: own.is_some(), ..record.clone() }, true).await?;
    store.swap(ledger.records.of(address, None).map_or(key, |former| &former.key), &record).await?;
    engine.add_to_history("import", address, key, None).await;
    Ok(!differences.attributes.is_empty())
}

/// A block stays once marking has begun: a marker may have arrived although its request seemed to fail.
pub async fn take(
    session: &Session<'_>,
    store: &Store,
    ledger: &Ledger<'_>,
    takings: &[Taking<'_>],
    target: &Target,
) -> Result<Taken> {
    if takings.is_empty() {
        return Ok(Taken::default());
    }
    let (reloaded, manifest) = write_blocks(session, takings, target)?;
    let instances: HashMap<&Address, &Desired> =
        reloaded.survey.instances.iter().map(|(it, _)| (&it.address, it)).collect();
    let upstream = reloaded.stack.upstream_blocks().into_iter().enumerate();
    let upstream: HashMap<Selector, Arc<[Selector]>> =
        upstream.filter_map(|(node, blocks)| Some((reloaded.stack.selector(node)?, blocks))).collect();
    store.set_header(ledger.header).await?;
    let engine = session.engine(store, ledger.header, ledger.digests).silent();
    let one = async |taking: &Taking<'_>| match instances.get(&taking.change.address) {
        _ if session.console.interrupt.is_cancelled() => Err(Stop::Interrupted),
        Some(desired) => {
            let after = upstream.get(&desired.address.block()).cloned().unwrap_or_default();
            mark((session, &engine), (store, ledger), taking, (desired, after)).await
        }
        None => Err(Stop::Refused("it is not in the manifests after all".to_owned())),
    };
    let outcomes: Vec<_> = stream::iter(takings).map(one).buffered(session.workspace.parallelism).collect().await;
    let mut taken = Taken { manifest, ..Taken::default() };
    for (taking, outcome) in takings.iter().zip(outcomes) {
        match outcome {
            Ok(differs) => {
                taken.done.insert(taking.found.key.clone());
                taken.differs |= differs;
            }
            Err(why) => taken.stopped.push((taking.change.address.clone(), why)),
        }
    }
    Ok(taken)
}
