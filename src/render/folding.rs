//! Like members of a group as one entry of a plan. What they share is said once, and nothing is left out.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::members::{Members, ranges};
use super::plan::{Body, Row, advice, aligned, place};
use super::style::{BOLD, count, paint, safe, shell_word};
use super::{CommandLine, note_text};
use crate::model::{Address, InstanceKey, Secrets};
use crate::plan::{Change, Plan};

const FEWEST_FOLDED: usize = 3;
/// With more members, a consent names their group if it can.
const MOST_IDS_LISTED: usize = 10;
const LINE_WIDTH: usize = 100;

/// Puts the items that have one likeness together, where the first of them stood. Too few stay apart.
fn gather<T, K: Eq + Hash>(items: impl Iterator<Item = T>, likeness: impl Fn(&T) -> Option<K>) -> Vec<Vec<T>> {
    let items: Vec<(Option<K>, T)> = items.map(|item| (likeness(&item), item)).collect();
    let mut positions: HashMap<&K, Vec<usize>> = HashMap::new();
    for (position, (likeness, _)) in items.iter().enumerate() {
        if let Some(likeness) = likeness {
            positions.entry(likeness).or_default().push(position);
        }
    }
    let leader = |(position, (likeness, _)): (usize, &(Option<K>, T))| {
        let alike = likeness.as_ref().and_then(|likeness| positions.get(likeness));
        alike.filter(|alike| alike.len() >= FEWEST_FOLDED).map_or(position, |alike| alike[0])
    };
    let leaders: Vec<usize> = items.iter().enumerate().map(leader).collect();
    let mut gathered: BTreeMap<usize, Vec<T>> = BTreeMap::new();
    for (leader, (_, item)) in leaders.into_iter().zip(items) {
        gathered.entry(leader).or_default().push(item);
    }
    gathered.into_values().collect()
}

/// The notes of a plan, each with the name of the instances that it is about.
pub fn notes(plan: &Plan, secrets: &Secrets) -> Vec<(String, String)> {
    let notes = plan.notes().map(|(address, note)| (address, secrets.scrub(&note_text(note, &CommandLine))));
    let fold = |alike: Vec<(&Address, String)>| {
        let addresses: Vec<&Address> = alike.iter().map(|(address, _)| *address).collect();
        let members = Members::new(addresses.clone());
        let mut name = members.name();
        if !members.are_named_exactly() {
            name += &format!(" ({})", members.labels(&addresses).join(", "));
        }
        (name, alike[0].1.clone())
    };
    gather(notes, |(address, text)| Some((address.block(), text.clone()))).into_iter().map(fold).collect()
}

/// One change, or several of one block that do the same to the same attributes.
pub struct Entry<'a> {
    plan: &'a Plan,
    pub changes: Vec<&'a Change>,
    bodies: Vec<Body>,
    members: Members<'a>,
}

/// The entries of a plan. A collision always has one of its own.
pub fn entries<'a>(plan: &'a Plan, secrets: &Secrets) -> Vec<Entry<'a>> {
    let likeness = |(change, body): &(&Change, Body)| {
        let rows: Vec<_> = body.rows.iter().map(|it| (it.path.clone(), it.remarks.clone(), it.below.clone())).collect();
        let consents: Vec<&str> = change.missing().map(|need| need.consent.flag()).collect();
        let can_fold = !change.is_collision() && change.diff.foreign.is_empty();
        can_fold.then(|| (change.address.block(), change.shown_action().name(), rows, consents))
    };
    let entry = |alike: Vec<(&'a Change, Body)>| {
        let (changes, bodies): (Vec<&Change>, Vec<Body>) = alike.into_iter().unzip();
        let members = Members::new(changes.iter().map(|change| &change.address).collect());
        Entry { plan, changes, bodies, members }
    };
    gather(plan.shown().map(|change| (change, Body::of(change, secrets))), likeness).into_iter().map(entry).collect()
}

/// `words` after `lead`, with commas, on as many lines as they take.
fn wrapped(lead: &str, words: &[String]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = lead.to_owned();
    for (position, word) in words.iter().enumerate() {
        if position > 0 && line.chars().count() + word.chars().count() > LINE_WIDTH {
            lines.push(std::mem::replace(&mut line, " ".repeat(lead.chars().count())));
        }
        line += &format!(" {word}{}", if position + 1 < words.len() { "," } else { "" });
    }
    lines.push(line);
    lines
}

