//! What a manifest can state of a live object, and what it has to leave out.

use std::path::Path;

use super::{Case, Desired, Goal, Identity, Kind, Live, Seen, row};
use crate::model::{Address, Digests, Key, Value};
use crate::pve::{Cluster, Json, JsonExt};
use crate::schema::{Field, Leaves, Problem, Properties, Role, Type, decode, is_within};

/// Columns of Proxmox's listings that are no settings: they follow from other options or from other objects.
#[rustfmt::skip]
const READ_ONLY: &[&str] = &[
    "digest", "type", "errors", "checks", "order", "special", "next-run", "ipversion", "users", "tokens", "members",
    "realm-type", "tfa-locked-until", "totp-locked",
];

/// Why a block does not state something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    NoAttribute,
    InvalidValue,
    Secret,
    /// The stack knows its value as sensitive.
    Sensitive,
    /// It was used at creation, and Proxmox has no record of it.
    CreationOnly,
    /// Another block of the stack states the same value, which only one may.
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
pub(super) fn unknown_options(fields: &[Field], json: &Json, derived: &[&str]) -> Vec<Omission> {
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
pub(super) fn unknown_properties(path: &str, fields: &[Field], properties: &Properties) -> Vec<String> {
    let unknown = properties.iter().filter(|(key, _)| fields.iter().all(|field| field.wire != *key));
    unknown.map(|(key, _)| format!("{path}.{key}")).collect()
}

/// A block that names a live object and states nothing that differs from it.
pub struct Block {
    kind: &'static dyn Kind,
    /// What is written.
    pub leaves: Leaves,
    /// The same, as a plan will read it.
    pub desired: Desired,
    pub omissions: Vec<Omission>,
    /// What a plan would still do for the object, such as putting a staged edit in force.
    pub pending_work: Vec<String>,
}

impl Block {
    /// Leaves out what no manifest could state, such as a value from a newer Proxmox. That stays unmanaged.
    /// Fails with the reason if the rest is no valid block, or would name another object.
    pub fn of(
        kind: &'static dyn Kind,
        key: &Key,
        live: &Live,
        address: &Address,
        cluster: &Cluster,
    ) -> Result<Self, String> {
        let (lifecycle, choices, wants) = Default::default();
        let (address, folder) = (address.clone(), Path::new("").into());
        let desired = Desired { address, leaves: Leaves::default(), lifecycle, choices, wants, folder };
        let leaves = kind.export(live);
        let mut block = Self { kind, leaves, desired, omissions: Vec::new(), pending_work: Vec::new() };
        let (seen, digests) = (Seen::Present(live.clone().into()), Digests::new(""));
        loop {
            let mut faults = block.decode();
            if faults.is_empty() {
                if kind.identity(&block.desired) != Identity::Stated(key.clone()) {
                    return Err("no manifest can name it".to_owned());
                }
                let diff = kind.diff(&Case::new(Goal::Match(&block.desired), key, &seen, cluster, &digests));
                let differences = diff.leaves.iter().map(|leaf| &leaf.path);
                faults.extend(differences.map(|path| Problem::new(path, format!("a plan would change its `{path}`"))));
                block.pending_work = diff.chores;
            }
            let Some(fault) = faults.first() else { return Ok(block) };
            let mut is_shorter = false;
            for fault in &faults {
                is_shorter |= block.leave_out(&fault.path, Reason::InvalidValue);
            }
            if !is_shorter {
                return Err(format!("no manifest can state it as it is: {}", fault.message));
            }
        }
    }

    /// Brings `desired` up to date with `leaves`, and returns what a manifest would be refused for.
    fn decode(&mut self) -> Vec<Problem> {
        let schema = self.kind.schema();
        let (mut decoded, mut problems) = decode(schema, &self.leaves.to_value(schema, &|_| Value::NULL));
        problems.extend(self.kind.complete(&self.desired.address, &mut decoded));
        self.desired.leaves = decoded;
        problems
    }

    /// Stops stating `path`, unless the block needs it or it names the object. Returns whether anything went.
    pub fn leave_out(&mut self, path: &str, reason: Reason) -> bool {
        let (kind, schema) = (self.kind, self.kind.schema());
        let is_essential = |leaf: &str| {
            let is_required = !leaf.contains('.') && schema.field(leaf).is_some_and(|field| field.required);
            is_required || schema.role(leaf) == Role::Setting || leaf == "name" && !kind.is_marked()
        };
        // A fault within a row takes the whole list.
        let is_list_of = |leaf: &str| is_within(path, leaf) && !schema.field(leaf).is_some_and(Field::is_branch);
        let faulty = self.leaves.keys().filter(|leaf| is_within(leaf, path) || is_list_of(leaf));
        let faulty: Vec<String> = faulty.filter(|leaf| !is_essential(leaf)).cloned().collect();
        for leaf in &faulty {
            self.leaves.remove(leaf);
            self.omissions.push(Omission::new(leaf, reason));
        }
        self.decode();
        !faulty.is_empty()
    }

    /// Leaves out a `name` that follows from the label, since it need not be said twice.
    pub fn shorten(&mut self) {
        let (leaves, decoded) = (self.leaves.clone(), self.desired.leaves.clone());
        self.leaves.remove("name");
        if !self.decode().is_empty() || self.desired.leaves != decoded {
            (self.leaves, self.desired.leaves) = (leaves, decoded);
        }
    }
}
