//! Data sources: what a manifest reads and does not manage. Each has a file of its own.

mod guest;
mod http;
mod list;
mod nodes;
mod object;
mod ova;
mod pci_devices;
mod readable;
mod stack;
mod storage;
mod version;

use std::sync::LazyLock;

use async_trait::async_trait;
pub use stack::{OtherStacks, StackReference};

use crate::kinds::guest::Guests;
use crate::kinds::names::STORAGE;
use crate::model::{Address, Marks, Value};
use crate::pve::{Cluster, Result};
use crate::resource::preflight::choices;
use crate::resource::{Desired, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

/// What a read gives. A problem is the manifest's, and an error the cluster's.
pub type Found = Result<std::result::Result<Value, Problem>>;

/// All that a source can read from.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub reader: &'a Reader,
    pub stacks: Option<&'a dyn OtherStacks>,
}

/// One type of `data` block.
#[async_trait]
pub trait Source: Send + Sync {
    /// Its name and its attributes.
    fn schema(&self) -> &Schema;

    /// Finds the faults that the schema cannot express, and marks secrets. Attributes may be unknown.
    fn complete(&self, _address: &Address, _attributes: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether it reads pxctl's own states, which a front end that keeps the state itself does not have.
    fn reads_states(&self) -> bool {
        false
    }

    /// Adds the privileges without which it would read too little.
    async fn needs(&self, _instance: &Desired, _needs: &mut RequiredPrivileges<'_>) {}

    /// Why what it gives may lack something that a reference asks for.
    fn absence_hint(&self) -> Option<&'static str> {
        None
    }

    /// Reads the value of an instance, all of whose attributes are known.
    async fn read(&self, surroundings: Surroundings<'_>, instance: &Desired) -> Found;
}

static REGISTRY: LazyLock<Vec<Box<dyn Source>>> = LazyLock::new(|| {
    let mut sources: Vec<Box<dyn Source>> =
        vec![Box::new(guest::Lookup::new(Guests::vms())), Box::new(guest::Lookup::new(Guests::containers()))];
    for kind in readable::kinds() {
        if kind.key_kind() == STORAGE {
            sources.push(Box::new(storage::Storages::new(kind)));
        } else if sources.iter().all(|source| source.schema().name() != kind.name()) {
            sources.push(Box::new(object::Object::new(kind)));
        }
    }
    sources.extend([
        Box::new(list::List::new()) as Box<dyn Source>,
        Box::new(nodes::Nodes::new()),
        Box::new(version::Version::new()),
        Box::new(pci_devices::PciDevices::new()),
        Box::new(ova::Ova::new()),
        Box::new(http::Http::new()),
        Box::new(stack::StackOutputs::new()),
    ]);
    sources
});

/// Every data source.
pub fn sources() -> impl Iterator<Item = &'static dyn Source> {
    REGISTRY.iter().map(Box::as_ref)
}

const BYTES: Type = Type::Number(0.0, f64::MAX);

/// A whole number that Proxmox may not have given.
fn number(count: Option<u64>) -> Value {
    count.map_or(Value::NULL, |count| i64::try_from(count).unwrap_or(i64::MAX).into())
}

/// A text that Proxmox may not have given.
fn text(text: Option<&str>) -> Value {
    text.map_or(Value::NULL, Value::from)
}

/// What is read with a secret is a secret.
fn marks_of(attributes: &Attributes) -> Marks {
    attributes.values().fold(Marks::NONE, |marks, value| marks | value.marks)
}

/// Why a node cannot be asked, if it cannot.
fn unreachable_node(cluster: &Cluster, node: &str) -> Option<Problem> {
    unknown_node(cluster, node)
        .or_else(|| cluster.is_offline(node).then(|| Problem::new("node", format!("node {node} is offline"))))
}

fn unknown_node(cluster: &Cluster, node: &str) -> Option<Problem> {
    if cluster.nodes.contains_key(node) {
        return None;
    }
    let hint = choices(node, "nodes", cluster.nodes.keys().map(String::as_str));
    Some(Problem::new("node", format!("the cluster has no node `{node}`")).hint(hint))
}

fn texts() -> Type {
    Type::list(Type::TEXT, ',')
}

fn computed(name: &'static str, ty: Type, doc: &'static str) -> Field {
    Field::new(name, ty, doc).mode(FieldMode::Computed)
}

fn names<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    Value::list(names.map(Value::from))
}
