//! The address that an object gets.

use std::collections::{HashMap, HashSet};

use super::find::Found;
use crate::engine::{Error, Result, Workspace};
use crate::model::{Address, InstanceKey, Key, Selector, is_identifier};
use crate::plan::Records;

/// The address that an object gets, and whether the manifests have it already.
pub enum Choice {
    Declared(Address),
    New(Address),
}

/// Hands out addresses, none of them twice.
#[derive(Default)]
pub struct Naming<'a> {
    /// The address that the manifests give each key.
    addresses: HashMap<&'a Key, &'a Address>,
    /// Instances whose key the manifests leave open.
    open: HashSet<&'a Address>,
    /// Groups whose members only a plan can tell.
    open_groups: HashSet<Selector>,
    declared: HashSet<Selector>,
    /// The keys of the state's records, by block.
    recorded: HashMap<Selector, Vec<(&'a Address, &'a Key)>>,
    given: HashSet<Address>,
    /// Each block that has been given out, with one of its instance keys.
    new_blocks: HashMap<Selector, InstanceKey>,
}

/// The address of a single block in the root module.
pub fn at(kind: &str, label: &str) -> Address {
    Address { module: Vec::new(), kind: kind.to_owned(), label: label.to_owned(), key: InstanceKey::None }
}

/// The words of `text`, as a label.
pub fn label(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// A label made of an object's kind and ID.
pub fn fallback(found: &Found) -> String {
    label(&format!("{} {}", found.kind.name(), found.key.id()))
}

impl<'a> Naming<'a> {
    pub fn of(workspace: &'a Workspace, records: &'a Records) -> Self {
        let mut naming = Self { declared: workspace.stack.blocks(), ..Self::default() };
        for (desired, key) in &workspace.survey.instances {
            match key {
                Some(key) => _ = naming.addresses.insert(key, &desired.address),
                None => _ = naming.open.insert(&desired.address),
            }
        }
        naming.open_groups = workspace.survey.stand_ins.iter().map(|member| member.address.block()).collect();
        for record in records.iter() {
            naming.recorded.entry(record.address.block()).or_default().push((&record.address, &record.key));
        }
        naming
    }

    pub fn declares(&self, address: &Address) -> bool {
        self.declared.contains(&address.block())
    }

    /// Takes `address` for a new block, or for a member of a group that this import adds.
    fn claim(&mut self, address: &Address, key: &Key) -> bool {
        let block = address.block();
        let is_alike = |other: &InstanceKey| std::mem::discriminant(other) == std::mem::discriminant(&address.key);
        let mut recorded = self.recorded.get(&block).into_iter().flatten();
        let is_free = address.module.is_empty()
            && !self.declared.contains(&block)
            && recorded.all(|(theirs, other)| *other == key || *theirs != address)
            && self.new_blocks.get(&block).is_none_or(is_alike)
            && self.given.insert(address.clone());
        if is_free {
            self.new_blocks.insert(block, address.key.clone());
        }
        is_free
    }

    /// The object's name, or else its kind and ID.
    pub fn invent(&mut self, found @ Found { kind, key, .. }: &Found) -> Result<Address> {
        let name = found.name().filter(|name| is_identifier(name) && !name.starts_with("x-")).map(str::to_owned);
        let fallback = fallback(found);
        let numbered = (2..100).map(|number| format!("{fallback}_{number}"));
        let words = Some(label(key.id())).filter(|words| is_identifier(words));
        let labels = name.into_iter().chain(words).chain([fallback.clone()]).chain(numbered);
        let address = labels.map(|label| at(kind.name(), &label)).find(|address| self.claim(address, key));
        address.ok_or_else(|| Error::failed("its usual labels are taken").hint("choose one with --as"))
    }

    /// `asked` is the label or address that the user wants for the object.
    pub fn choose(&mut self, found: &Found, asked: Option<&str>) -> Result<Choice> {
        let kind = found.kind.name();
        let key = &found.key;
        let asked = asked.map(|label| {
            let address = format!("{kind}.{label}").parse().or_else(|_| label.parse::<Address>());
            let address = address.ok().filter(|address| address.kind == kind);
            address.ok_or_else(|| Error::failed(format!("`{label}` is not a label: use letters, digits, `_` and `-`")))
        });
        let asked = asked.transpose()?;
        if let Some(declared) = self.addresses.get(key) {
            if declared.kind != kind || asked.as_ref().is_some_and(|asked| asked != *declared) {
                return Err(Error::refused(format!("the manifest gives {key} to {declared}")));
            }
            return Ok(Choice::Declared((*declared).clone()));
        }
        if let Some(open) = asked.iter().chain(&found.preferred).find(|address| self.open.remove(*address)) {
            return Ok(Choice::Declared(open.clone()));
        }
        let is_member = |address: &&Address| self.open_groups.contains(&address.block());
        if let Some(member) = found.preferred.iter().find(is_member).filter(|it| self.given.insert((*it).clone())) {
            return Ok(Choice::Declared(member.clone()));
        }
        match asked {
            Some(asked) if asked.key == InstanceKey::None && self.claim(&asked, key) => Ok(Choice::New(asked)),
            Some(asked) => Err(Error::failed(format!("{asked} is taken, or is not a block that can be added"))
                .hint("choose another label with --as")),
            None => match found.preferred.iter().find(|address| self.claim(address, key)) {
                Some(address) => Ok(Choice::New(address.clone())),
                None => Ok(Choice::New(self.invent(found)?)),
            },
        }
    }
}
