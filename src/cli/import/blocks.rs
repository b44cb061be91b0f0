//! Live objects as the blocks of a manifest.

use std::collections::{BTreeMap, HashMap};

use super::omissions;
use super::select::Found;
use crate::kinds;
use crate::manifest::{Draft, Section};
use crate::model::{Address, InstanceKey, Key};
use crate::pve::Cluster;
use crate::render::draft;
use crate::resource::export::{Block, Omission, Reason};
use crate::resource::{Claim, Desired, Kind, Links, Proof, UniqueValue};
use crate::schema::Attributes;

/// An instance that gets a new block, or a place in a group's.
pub struct Instance {
    pub address: Address,
    pub kind: &'static dyn Kind,
    pub attributes: Attributes,
    pub omissions: Vec<Omission>,
}

/// What the instances of a stack state that bears on a new one.
pub struct Claims<'a> {
    cluster: &'a Cluster,
    /// What only one may declare, such as an IP address.
    exclusive: HashMap<UniqueValue, Address>,
    /// Their own keys.
    owned: HashMap<Key, Address>,
    /// The keys that none may have, such as the VMID that a volume bears.
    avoided: HashMap<Key, Address>,
}

impl<'a> Claims<'a> {
    pub fn of(cluster: &'a Cluster, instances: &[(Desired, Option<Key>)]) -> Self {
        let (exclusive, owned, avoided) = Default::default();
        let mut claims = Self { cluster, exclusive, owned, avoided };
        for (desired, key) in instances {
            if let Some(kind) = kinds::by_name(&desired.address.kind) {
                claims.add(&desired.address, key.as_ref(), kind.links(desired, cluster));
            }
        }
        claims
    }

    fn add(&mut self, address: &Address, key: Option<&Key>, links: Links) {
        self.owned.extend(key.map(|key| (key.clone(), address.clone())));
        self.exclusive.extend(links.claims.into_iter().map(|claim| (claim.value, address.clone())));
        self.avoided.extend(links.avoids.into_iter().map(|(key, _)| (key, address.clone())));
    }

    /// The block for an object, as it fits beside the others. Of two guests with one IP address, the second leaves
    /// its own undeclared.
    pub fn block(&self, Found { kind, key, live, .. }: &Found, address: &Address) -> Result<Block, String> {
        let mut block = Block::of(*kind, key, live, address, self.cluster)?;
        let Links { claims: exclusive, avoids, .. } = kind.links(&block.desired, self.cluster);
        if let Some(other) = self.avoided.get(key) {
            return Err(format!("{other} bears {key}, and would be destroyed with it"));
        }
        if let Some((key, other)) = avoids.iter().find_map(|(key, _)| Some((key, self.owned.get(key)?))) {
            return Err(format!("{key} is that of {other}, so this is part of that guest"));
        }
        for Claim { value: key, path } in &exclusive {
            if let Some(other) = self.exclusive.get(key)
                && !(kind.capabilities().proof() == Proof::Marker && block.leave_out(path, Reason::Duplicate))
            {
                return Err(format!("{other} states {key} already"));
            }
        }
        // Two NICs of one guest may have the same address too.
        for (index, Claim { value: key, path }) in exclusive.iter().enumerate() {
            if exclusive[..index].iter().any(|earlier| earlier.value == *key) {
                block.leave_out(path, Reason::Duplicate);
            }
        }
        Ok(block)
    }

    /// Adds a block to the stack. `omissions` are those that its kind reported.
    pub fn admit(&mut self, found: &Found, mut block: Block, mut omissions: Vec<Omission>) -> Instance {
        self.add(&block.desired.address, Some(&found.key), found.kind.links(&block.desired, self.cluster));
        block.shorten();
        omissions.append(&mut block.omissions);
        omissions.extend(found.withheld.iter().map(|path| Omission::new(path, Reason::Sensitive)));
        Instance { address: block.desired.address, kind: found.kind, attributes: block.attributes, omissions }
    }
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
pub fn sections(instances: &[&Instance], has_local: impl Fn(&str) -> bool) -> Vec<Section> {
    let (mut locals, mut sections) = (Vec::<(String, Draft)>::new(), Vec::new());
    for kind in kinds::all() {
        // Blocks stay in the order of their first instance.
        let (mut blocks, mut positions) = (Vec::<(&str, BTreeMap<&InstanceKey, Draft>)>::new(), HashMap::new());
        let mut comments: HashMap<&str, Vec<String>> = HashMap::new();
        for Instance { address, attributes, omissions, .. } in
            instances.iter().filter(|it| it.kind.name() == kind.name())
        {
            comments.entry(&address.label).or_default().extend(omissions::comments(&address.key, omissions));
            let position = *positions.entry(&address.label).or_insert(blocks.len());
            blocks.extend((position == blocks.len()).then(|| (address.label.as_str(), BTreeMap::new())));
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
            let (body, local) = group(&members, &name);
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
