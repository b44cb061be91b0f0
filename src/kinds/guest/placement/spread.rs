//! Choosing the nodes of a group: those that have what a member needs, and room; then the one with the fewest of the
//! group; then the one with the most unassigned memory.

use std::cmp::Reverse;
use std::collections::HashMap;

use futures_util::future::join_all;

use super::capacity::{Capacity, assign};
use super::needs::Needs;
use super::{allowed, is_overridden, must_leave, stay};
use crate::kinds::guest::Guests;
use crate::kinds::guest::observe::replication_targets;
use crate::kinds::ha::Destinations;
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{Desired, GroupMember, Live, Placed, Reader};
use crate::schema::{GIB, MIB, format_size};

/// How many nodes an explanation names for one cause.
const MOST_NAMED: usize = 4;

/// The nodes that are still in question for one guest, and why the others are not.
#[derive(Clone)]
struct Shortlist<'a> {
    nodes: Vec<&'a str>,
    causes: Vec<String>,
}

impl Shortlist<'_> {
    /// Drops the nodes that `fail`. `cause` follows their names.
    fn rule_out(&mut self, cause: &str, fail: impl Fn(&str) -> bool) {
        let dropped: Vec<&str> = self.nodes.extract_if(.., |node| fail(node)).collect();
        match dropped.len() {
            0 => {}
            1..=MOST_NAMED => self.causes.push(format!("not {} ({cause})", dropped.join(", "))),
            many => self.causes.push(format!("not {many} nodes ({cause})")),
        }
    }

    /// The same, unless that would leave none. Returns whether any node passes.
    fn avoid(&mut self, cause: &str, fail: impl Fn(&str) -> bool) -> bool {
        let any_passes = self.nodes.iter().any(|node| !fail(node));
        if any_passes {
            self.rule_out(cause, fail);
        }
        any_passes
    }
}

/// One guest that needs a node.
struct Search<'a> {
    reader: &'a Reader,
    capacity: &'a Capacity,
    placed: &'a Placed,
    desired: &'a Desired,
    needs: &'a Needs,
    /// The guest, if it is to migrate.
    migrant: Option<&'a Live>,
    /// A drain keeps it from the node that it is on or is meant for.
    is_displaced: bool,
}

impl<'a> Search<'a> {
    /// The nodes that could take it. Without a drain in the way it falls back on any, whose checks then say what lacks.
    async fn suitable(&self) -> Result<Shortlist<'a>> {
        let (declared, choices) = (self.desired.attributes.texts("node"), &self.desired.choices);
        let mut list = Shortlist { nodes: self.capacity.nodes().collect(), causes: Vec::new() };
        if !self.is_displaced {
            list.nodes.retain(|node| declared.is_empty() || declared.contains(node));
        }
        let mut offers = Vec::new();
        for need in &self.needs.things {
            let met = join_all(list.nodes.iter().map(|node| need.is_met(self.reader, self.placed, node))).await;
            let having: Vec<&str> = list.nodes.iter().zip(met).filter(|(_, met)| *met).map(|(node, _)| *node).collect();
            // What no node has is hidden from the caller, or is yet to be made.
            if !having.is_empty() {
                offers.push((format!("no {need}"), having));
            }
        }
        let is_drained = |node: &str| choices.is_drained(node);
        if self.is_displaced {
            list.nodes.retain(|node| !is_drained(node));
            offers.iter().for_each(|(cause, having)| list.rule_out(cause, |node| !having.contains(&node)));
        } else {
            offers.iter().for_each(|(cause, having)| _ = list.avoid(cause, |node| !having.contains(&node)));
            list.rule_out("drained", is_drained);
        }
        if let Some(live) = self.migrant.filter(|_| choices.only_moves) {
            self.narrow_for_migration(live, &mut list).await?;
        }
        if !declared.is_empty() {
            list.avoid("not in its `node`", |node| !declared.contains(&node));
        }
        Ok(list)
    }

    async fn narrow_for_migration(&self, live: &Live, list: &mut Shortlist<'a>) -> Result<()> {
        let Some(vmid) = live.attributes.number("vmid") else { return Ok(()) };
        let cluster = self.reader.cluster();
        if let Some(destinations) = Destinations::read(self.reader, &cluster, self.placed, vmid).await? {
            for (cause, nodes) in destinations.objections(&list.nodes) {
                list.rule_out(&cause, |node| nodes.contains(&node));
            }
        }
        let replicas = replication_targets(self.reader, vmid).await?;
        list.avoid("no replica", |node| !replicas.iter().any(|replica| replica == node));
        Ok(())
    }

    /// The best of `list`, why it is, and what it is short of. `fellows` counts the group's members on each node.
    fn choose(&self, mut list: Shortlist, fellows: Option<&HashMap<String, usize>>) -> Option<Choice> {
        let Self { capacity, placed, needs, .. } = *self;
        let has_space = list.avoid("too little disk space", |node| !capacity.has_space(placed, node, needs));
        let has_memory = list.avoid("too little memory", |node| !capacity.has_memory(placed, node, needs));
        let knows_sizes = list.nodes.iter().all(|node| capacity.unassigned(placed, node).is_some());
        let node = *list.nodes.iter().min_by_key(|node| {
            let load = capacity.load(placed, node);
            let unassigned = capacity.unassigned(placed, node).filter(|_| knows_sizes);
            let fellows = fellows.and_then(|fellows| fellows.get(**node)).copied().unwrap_or_default();
            (fellows, Reverse(unassigned), load.memory, load.objects)
        })?;
        let memory = if knows_sizes { "the most unassigned memory" } else { "the least assigned memory" };
        let criterion = match (fellows, capacity.unassigned(placed, node)) {
            _ if list.nodes.len() == 1 => "placed on the only node in question".to_owned(),
            (Some(_), _) => format!("placed on the node with the fewest of its group, and then {memory}"),
            (None, Some(bytes)) if knows_sizes && bytes > 0 => {
                format!("placed on the node with {memory}, {}", rounded(bytes.try_into().unwrap_or_default()))
            }
            (None, _) => format!("placed on the node with {memory}"),
        };
        let shortage = if !has_memory {
            Some(format!(
                "no node has room for it: none in question has {} of unassigned memory",
                format_size(needs.memory)
            ))
        } else if !has_space && self.migrant.is_some() {
            // The space that a new guest takes is checked over the whole plan.
            Some("no node has room for it: none in question has as much free space as its disks may take".to_owned())
        } else {
            None
        };
        let explanation = [vec![criterion], list.causes].concat().join("; ");
        Some(Choice { node: node.to_owned(), explanation, shortage })
    }
}

