//! Live objects as the blocks of a manifest.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::select::Found;
use crate::kinds::export::{decoded, prune};
use crate::kinds::{self, Desired, Kind};
use crate::manifest::{Draft, Section};
use crate::model::{Address, InstanceKey, Key, Value};
use crate::pve::Cluster;
use crate::render::draft;
use crate::schema::Leaves;

/// What only one resource of a stack may state, such as an IP address, and which one does.
#[derive(Default)]
pub struct Claims(HashMap<Key, Address>);

impl Claims {
    pub fn of<'a>(instances: impl Iterator<Item = &'a Desired>) -> Self {
        let claims = |desired: &'a Desired| {
            let links = kinds::by_name(&desired.address.kind).map(|kind| kind.links(desired, &Cluster::default()));
            links.into_iter().flat_map(|links| links.exclusive).map(|(key, _)| (key, desired.address.clone()))
        };
        Self(instances.flat_map(claims).collect())
    }

    /// The leaves for a new block. Of two guests with one IP address, the second leaves its own unstated.
    pub fn statable(&mut self, Found { kind, live, .. }: &Found, address: &Address) -> Result<Leaves, String> {
        let (kind, mut leaves) = (*kind, kind.export(live));
        loop {
            let decoded = prune(kind, address, &mut leaves).ok_or("no manifest could state it as it is")?;
            let (lifecycle, choices, wants) = Default::default();
            let desired = Desired {
                address: address.clone(),
                leaves: decoded,
                lifecycle,
                choices,
                wants,
                folder: Path::new("").into(),
            };
            let exclusive = kind.links(&desired, &Cluster::default()).exclusive;
            match exclusive.iter().find_map(|(key, path)| Some((key, path, self.0.get(key)?))) {
                Some((_, path, _)) if kind.is_marked() && leaves.remove(path).is_some() => continue,
                Some((key, _, other)) => return Err(format!("{other} states {key} already")),
                None => self.0.extend(exclusive.into_iter().map(|(key, _)| (key, address.clone()))),
            }
            // A name that follows from the label need not be said twice.
            let mut shorter = leaves.clone();
            let is_implied = shorter.remove("name").is_some()
                && decoded_name(kind, address, &shorter) == desired.leaves.get("name").cloned();
            return Ok(if is_implied { shorter } else { leaves });
        }
    }
}

fn decoded_name(kind: &dyn Kind, address: &Address, leaves: &Leaves) -> Option<Value> {
    let (mut decoded, faults) = decoded(kind, address, leaves);
    decoded.remove("name").filter(|_| faults.is_empty())
}

/// What the members of a group have in common, with a reference to `source` wherever they differ.
struct Merger<'a> {
    source: &'a str,
    /// For each member, the values that are its own.
    own: Vec<Vec<(String, Draft)>>,
}

impl Merger<'_> {
    fn merge(&mut self, path: &[&str], drafts: &[&Draft]) -> Draft {
        let maps: Option<Vec<&Vec<(String, Draft)>>> =
            drafts.iter().map(|draft| if let Draft::Map(entries) = draft { Some(entries) } else { None }).collect();
        match (drafts, maps) {
            ([first, rest @ ..], _) if rest.iter().all(|other| other == first) => (*first).clone(),
            (_, Some(maps)) => {
                let mut keys: Vec<&str> = Vec::new();
                for (key, _) in maps.iter().copied().flatten() {
                    keys.extend((!keys.contains(&key.as_str())).then_some(key.as_str()));
                }
                let entry = |key: &str| {
                    let at = maps
                        .iter()
                        .map(|map| map.iter().find(|(name, _)| name == key).map_or(&Draft::Null, |it| &it.1));
                    (key.to_owned(), self.merge(&[path, &[key]].concat(), &at.collect::<Vec<_>>()))
                };
                Draft::Map(keys.into_iter().map(entry).collect())
            }
            _ => {
                // `disks.scsi0.size` is `scsi0_size`: a slot's name says which map it is in.
                let is_slots = path.len() > 1 && ["disks", "networks", "devices"].contains(&path[0]);
                let mut name = super::naming::label(&path[usize::from(is_slots)..].join("_"));
                while name.is_empty() || self.own[0].iter().any(|(taken, _)| *taken == name) {
                    name.push('_');
                }
                self.own.iter_mut().zip(drafts).for_each(|(own, draft)| own.push((name.clone(), (*draft).clone())));
                Draft::Expr(format!("{}.{name}", self.source))
            }
        }
    }
}

/// The one block of several instances, and for a `count` the local that lists how they differ.
fn group(members: &[(&InstanceKey, Draft)], local: &str) -> (Draft, Option<Draft>) {
    let is_counted = matches!(members[0].0, InstanceKey::Index(_));
    let source = if is_counted { format!("local.{local}[count.index]") } else { "each.value".to_owned() };
    let mut merger = Merger { source: &source, own: vec![Vec::new(); members.len()] };
    let merged = merger.merge(&[], &members.iter().map(|(_, draft)| draft).collect::<Vec<_>>());
    let (varies, own) = (!merger.own[0].is_empty(), merger.own.into_iter().map(Draft::Map));
    let name = |key: &InstanceKey| if let InstanceKey::Name(name) = key { name.clone() } else { String::new() };
    let keys = members.iter().map(|(key, _)| name(key));
    let (repeat, local) = match (is_counted, varies) {
        (true, _) => {
            (("count", Draft::Number((members.len() as i64).into())), varies.then(|| Draft::List(own.collect())))
        }
        (false, true) => (("for_each", Draft::Map(keys.zip(own).collect())), None),
        (false, false) => (("for_each", Draft::List(keys.map(Draft::Text).collect())), None),
    };
    let body = if let Draft::Map(entries) = merged { entries } else { Vec::new() };
    (Draft::Map([(repeat.0.to_owned(), repeat.1)].into_iter().chain(body).collect()), local)
}

/// The blocks for these instances, by kind. The indices of a group have to count up from 0.
pub fn sections(instances: &[(Address, &'static dyn Kind, Leaves)], has_local: impl Fn(&str) -> bool) -> Vec<Section> {
    let (mut locals, mut sections) = (Vec::<(String, Draft)>::new(), Vec::new());
    for kind in kinds::all() {
        // Blocks stay in the order of their first instance.
        let (mut blocks, mut positions) = (Vec::<(&str, BTreeMap<&InstanceKey, Draft>)>::new(), HashMap::new());
        for (address, _, leaves) in instances.iter().filter(|(address, ..)| address.kind == kind.name()) {
            let position = *positions.entry(&address.label).or_insert(blocks.len());
            blocks.extend((position == blocks.len()).then(|| (address.label.as_str(), BTreeMap::new())));
            blocks[position].1.insert(&address.key, Draft::Map(draft(kind.schema(), leaves)));
        }
        let block = |(label, members): (&str, BTreeMap<&InstanceKey, Draft>)| {
            let members = Vec::from_iter(members);
            if let [(InstanceKey::None, body)] = &members[..] {
                return (label.to_owned(), body.clone());
            }
            let mut name = label.to_owned();
            while has_local(&name) || locals.iter().any(|(taken, _)| *taken == name) {
                name = format!("{name}_{}s", kind.name());
            }
            let (body, local) = group(&members, &name);
            locals.extend(local.map(|list| (name, list)));
            (label.to_owned(), body)
        };
        sections.push((kind.name().to_owned(), blocks.into_iter().map(block).collect()));
    }
    [("locals".to_owned(), locals)].into_iter().chain(sections).collect()
}
