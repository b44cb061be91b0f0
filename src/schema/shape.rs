//! Where the objects of a kind live, and the variants that they come in.

use super::{Attributes, Field, FieldMode, Problem, Schema, Type};
use crate::model::KindName;

/// How the objects of a kind are arranged. It follows from the fields that are declared as their identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The cluster has one collection of them.
    Collection,
    /// Each node has its own, so those of an offline node cannot be read.
    PerNode,
    /// They belong to a parent, which the first fields of their identity name.
    PerParent,
    /// The cluster always has exactly one. It is never made or deleted, and only its declared attributes are managed.
    Singleton,
}

/// The attributes that go with one value of the field [`Variant::FIELD`]. One that no variant lists goes with all.
#[derive(Clone)]
pub struct Variant {
    pub name: &'static str,
    pub required: Vec<&'static str>,
    pub optional: Vec<&'static str>,
    /// The first version of Proxmox VE that has it.
    pub since: Option<(u32, u32)>,
}

impl Variant {
    /// The field that picks the variant.
    pub const FIELD: &str = "type";

    /// The attributes are names with spaces between them.
    pub fn new(name: &'static str, required: &'static str, optional: &[&'static str]) -> Self {
        let optional = optional.iter().flat_map(|names| names.split_whitespace()).collect();
        Self { name, required: required.split_whitespace().collect(), optional, since: None }
    }

    pub fn since(self, major: u32, minor: u32) -> Self {
        Self { since: Some((major, minor)), ..self }
    }

    /// As a message names an object of it: `a dir storage`.
    pub fn subject(&self, schema: &Schema) -> String {
        let article = if self.name.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
        format!("{article} {} {}", self.name, schema.name())
    }

    pub fn has(&self, name: &str) -> bool {
        self.required.contains(&name) || self.optional.contains(&name)
    }
}

impl Field {
    /// The field that picks one of a kind's [`Variant`]s. Only a new object can be of another.
    pub fn variant(names: &'static [&'static str], doc: &'static str) -> Self {
        Self::new(Variant::FIELD, Type::Enum(names), doc).mode(FieldMode::Fixed).required()
    }
}

impl Schema {
    /// The fields that together name an object, in the order in which its ID has them.
    pub fn identity(&self) -> impl Iterator<Item = &Field> {
        self.fields().iter().filter(|field| field.is_identity)
    }

    pub fn shape(&self) -> Shape {
        let is_node = |field: &Field| field.reference.as_ref().is_some_and(|it| it.is_to(&KindName::NODE));
        match self.identity().count() {
            _ if self.identity().any(is_node) => Shape::PerNode,
            _ if self.is_singleton => Shape::Singleton,
            0 | 1 => Shape::Collection,
            _ => Shape::PerParent,
        }
    }

    /// Whether its objects are always there, one in the cluster or on each node, so that none is ever deleted.
    pub fn is_singleton(&self) -> bool {
        self.is_singleton
    }

    /// The variant that a block chooses, if that is known.
    pub fn variant_of(&self, attributes: &Attributes) -> Option<&Variant> {
        let chosen = attributes.text(Variant::FIELD)?;
        self.variants.iter().find(|variant| variant.name == chosen)
    }

    /// The fields that other variants have and `variant` lacks.
    pub fn foreign_to<'a>(&'a self, variant: &'a Variant) -> impl Iterator<Item = &'a Field> {
        let is_foreign = |name: &str| !variant.has(name) && self.variants.iter().any(|other| other.has(name));
        self.fields().iter().filter(move |field| is_foreign(field.name))
    }

    /// The attributes that a block lacks, or may not have, for its variant.
    pub fn variant_problems(&self, attributes: &Attributes) -> Vec<Problem> {
        let Some(variant) = self.variant_of(attributes) else { return Vec::new() };
        let subject = variant.subject(self);
        let lacking = variant
            .required
            .iter()
            .filter(|name| attributes.get(**name).map_or(!attributes.has(name), super::is_blank));
        let lacking = lacking.map(|name| Problem::new(Variant::FIELD, format!("{subject} needs `{name}`")));
        let foreign = self.foreign_to(variant).map(|field| field.name).filter(|name| attributes.has(name));
        lacking.chain(foreign.map(|name| Problem::new(name, format!("{subject} has no `{name}`")).in_key())).collect()
    }
}
