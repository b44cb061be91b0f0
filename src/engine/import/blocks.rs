//! Live objects as the blocks of a manifest.

use std::collections::{BTreeMap, HashMap};

use super::draft::draft;
use super::omissions;
use crate::kinds;
use crate::manifest::{Draft, Section};
use crate::model::{Address, InstanceKey};
use crate::resource::AnyKind;
use crate::resource::export::Omission;
use crate::schema::{Attributes, Schema, Type};

/// An instance that gets a new block, or a place in a group's.
pub struct Instance {
    pub address: Address,
    pub kind: &'static dyn AnyKind,
    pub attributes: Attributes,
    pub omissions: Vec<Omission>,
}

/// What the members of a group have in common, with a reference to `source` wherever they differ.
struct Merger<'a> {
    schema: &'a Schema,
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
                    if !keys.contains(&key.as_str()) {
                        keys.push(key);
                    }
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
                let is_slots = path.len() > 1
                    && self.schema.field(path[0]).is_some_and(|field| matches!(field.ty, Type::Slots(_)));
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
fn group(schema: &Schema, members: &[(&InstanceKey, Draft)], local: &str) -> (Draft, Option<Draft>) {
    let is_counted = matches!(members[0].0, InstanceKey::Index(_));
    let source = if is_counted { format!("local.{local}[count.index]") } else { "each.value".to_owned() };
    let mut merger = Merger { schema, source: &source, own: vec![Vec::new(); members.len()] };
    let merged = merger.merge(&[], &members.iter().map(|(_, draft)| draft).collect::<Vec<_>>());
    let varies = !merger.own[0].is_empty();
    let own = merger.own.into_iter().map(Draft::Map);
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
pub fn sections(instances: &[&Instance], has_local: impl Fn(&str) -> bool) -> Vec<Section> {
    let mut locals: Vec<(String, Draft)> = Vec::new();
    let mut sections = Vec::new();
    for kind in kinds::all() {
        // Blocks stay in the order of their first instance.
        let mut blocks: Vec<(&str, BTreeMap<&InstanceKey, Draft>)> = Vec::new();
        let mut positions = HashMap::new();
        let mut comments: HashMap<&str, Vec<String>> = HashMap::new();
        for Instance { address, attributes, omissions, .. } in
            instances.iter().filter(|it| it.kind.name() == kind.name())
        {
            comments.entry(&address.label).or_default().extend(omissions::comments(&address.key, omissions));
            let position = *positions.entry(&address.label).or_insert(blocks.len());
            if position == blocks.len() {
                blocks.push((&address.label, BTreeMap::new()));
            }
            blocks[position].1.insert(&address.key, Draft::Map(draft(kind.schema(), attributes)));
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
            let (body, local) = group(kind.schema(), &members, &name);
            locals.extend(local.map(|list| (name, list)));
            (label.to_owned(), body)
        };
        let commented = |(label, body): (String, Draft)| match comments.remove(label.as_str()) {
            Some(comments) if !comments.is_empty() => (label, Draft::Commented(comments, Box::new(body))),
            _ => (label, body),
        };
        sections.push((kind.name().to_owned(), blocks.into_iter().map(block).map(commented).collect()));
    }
    [("locals".to_owned(), locals)].into_iter().chain(sections).collect()
}
