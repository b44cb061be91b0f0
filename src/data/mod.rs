//! Data sources: what a manifest reads and does not manage. Each has a file of its own.

mod guest;
mod http;
mod nodes;
mod stack;
mod storage;

use std::sync::LazyLock;

use async_trait::async_trait;
pub use stack::{OtherStacks, StackReference};

use crate::kinds::guest::Guests;
use crate::model::Value;
use crate::pve::Result;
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
    fn complete(&self, _attributes: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether it reads pxctl's own states, which a front end that keeps the state itself does not have.
    fn reads_states(&self) -> bool {
        false
    }

    /// Adds the privileges without which it would read too little.
    fn needs(&self, _needs: &mut RequiredPrivileges<'_>) {}

    /// Why what it gives may lack something that a reference asks for.
    fn absence_hint(&self) -> Option<&'static str> {
        None
    }

    /// Reads the value of an instance, all of whose attributes are known.
    async fn read(&self, surroundings: Surroundings<'_>, instance: &Desired) -> Found;
}

static REGISTRY: LazyLock<Vec<Box<dyn Source>>> = LazyLock::new(|| {
    vec![
        Box::new(guest::Lookup::new(Guests::vms())),
        Box::new(guest::Lookup::new(Guests::containers())),
        Box::new(nodes::Nodes::new()),
        Box::new(storage::Storages::new()),
        Box::new(http::Http::new()),
        Box::new(stack::StackOutputs::new()),
    ]
});

/// Every data source.
pub fn sources() -> impl Iterator<Item = &'static dyn Source> {
    REGISTRY.iter().map(Box::as_ref)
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
