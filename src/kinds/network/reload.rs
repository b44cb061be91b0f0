//! Committing a node's staged interfaces, and telling pxctl's edits there from those of others.
//!
//! Proxmox says only whether anything is staged, not by whom. So a transaction begins with a picture of every
//! interface, and whatever departs from that and from pxctl's recorded edits is someone else's.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::edit::{Move, fits, recorded_values, write_back};
use super::handover::{claims, returns};
use super::node::{self, Interface, Network};
use super::port::Removals;
use super::{INTERFACE, interface, layering, reload_impact};
use crate::model::{Key, KindMemory, KindName, RecordedValues, StagedEdit, stored_as};
use crate::pve::{Error, Json, Request, Result, route};
use crate::resource::{AttributeDiff, Member, Reader, Stage, StageError, StageExecutor, StagedTransaction, Step};
use crate::schema::Problem;

/// A node's interfaces as they were when a transaction began.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Baseline {
    /// By name.
    #[serde(rename = "baseline", with = "stored_as::json")]
    interfaces: Option<BTreeMap<String, RecordedValues>>,
    /// Someone else's edits were staged already.
    #[serde(with = "stored_as::flag")]
    mixed: bool,
}

/// Among recorded values, the options that no field covers.
const REST: &str = "rest";
/// Among recorded values, that it is a physical port in an OVS bridge.
const OVS_PORT: &str = "ovs_port";
/// Proxmox sets or drops these when other options change.
const FOLLOWERS: &[&str] =
    &["bridge_vids", "bond_mode", "bond_primary", "bond_xmit_hash_policy", "vlan_id", "vlan_raw_device"];

pub struct Reloads;

pub fn area(node: &str) -> Key {
    Key::new(KindName::new("network"), node)
}

/// Whether an interface is as it was, apart from `edit`.
fn is_explained(was: Option<&RecordedValues>, now: Option<&Interface>, edit: Option<&StagedEdit>) -> bool {
    let Some(now) = now else { return was.is_none() || edit.is_some_and(|edit| edit.deleted) };
    // Proxmox wipes a port that leaves its bridge.
    if was.is_some_and(|was| was.contains_key(OVS_PORT)) && !now.is_ovs_port() {
        return true;
    }
    let explained = |path: &str| {
        let value = now.attributes.get(path);
        let written = |edit: &StagedEdit| {
            edit.explains(&INTERFACE, path, value) || FOLLOWERS.contains(&path) && !edit.after.contains_key(path)
        };
        // Writing the file starts every port of a bond.
        let follows = path == "node" || path == "autostart" && now.attributes.text("type") == Some("eth");
        follows || fits(&INTERFACE, path, was.and_then(|was| was.get(path)), value) || edit.is_some_and(written)
    };
    // The lines of a stanza go with its address.
    let drops_stanza =
        |edit: &StagedEdit| ["cidr", "cidr6"].iter().any(|path| edit.after.get(*path) == Some(&Json::Null));
    let is_rest_explained = match edit {
        Some(edit) if edit.creates() || edit.deleted => now.omissions().is_empty(),
        Some(edit) if drops_stanza(edit) => true,
        _ => false,
    };
    let same_rest = was.and_then(|was| was.get(REST)).is_some_and(|rest| *rest == now.rest());
    (same_rest || is_rest_explained) && INTERFACE.fields().iter().all(|field| explained(field.name))
}

/// An interface that someone else has edited since the transaction began.
fn meddled(network: &Network, transaction: &StagedTransaction) -> Option<String> {
    let baseline = transaction.memory.decode::<Baseline>().interfaces.unwrap_or_default();
    let names: BTreeSet<&String> = baseline.keys().chain(network.interfaces.keys()).collect();
    let edit = |name: &str| transaction.edits.get(&node::key(transaction.area.id(), name));
    let mut names = names.into_iter().filter(|_| !network.changes.is_empty());
    names.find(|name| !is_explained(baseline.get(*name), network.interfaces.get(*name), edit(name))).cloned()
}

fn is_all_ours(network: &Network, transaction: &StagedTransaction) -> bool {
    !transaction.edits.is_empty()
        && !transaction.memory.decode::<Baseline>().mixed
        && meddled(network, transaction).is_none()
}

/// All that is staged on a node, unless it is all pxctl's.
pub fn foreign(network: &Network, node: &str, transaction: Option<&StagedTransaction>) -> Option<AttributeDiff> {
    let ours = transaction.is_some_and(|transaction| is_all_ours(network, transaction));
    (!network.changes.is_empty() && !ours).then(|| network.staged(node))
}

/// Stages a part of a member's change ahead of its turn, because another member's write depends on it.
async fn stage_early(
    executor: &dyn StageExecutor,
    transaction: &mut StagedTransaction,
    member: &Member<'_>,
    changes: Vec<AttributeDiff>,
) -> Result<()> {
    let (reader, (node, name)) = (executor.reader(), node::split(member.key));
    let network = Network::read(reader, node).await?;
    let Some((own, first)) = network.interfaces.get(name).zip(changes.first()) else { return Ok(()) };
    let label = format!("freeing the {} of {name}", first.path);
    let before = Some(recorded_values(reader, &own.attributes, member.record));
    let edit = transaction.edits.entry(member.key.clone()).or_insert(StagedEdit { before, ..StagedEdit::default() });
    edit.note(&changes);
    if let Some(step) = interface::step((node, name), &network, &Move::Update(changes)) {
        executor.send(transaction, Step { label, ..step }).await?;
    }
    Ok(())
}

