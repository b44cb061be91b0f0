//! The plan of a drain: an ordinary one, in which the objects on one node only move and nothing else changes.

use std::collections::{HashMap, HashSet};

use super::consent::Subject;
use super::{Action, Change, Context, Id, Reason, Waiting};
use crate::kinds;
use crate::model::{Key, Record};
use crate::pve::Cluster;
use crate::resource::{AnyKind, Desired};
use crate::schema::Purpose;

/// The objects that could be placed and that the cluster lists on `node`, whoever owns them.
pub fn listed_on(cluster: &Cluster, node: &str) -> Vec<Key> {
    let placements = kinds::all().filter_map(|kind| kind.capabilities().placement);
    placements.flat_map(|placement| placement.listed_on(cluster, node)).collect()
}

/// The drain that a plan is for. In any other plan it has no objects.
pub struct Drain<'a> {
    context: &'a Context<'a>,
    /// The stack's objects on the node, and those that an earlier drain has left halfway.
    records: HashMap<&'a Key, &'a Record>,
}

/// The changes, by index, whose objects cannot leave the node, each with its reasons.
pub struct Stragglers(Vec<(usize, Vec<Reason>)>);

impl<'a> Drain<'a> {
    pub fn of(context: &'a Context<'a>) -> Self {
        let mut records = HashMap::new();
        if let Some(node) = &context.options.drain {
            let listed = listed_on(&context.reader.cluster(), node);
            let halfway = context.records.iter().filter(|record| record.memory.is_draining);
            let all = listed.iter().filter_map(|key| context.records.at(key)).chain(halfway);
            records.extend(all.map(|record| (&record.key, record)));
        }
        Self { context, records }
    }

    /// The objects that are to move, less those that the selectors leave out.
    pub fn leaving(&self) -> HashSet<Key> {
        let Context { header, options, .. } = self.context;
        let is_selected = |record: &&&Record| {
            let subject = Subject { stack: &header.stack, address: &record.address, keys: [Some(&record.key), None] };
            let names = |ids: &[Id]| ids.iter().any(|id| id.covers(subject));
            (options.targets.is_empty() || names(&options.targets)) && !names(&options.excludes)
        };
        self.records.values().filter(is_selected).map(|record| record.key.clone()).collect()
    }

    /// Tells an instance which nodes are drained, and restricts it to moving if this drain is about its object.
    pub fn prepare(&self, kind: &dyn AnyKind, desired: &mut Desired) {
        let Some(placement) = kind.capabilities().placement else { return };
        desired.choices.drained = self.context.header.drained.iter().cloned().collect();
        if self.records.is_empty() {
            return;
        }
        let record = self.context.records.of(&desired.address, None);
        let Some(record) = record.filter(|it| self.records.contains_key(&it.key) && !it.memory.is_new) else { return };
        desired.choices.only_moves = true;
        desired.lifecycle.protect = Some(record.protect);
        desired.lifecycle.retain = record.retain;
        desired.lifecycle.replace_on.clear();
        placement.restrict_to_move(desired);
    }

    /// Leaves no work in `changes` but the moves that can be made. The stragglers are set aside until the passes have
    /// run, so that nothing is deferred for coming after one.
    pub fn restrict(&self, changes: &mut Vec<Change>, waiting: &mut Vec<Waiting>) -> Stragglers {
        let mut stragglers = Vec::new();
        let Some(node) = &self.context.options.drain else { return Stragglers(stragglers) };
        changes.extend(self.unplanned(changes));
        waiting.clear();
        for (index, change) in changes.iter_mut().enumerate() {
            let outgoing = change.outgoing.as_ref().map(|outgoing| &outgoing.record.key);
            let key = outgoing.into_iter().chain(&change.key).find(|key| self.records.contains_key(key)).cloned();
            let mut unchanged = Change {
                desired: change.desired.clone(),
                block: change.block,
                down: change.down,
                ..Change::new(change.address.clone(), change.kind, change.key.clone())
            };
            // An object that turns out to be gone, or to be someone else's, is none of the drain's business.
            if key.is_some() && !matches!(change.action, Action::Create | Action::Forget) {
                let reasons = obstacles(change, node);
                if reasons.is_empty() {
                    continue;
                }
                (unchanged.key, unchanged.node) = (key, Some(node.clone()));
                stragglers.push((index, reasons));
            }
            *change = unchanged;
        }
        Stragglers(stragglers)
    }

    /// The objects on the node that no change is about, since their block waits for a value.
    fn unplanned(&self, changes: &[Change]) -> Vec<Change> {
        let outgoing = changes.iter().filter_map(|change| Some(&change.outgoing.as_ref()?.record.key));
        let planned: HashSet<&Key> = changes.iter().filter_map(|change| change.key.as_ref()).chain(outgoing).collect();
        let mut records: Vec<&&Record> = self.records.values().filter(|it| !planned.contains(&it.key)).collect();
        records.sort_by_key(|record| &record.key);
        let change = |record: &&Record| {
            Some(Change::new(record.address.clone(), kinds::by_name(&record.address.kind)?, Some(record.key.clone())))
        };
        records.into_iter().filter_map(change).collect()
    }
}

impl Stragglers {
    pub fn defer(self, changes: &mut [Change]) {
        for (index, reasons) in self.0 {
            reasons.into_iter().for_each(|reason| changes[index].defer(reason));
        }
    }
}

/// Why the object of `change` stays on `node`. There is nothing if it moves, or has left.
fn obstacles(change: &Change, node: &str) -> Vec<Reason> {
    let because = |why: String| Reason::CannotLeave { node: node.to_owned(), why };
    if matches!(change.action, Action::Conflict | Action::Deferred | Action::Adopt | Action::Overwrite) {
        return change.reasons.clone();
    }
    let Some(desired) = change.desired.as_ref().filter(|_| change.only_moves() && change.action != Action::Replace)
    else {
        return vec![because("the manifest makes, renames or removes it; apply that first".to_owned())];
    };
    let path = change.kind.schema().path_for(Purpose::Node);
    let others = change.diff.attributes.iter().filter(|it| !it.implied && Some(it.path.as_str()) != path);
    let mut whys: Vec<String> = desired.choices.dead_end.iter().cloned().collect();
    whys.extend(others.map(|it| format!("moving it would change {} too; apply that first", it.path)));
    whys.extend(change.diff.problems.iter().map(|problem| problem.message.clone()));
    whys.extend(change.dependents.iter().map(|user| format!("{} is in use by {user}", user.uses.id())));
    whys.into_iter().map(because).collect()
}
