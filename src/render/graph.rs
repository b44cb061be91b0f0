//! A plan as a graph. Edges join blocks, not instances, so a group after a group is one edge.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::style::safe;
use crate::eval::Stack;
use crate::model::{Key, Selector};
use crate::plan::{Action, Change, Plan};

struct Member {
    name: String,
    action: Action,
}

pub struct Picture {
    /// Each block's name and instances.
    blocks: Vec<(String, Vec<Member>)>,
    /// From a block to one that waits for it.
    edges: BTreeSet<(usize, usize)>,
}

/// The fill of a node. Its text names the action too, so nothing rests on colour alone.
fn colour(action: Action) -> &'static str {
    match action {
        Action::Create => "#b7e4c7",
        Action::Update => "#ffe8a3",
        Action::Replace | Action::Destroy | Action::Rollback | Action::DeleteSnapshot | Action::Restore => "#f8b4b4",
        Action::Move | Action::Forget | Action::Snapshot | Action::Backup => "#b3e5f5",
        Action::Adopt => "#ffc785",
        Action::Overwrite | Action::Conflict => "#ff8080",
        Action::Deferred => "#dddddd",
        Action::Keep => "#ffffff",
    }
}

impl Member {
    fn lines(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain((self.action != Action::Keep).then(|| self.action.name()))
    }
}

impl Picture {
    pub fn of(plan: &Plan, stack: &Stack) -> Self {
        let changes = || plan.changes.iter().filter(|change| change.selected);
        let mut members: BTreeMap<Selector, Vec<Member>> = BTreeMap::new();
        let mut providers: HashMap<&Key, BTreeSet<Selector>> = HashMap::new();
        for change in changes() {
            let member = Member { name: safe(&change.address), action: change.shown_action() };
            members.entry(change.address.block()).or_default().push(member);
            for key in change.key.iter().chain(&change.links.provides) {
                providers.entry(key).or_default().insert(change.address.block());
            }
        }
        let upstream = stack.upstream_blocks();
        let mut pairs: Vec<(&Selector, Selector)> = Vec::new();
        for (waiting, block) in plan.shown_waiting().filter_map(|it| Some((it, stack.selector(it.node)?))) {
            members
                .entry(block.clone())
                .or_default()
                .push(Member { name: safe(&waiting.name), action: Action::Deferred });
            pairs.extend(upstream[waiting.node].iter().map(|earlier| (earlier, block.clone())));
        }
        for change @ Change { links, .. } in changes() {
            let removed = change.outgoing.iter().filter(|_| change.is_removal()).map(|outgoing| &outgoing.record);
            let used = links.uses.iter().chain(&links.follows).chain(&links.dropped_with);
            let makers = used.chain(removed.clone().flat_map(|it| &it.uses)).filter_map(|key| providers.get(key));
            let earlier = change.after.iter().chain(removed.flat_map(|record| &record.after)).chain(makers.flatten());
            pairs.extend(earlier.map(|earlier| (earlier, change.address.block())));
        }
        let numbers: HashMap<&Selector, usize> = members.keys().zip(0..).collect();
        let numbered = pairs.iter().filter_map(|(from, to)| Some((*numbers.get(from)?, *numbers.get(to)?)));
        let edges = numbered.filter(|(from, to)| from != to).collect();
        Self { blocks: members.into_iter().map(|(block, members)| (safe(block), members)).collect(), edges }
    }

    fn is_group(&self, block: usize) -> bool {
        self.blocks[block].1.len() > 1
    }

    pub fn dot(&self) -> String {
        let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let mut text =
            String::from("digraph {\n  rankdir=LR; compound=true\n  node [shape=box, style=\"rounded,filled\"]\n");
        for (block, (name, members)) in self.blocks.iter().enumerate() {
            let indent = if self.is_group(block) { "    " } else { "  " };
            let node = |(index, member): (usize, &Member)| {
                let label = member.lines().map(escaped).collect::<Vec<_>>().join("\\n");
                format!("{indent}n{block}_{index} [label=\"{label}\", fillcolor=\"{}\"]\n", colour(member.action))
            };
            let nodes: String = members.iter().enumerate().map(node).collect();
            text += &match self.is_group(block) {
                true => format!("  subgraph cluster_{block} {{\n    label=\"{}\"\n{nodes}  }}\n", escaped(name)),
                false => nodes,
            };
        }
        for (from, to) in &self.edges {
            let ends = [("ltail", from), ("lhead", to)].into_iter().filter(|(_, block)| self.is_group(**block));
            let ends: String = ends.map(|(end, block)| format!(" [{end}=cluster_{block}]")).collect();
            text += &format!("  n{from}_0 -> n{to}_0{ends}\n");
        }
        text + "}\n"
    }

    pub fn mermaid(&self) -> String {
        let entity = |c: char| match c.is_ascii_punctuation() && !"._-[]".contains(c) {
            true => format!("#{};", u32::from(c)),
            false => c.to_string(),
        };
        let escaped = |text: &str| text.chars().map(entity).collect::<String>();
        let id = |block: usize| if self.is_group(block) { format!("g{block}") } else { format!("n{block}_0") };
        let mut text = String::from("flowchart LR\n");
        for (block, (name, members)) in self.blocks.iter().enumerate() {
            let indent = if self.is_group(block) { "    " } else { "  " };
            let node = |(index, member): (usize, &Member)| {
                let label = member.lines().map(escaped).collect::<Vec<_>>().join("<br>");
                format!("{indent}n{block}_{index}[\"{label}\"]:::{}\n", member.action.name())
            };
            let nodes: String = members.iter().enumerate().map(node).collect();
            text += &match self.is_group(block) {
                true => format!("  subgraph g{block}[\"{}\"]\n{nodes}  end\n", escaped(name)),
                false => nodes,
            };
        }
        text.extend(self.edges.iter().map(|(from, to)| format!("  {} --> {}\n", id(*from), id(*to))));
        let actions: BTreeSet<Action> =
            self.blocks.iter().flat_map(|(_, members)| members).map(|it| it.action).collect();
        text.extend(actions.into_iter().map(|it| format!("  classDef {} fill:{},color:#000\n", it.name(), colour(it))));
        text
    }
}