#[async_trait(?Send)]
impl Stage for Reloads {
    fn name(&self) -> &'static str {
        "network"
    }

    fn area(&self, object: &Key) -> Key {
        area(node::split(object).0)
    }

    async fn foreign(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        _: &[StagedTransaction],
    ) -> Result<Vec<AttributeDiff>> {
        let node = transaction.area.id();
        if !reader.cluster().nodes.contains_key(node) {
            return Ok(Vec::new());
        }
        Ok(Vec::from_iter(foreign(&*Network::read(reader, node).await?, node, Some(transaction))))
    }

    async fn check(&self, reader: &Reader, area: &Key, members: &[Member]) -> Result<Vec<(Key, Problem)>> {
        if !reader.cluster().nodes.contains_key(area.id()) {
            return Ok(Vec::new());
        }
        let network = Network::read(reader, area.id()).await?;
        let removals = Removals::of(&network, members);
        let members = &removals.as_edits(members);
        let refused = claims(&network, members).into_iter().filter(|claim| claim.yielder(members).is_none());
        Ok(refused.map(|claim| claim.problem()).chain(layering::problems(&network, members)).collect())
    }

    async fn interruptions(
        &self,
        reader: &Reader,
        transaction: &StagedTransaction,
        members: &[Member],
        spared: &HashSet<Key>,
    ) -> Result<Vec<(Key, String)>> {
        if !reader.cluster().nodes.contains_key(transaction.area.id()) {
            return Ok(Vec::new());
        }
        reload_impact::interruptions(reader, transaction, members, spared).await
    }

    async fn open(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
        members: &[Member],
    ) -> std::result::Result<(), StageError> {
        let (reader, node) = (executor.reader(), transaction.area.id().to_owned());
        let mut network = Network::read(reader, &node).await?;
        let others = Vec::from_iter(foreign(&network, &node, Some(transaction)));
        executor.approve(&others)?;
        if network.changes.is_empty() {
            transaction.edits.clear();
        }
        let removals = Removals::of(&network, members);
        let members = &removals.as_edits(members);
        let record = |name: &str| members.iter().find(|member| node::split(member.key).1 == name)?.record;
        let recorded = network.interfaces.iter().map(|(name, own)| {
            let mut values = recorded_values(reader, &own.attributes, record(name));
            values.insert(REST.to_owned(), own.rest().into());
            if own.is_ovs_port() {
                values.insert(OVS_PORT.to_owned(), true.into());
            }
            (name, values)
        });
        let baseline = Baseline {
            interfaces: Some(recorded.map(|(name, values)| (name.clone(), values)).collect()),
            mixed: !others.is_empty(),
        };
        transaction.memory = KindMemory::encode(&baseline);
        executor.save(transaction).await?;
        for (member, change) in layering::early_mtus(&network, members) {
            stage_early(executor, transaction, member, vec![change]).await?;
            network = Network::read(reader, &node).await?;
        }
        for _ in 0..claims(&network, members).len() {
            let claims = claims(&network, members);
            let release = claims.iter().find_map(|claim| claim.yielder(members).zip(claim.release(&network)));
            let Some((holder, changes)) = release else { break };
            stage_early(executor, transaction, holder, changes).await?;
            network = Network::read(reader, &node).await?;
        }
        Ok(())
    }

    async fn commit(
        &self,
        executor: &dyn StageExecutor,
        transaction: &mut StagedTransaction,
    ) -> std::result::Result<(), StageError> {
        let (reader, node) = (executor.reader(), transaction.area.id());
        if let Some(name) = meddled(&*Network::read(reader, node).await?, transaction) {
            return Err(StageError::Refused(format!("someone's pending change of {name} on {node} would take effect")));
        }
        let step =
            Step::new(format!("reloading the network of {node}"), Request::put(route!("/nodes/{}/network", node)));
        // A reload may well cut the connection that asked for it, and then the node tells whether it happened.
        match executor.send(transaction, step.task(node, "networking")).await {
            Ok(_) => Network::after_reload(reader, node).await.map(drop)?,
            Err(Error::Unanswered { .. }) if Network::after_reload(reader, node).await?.changes.is_empty() => {}
            Err(error) => return Err(Error::other(format!("reloading the network of {node} failed: {error}")).into()),
        }
        Ok(())
    }

    async fn undo(&self, executor: &dyn StageExecutor, transaction: &mut StagedTransaction) -> Result<bool> {
        if transaction.edits.is_empty() {
            return Ok(false);
        }
        let (reader, node) = (executor.reader(), transaction.area.id());
        let network = Network::read(reader, node).await?;
        if network.changes.is_empty() {
            return Ok(false);
        }
        if is_all_ours(&network, transaction) {
            let request = Request::delete(route!("/nodes/{}/network", node));
            executor.send(transaction, Step::new(format!("rolling back the network of {node}"), request)).await?;
            return Ok(true);
        }
        let giving_back = async |key: &Key, edit: &StagedEdit| {
            let (network, place) = (Network::read(reader, node).await?, node::split(key));
            let now = network.interfaces.get(place.1).map(|own| &own.attributes);
            let mut attributes = now.zip(edit.before.as_ref()).map(|(now, was)| returns(now, was)).unwrap_or_default();
            attributes.retain(|attribute| edit.after.contains_key(&attribute.path));
            Ok(interface::step(
                place,
                &network,
                &if attributes.is_empty() { Move::None } else { Move::Update(attributes) },
            ))
        };
        write_back(executor, transaction, giving_back).await?;
        let reversal = async |key: &Key, edit: &StagedEdit| {
            let (network, place) = (Network::read(reader, node).await?, node::split(key));
            let now = network.interfaces.get(place.1).map(|own| &own.attributes);
            Ok(interface::step(place, &network, &edit.reversal(&INTERFACE, now, None)?))
        };
        write_back(executor, transaction, reversal).await.map(|()| true)
    }
}
