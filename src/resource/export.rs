//! What a manifest can declare of a live object, and what it has to leave out.

use super::{AnyKind, Desired, Goal, Identity, Live, Observation, ResourceContext, row};
use crate::model::{Address, Digests, Key, Value};
use crate::pve::{Cluster, Json, JsonExt};
use crate::schema::{Attributes, Field, FieldMode, Problem, Properties, Type, decode, is_within};

/// Columns of Proxmox's listings that are no settings: they follow from other options or from other objects.
#[rustfmt::skip]
const READ_ONLY: &[&str] = &[
    "digest", "type", "errors", "checks", "order", "special", "next-run", "ipversion", "users", "tokens", "members",
    "realm-type", "tfa-locked-until", "totp-locked",
];

/// Why a block does not declare something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    NoAttribute,
    InvalidValue,
    Secret,
    /// The stack knows its value as sensitive.
    Sensitive,
    /// It was used at creation, and Proxmox has no record of it.
    CreationOnly,
    /// Another block of the stack declares the same value, which only one may.
    Duplicate,
    /// It is state or data rather than configuration.
    NotConfiguration,
    ChosenByHa,
    /// The credentials may not read it.
    Hidden,
}

/// Something that an object has and that a copy made from its block would lack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Omission {
    pub reason: Reason,
    /// An attribute or option. Never its value, which may be a secret.
    pub name: String,
}

impl Omission {
    pub fn new(name: impl Into<String>, reason: Reason) -> Self {
        Self { reason, name: name.into() }
    }
}

/// The options in a row of a listing that none of `fields` covers, those within property strings included.
pub fn unknown_options(fields: &[Field], json: &Json, derived: &[&str]) -> Vec<Omission> {
    let mut names = Vec::new();
    for (option, value) in json.as_object().into_iter().flatten() {
        let text = row::text(value).unwrap_or_default();
        match fields.iter().find(|field| field.wire == option) {
            Some(field) if matches!(field.ty, Type::Props(_)) => {
                names.extend(unknown_properties(field.name, field.children(), &field.properties(&text)));
            }
            Some(field) => {
                for text in value.rows().iter().filter_map(row::text).filter(|_| !field.ty.columns().is_empty()) {
                    names.extend(unknown_properties(field.name, field.ty.columns(), &Properties::parse(&text, "")));
                }
            }
            None if text.is_empty() || READ_ONLY.iter().chain(derived).any(|name| name == option) => {}
            None => names.push(option.clone()),
        }
    }
    names.into_iter().map(|name| Omission::new(name, Reason::NoAttribute)).collect()
}

/// The paths, below `path`, of the properties that none of `fields` covers.
pub fn unknown_properties(path: &str, fields: &[Field], properties: &Properties) -> Vec<String> {
    let unknown = properties.iter().filter(|(key, _)| fields.iter().all(|field| field.wire != *key));
    unknown.map(|(key, _)| format!("{path}.{key}")).collect()
}

/// A block that names a live object and states nothing that differs from it.
pub struct Block {
    kind: &'static dyn AnyKind,
    /// What is written.
    pub attributes: Attributes,
    /// The same, as a plan will read it.
    pub desired: Desired,
    pub omissions: Vec<Omission>,
    /// What a plan would still do for the object, such as putting a staged edit in force.
    pub pending_work: Vec<String>,
}

impl Block {
    /// Leaves out what no manifest could declare, such as a value from a newer Proxmox. That stays unmanaged.
    /// Fails with the reason if the rest is no valid block, or would name another object.
    pub fn of(
        kind: &'static dyn AnyKind,
        key: &Key,
        live: &Live,
        address: &Address,
        cluster: &Cluster,
    ) -> Result<Self, String> {
        let desired = Desired::blank(address);
        let attributes = kind.export(live);
        let mut block = Self { kind, attributes, desired, omissions: Vec::new(), pending_work: Vec::new() };
        let (observation, digests) = (Observation::Present(live.clone().into()), Digests::new(""));
        loop {
            let mut faults = block.decode();
            if faults.is_empty() {
                if kind.identity(&block.desired) != Identity::Declared(key.clone()) {
                    return Err("no manifest can name it".to_owned());
                }
                let diff =
                    kind.diff(&ResourceContext::new(Goal::Match(&block.desired), key, &observation, cluster, &digests));
                let differences = diff.attributes.iter().map(|attribute| &attribute.path);
                faults.extend(differences.map(|path| Problem::new(path, format!("a plan would change its `{path}`"))));
                block.pending_work = diff.pending_work;
            }
            let Some(fault) = faults.first() else { return Ok(block) };
            let mut is_shorter = false;
            for fault in &faults {
                is_shorter |= block.leave_out(&fault.path, Reason::InvalidValue);
            }
            if !is_shorter {
                return Err(format!("no manifest can declare it as it is: {}", fault.message));
            }
        }
    }

    /// Brings `desired` up to date with `attributes`, and returns what a manifest would be refused for.
    fn decode(&mut self) -> Vec<Problem> {
        let schema = self.kind.schema();
        let (mut decoded, mut problems) = decode(schema, &self.attributes.to_value(schema, &|_| Value::NULL));
        problems.extend(self.kind.complete(&self.desired.address, &mut decoded));
        self.desired.attributes = decoded;
        problems
    }

    /// Stops declaring `path`, unless the block needs it or it names the object. Returns whether anything went.
    pub fn leave_out(&mut self, path: &str, reason: Reason) -> bool {
        let schema = self.kind.schema();
        let is_essential = |attribute: &str| {
            let is_required = !attribute.contains('.') && schema.field(attribute).is_some_and(|field| field.required);
            is_required
                || schema.mode(attribute) == FieldMode::Setting
                || schema.field(attribute).is_some_and(|field| field.is_identity)
        };
        // A fault within a row takes the whole list.
        let is_list_of =
            |attribute: &str| is_within(path, attribute) && !schema.field(attribute).is_some_and(Field::is_branch);
        let faulty = self.attributes.keys().filter(|attribute| is_within(attribute, path) || is_list_of(attribute));
        let faulty: Vec<String> = faulty.filter(|attribute| !is_essential(attribute)).cloned().collect();
        for attribute in &faulty {
            self.attributes.remove(attribute);
            self.omissions.push(Omission::new(attribute, reason));
        }
        self.decode();
        !faulty.is_empty()
    }

    /// Leaves out a `name` that follows from the label, since it need not be said twice.
    pub fn shorten(&mut self) {
        let (attributes, decoded) = (self.attributes.clone(), self.desired.attributes.clone());
        self.attributes.remove("name");
        if !self.decode().is_empty() || self.desired.attributes != decoded {
            (self.attributes, self.desired.attributes) = (attributes, decoded);
        }
    }
}