struct Choice {
    node: String,
    explanation: String,
    shortage: Option<String>,
}

fn rounded(bytes: u64) -> String {
    format_size(bytes - bytes % if bytes >= 8 * GIB { GIB } else { MIB })
}

impl Guests {
    pub(in crate::kinds::guest) async fn spread(
        &self,
        reader: &Reader,
        group: &mut [GroupMember<'_>],
        placed: &mut Placed,
    ) -> Result<()> {
        let (cluster, is_group) = (reader.cluster(), group.len() > 1);
        let mut fellows: HashMap<String, usize> = HashMap::new();
        let mut homeless = Vec::new();
        for member in group.iter_mut() {
            match stay(member.desired, member.node) {
                Some(node) => {
                    if member.node.is_none() {
                        let (needs, _) = self.needs_of_new(reader, member.desired).await;
                        assign(&cluster, placed, &node, &needs);
                    }
                    *fellows.entry(node).or_default() += 1;
                }
                None if member.desired.attributes.get("node").is_some_and(|node| node.is_unknown()) => {}
                None => homeless.push(member),
            }
        }
        for member in homeless {
            self.find_node(reader, member, is_group.then_some(&fellows), placed).await?;
            if let Some(node) = &member.desired.choices.node {
                *fellows.entry(node.clone()).or_default() += 1;
            }
        }
        Ok(())
    }

    /// Also says whether the guest that it clones is known. Why that cannot be read is for the checks to say.
    async fn needs_of_new(&self, reader: &Reader, desired: &Desired) -> (Needs, bool) {
        if let Some(restoration) = self.restoration_anywhere(reader, &desired.attributes).await {
            let mut attributes = restoration.inherited;
            attributes.overlay(&desired.attributes);
            return (Needs::of_new(&reader.cluster(), &attributes, None), false);
        }
        let source = self.source(reader, &desired.attributes).await.ok().flatten().and_then(|source| source.ok());
        (Needs::of_new(&reader.cluster(), &desired.attributes, source.as_ref()), source.is_some())
    }

    /// Settles the choices of a guest that is new, has to migrate, or could not be replaced where it is.
    async fn find_node(
        &self,
        reader: &Reader,
        member: &mut GroupMember<'_>,
        fellows: Option<&HashMap<String, usize>>,
        placed: &mut Placed,
    ) -> Result<()> {
        let (cluster, desired) = (reader.cluster(), &*member.desired);
        let migrant = member.live.filter(|_| member.node.is_some_and(|node| must_leave(desired, node)));
        let needs = match migrant {
            Some(live) => Needs::of_existing(&cluster, &desired.attributes, &live.attributes),
            None => {
                let (needs, knows_source) = self.needs_of_new(reader, desired).await;
                // A linked clone of a source that is yet to be made is made beside it, unless told where.
                if desired.attributes.flag("clone.full") == Some(false) && !knows_source && allowed(desired).is_empty()
                {
                    return Ok(());
                }
                needs
            }
        };
        let is_on_drained = member.node.is_some_and(|node| desired.choices.is_drained(node));
        let is_displaced = is_overridden(desired) || is_on_drained && allowed(desired).is_empty();
        if is_displaced && let Some(tie) = &needs.tie {
            member.desired.choices.dead_end = Some(tie.clone());
            return Ok(());
        }
        let capacity = Capacity::read(reader).await?;
        let search = Search { reader, capacity: &capacity, placed, desired, needs: &needs, migrant, is_displaced };
        let list = search.suitable().await?;
        let causes = list.causes.clone();
        let Some(Choice { node, explanation, shortage }) = search.choose(list, fellows) else {
            if is_displaced || !causes.is_empty() {
                let why = [vec!["no other node can take it".to_owned()], causes].concat().join("; ");
                member.desired.choices.dead_end = Some(why);
            } else {
                // Its nodes are offline, which defers it.
                member.desired.choices.node = allowed(desired).first().map(|node| (*node).to_owned());
            }
            return Ok(());
        };
        if member.node.is_none() || migrant.is_some() {
            assign(&cluster, placed, &node, &needs);
        }
        if let Some(vmid) = migrant.and_then(|live| live.attributes.number("vmid")) {
            placed.moves.insert(Key::guest(vmid), node.clone());
        }
        let choices = &mut member.desired.choices;
        (choices.node, choices.explanation, choices.shortage) = (Some(node), Some(explanation), shortage);
        Ok(())
    }
}