impl Entry<'_> {
    pub fn first(&self) -> &Change {
        self.changes[0]
    }

    pub fn name(&self) -> String {
        self.members.name()
    }

    /// The VMIDs of its guests, as ranges.
    fn vmids(&self) -> Vec<String> {
        ranges(self.changes.iter().filter_map(|change| change.key.as_ref()?.vmid()))
    }

    /// Where its one object is, or how many it has.
    pub fn place(&self) -> String {
        if self.changes.len() == 1 { place(self.first()) } else { count(self.changes.len(), "member") }
    }

    /// The flags that give the consents which it lacks.
    pub fn flags(&self) -> Vec<String> {
        let block = self.first().address.block();
        let is_whole_group =
            || self.plan.changes.iter().filter(|change| block.matches(&change.address)).count() == self.changes.len();
        let flag = |consent| {
            let needs = self.changes.iter().flat_map(|change| change.missing()).filter(|need| need.consent == consent);
            let mut ids: Vec<String> = needs.map(|need| shell_word(&need.id)).collect();
            if ids.len() > MOST_IDS_LISTED && is_whole_group() {
                ids = vec![shell_word(&block)];
            }
            format!("{} {}", consent.flag(), ids.join(","))
        };
        self.first().missing().map(|need| flag(need.consent)).collect()
    }

    /// All that stands below its title.
    pub fn lines(&self) -> Vec<String> {
        let first = &self.bodies[0];
        if self.changes.len() == 1 {
            let needs = self.first().missing().map(|need| paint(BOLD, advice(self.first(), need))).collect();
            return [first.reasons.clone(), aligned(first.rows.clone()), first.effects.clone(), needs].concat();
        }
        let is_shared = |line: &&String| self.bodies.iter().all(|body| body.prose().any(|own| own == *line));
        let reasons: Vec<String> = first.reasons.iter().filter(is_shared).cloned().collect();
        let effects: Vec<String> = first.effects.iter().filter(is_shared).cloned().collect();
        let values: Vec<Option<String>> = (0..first.rows.len()).map(|at| self.shared_value(at)).collect();
        let own = |body: &Body| -> Vec<String> {
            let rows = body.rows.iter().zip(&values).filter(|(_, shared)| shared.is_none());
            let prose = body.prose().filter(|line| !reasons.contains(line) && !effects.contains(line));
            rows.map(|(row, _)| format!("{} {}", row.path, row.value)).chain(prose.cloned()).collect()
        };
        let roster = self.roster(self.bodies.iter().map(own).collect());
        let row = |(row, value): (&Row, &Option<String>)| Row {
            value: value.clone().unwrap_or_else(|| "(for each, below)".to_owned()),
            ..row.clone()
        };
        let rows = aligned(first.rows.iter().zip(&values).map(row).collect());
        let needs = self.flags().iter().map(|flag| paint(BOLD, format!("Needs {flag}"))).collect();
        [reasons, rows, effects, roster, needs].concat()
    }

    /// The value that every member has in one row. A placeholder stands for the member's key, if only that differs.
    fn shared_value(&self, row: usize) -> Option<String> {
        let values = || self.bodies.iter().map(|body| body.rows[row].value.as_str());
        let first = values().next()?;
        if values().all(|value| value == first) {
            return Some(first.to_owned());
        }
        let key = |change: &&Change| match self.members.key(&change.address)? {
            InstanceKey::Index(index) => Some((index.to_string(), "<index>")),
            InstanceKey::Name(name) => Some((safe(name), "<key>")),
            InstanceKey::None => None,
        };
        let keys: Vec<(String, &str)> = self.changes.iter().map(key).collect::<Option<_>>()?;
        let (first_key, placeholder) = &keys[0];
        first.match_indices(first_key.as_str()).find_map(|(at, _)| {
            let (before, after) = (&first[..at], &first[at + first_key.len()..]);
            let fits = values().zip(&keys).all(|(value, (key, _))| value == format!("{before}{key}{after}"));
            fits.then(|| format!("{before}{placeholder}{after}"))
        })
    }

    /// Which members it has and where they are. If any has something of its `own`, each gets a line.
    fn roster(&self, own: Vec<Vec<String>>) -> Vec<String> {
        if own.iter().all(Vec::is_empty) {
            return self.short_roster();
        }
        let head = |change: &&Change| format!("{} {}", self.members.label(&change.address), place(change));
        let heads: Vec<String> = self.changes.iter().map(head).map(|head| head.trim_end().to_owned()).collect();
        let width = heads.iter().map(|head| head.chars().count()).max().unwrap_or(0);
        let line =
            |(head, own): (&String, Vec<String>)| format!("{head:width$}  {}", own.join("; ")).trim_end().to_owned();
        heads.iter().zip(own).map(line).collect()
    }

    fn short_roster(&self) -> Vec<String> {
        let mut by_node: BTreeMap<Option<&str>, Vec<&Address>> = BTreeMap::new();
        for change in &self.changes {
            by_node.entry(change.node.as_deref()).or_default().push(&change.address);
        }
        let mut lines = Vec::new();
        let vmids = self.vmids();
        if !vmids.is_empty() {
            lines.extend(wrapped("VMIDs", &vmids));
        }
        let is_all_said = by_node.len() == 1 && self.members.are_named_exactly();
        for (node, addresses) in by_node {
            let labels = self.members.labels(&addresses);
            match node {
                None if is_all_said => {}
                None => lines.extend(wrapped("members", &labels)),
                Some(node) if is_all_said => lines.push(format!("all on {}", safe(node))),
                Some(node) => lines.extend(wrapped(&format!("on {}: members", safe(node)), &labels)),
            }
        }
        lines
    }
}
