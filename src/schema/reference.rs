//! Attributes that name other objects.

use super::{Attributes, Field, Schema};
use crate::model::{Key, KindName, Value};

/// A field's declaration that its value names other objects.
#[derive(Clone)]
pub struct Reference {
    pub target: Target,
    pub strength: Strength,
    /// A plan stops if the target is neither in the cluster nor in the manifests.
    pub must_exist: bool,
    /// The value is a reference only in a block of which this holds.
    condition: fn(&Attributes) -> bool,
    /// Setting the attribute takes one of these privileges on the target. The first is the one to grant.
    pub privileges: &'static [&'static str],
}

/// How a value leads to a key.
#[derive(Clone)]
pub enum Target {
    /// The value, or each of its members, is the ID of an object of this kind.
    Kind(KindName),
    /// The function finds the key in the text, if there is one.
    Parsed(fn(&str) -> Option<Key>),
}

/// What a reference means for its target. In every case the target is made first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    /// The target is not deleted while the reference exists.
    Holds,
    /// Proxmox drops the reference along with its target, so it is put back after a replacement.
    DroppedWith,
}

/// One object that an attribute names.
pub struct Named<'a> {
    pub path: &'a str,
    pub key: Key,
    pub reference: &'a Reference,
}

impl Field {
    /// Declares that it names objects of `kind`, which are made first, have to exist, and are not deleted under it.
    pub fn refers_to(self, kind: KindName) -> Self {
        self.reference(Target::Kind(kind), Strength::Holds)
    }

    /// Declares that it names objects of `kind`, and that Proxmox takes one out of it when that is deleted.
    pub fn dropped_with(self, kind: KindName) -> Self {
        self.reference(Target::Kind(kind), Strength::DroppedWith)
    }

    pub fn reference(mut self, target: Target, strength: Strength) -> Self {
        self.reference = Some(Reference { target, strength, must_exist: true, condition: |_| true, privileges: &[] });
        self
    }

    /// Declares that setting its reference takes one of `privileges` on the target.
    pub fn needs_on_target(self, privileges: &'static [&'static str]) -> Self {
        self.with_reference(|reference| reference.privileges = privileges)
    }

    /// Declares that Proxmox accepts its reference to something that does not exist.
    pub fn may_be_missing(self) -> Self {
        self.with_reference(|reference| reference.must_exist = false)
    }

    /// Declares that it is a reference only in a block whose attributes meet `condition`.
    pub fn only_if(self, condition: fn(&Attributes) -> bool) -> Self {
        self.with_reference(|reference| reference.condition = condition)
    }

    fn with_reference(mut self, edit: impl FnOnce(&mut Reference)) -> Self {
        debug_assert!(self.reference.is_some(), "{} refers to nothing", self.name);
        if let Some(reference) = &mut self.reference {
            edit(reference);
        }
        self
    }

    /// Whether it or a field within it can hold on to an object of `kind`.
    pub fn can_hold(&self, kind: &KindName) -> bool {
        let holds = |reference: &Reference| reference.strength == Strength::Holds && reference.is_to(kind);
        self.reference.as_ref().is_some_and(holds)
            || self.children().iter().chain(self.ty.columns()).any(|field| field.can_hold(kind))
    }

    fn add_named<'a>(&'a self, path: &'a str, value: &Value, named: &mut Vec<Named<'a>>) {
        let members = value.as_items().unwrap_or(std::slice::from_ref(value));
        if let Some(reference) = &self.reference {
            let keys = members.iter().filter_map(|member| reference.key(&member.to_text()?));
            named.extend(keys.map(|key| Named { path, key, reference }));
        }
        for column in self.ty.columns() {
            for cell in members.iter().filter_map(|row| row.as_map()?.get(column.name)) {
                column.add_named(path, cell, named);
            }
        }
    }
}

impl Reference {
    pub fn is_to(&self, kind: &KindName) -> bool {
        matches!(&self.target, Target::Kind(own) if own == kind)
    }

    fn key(&self, text: &str) -> Option<Key> {
        match &self.target {
            _ if text.is_empty() => None,
            Target::Kind(kind) => Some(Key::new(kind.clone(), text)),
            Target::Parsed(parse) => parse(text),
        }
    }
}

impl Schema {
    /// The objects that `value` names if it stands at `path`. What is not known yet names nothing.
    pub fn named_by<'a>(&'a self, path: &'a str, value: &Value) -> Vec<Named<'a>> {
        let mut named = Vec::new();
        if let Some(field) = self.field(path) {
            field.add_named(path, value, &mut named);
        }
        named
    }

    /// The objects that any of `attributes` names.
    pub fn named<'a>(&'a self, attributes: &'a Attributes) -> impl Iterator<Item = Named<'a>> {
        let named = attributes.iter().flat_map(|(path, value)| self.named_by(path, value));
        named.filter(|named| (named.reference.condition)(attributes))
    }
}
