//! The data source `stack`.

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::{Field, Problem, Schema, Type};

/// Which stack a block means.
pub struct StackReference<'a> {
    pub name: &'a str,
    /// A URL, a file or a folder. Without it, the state is kept where this stack's is.
    pub state: Option<&'a str>,
    /// What a path is relative to.
    pub folder: &'a Path,
}

/// The way to the states of other stacks. The engine provides it, since a data source knows no store.
#[async_trait]
pub trait OtherStacks: Send + Sync {
    /// The outputs of the stack's last apply, apart from those that are sensitive.
    async fn outputs(&self, stack: &StackReference<'_>) -> Result<BTreeMap<String, Value>, Problem>;
}

pub struct StackOutputs(Schema);

impl StackOutputs {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("name", Type::TEXT, "The other stack's name. By default `each.key`, or else the label."),
            Field::new(
                "state",
                Type::TEXT,
                "Its state: a URL as for `--state`, a file, or its manifests' folder. By default where this stack's is.",
            ),
            computed("outputs", Type::Any, "Its outputs as of its last apply, without those that are sensitive."),
        ];
        Self(Schema::new("stack", "The outputs of another stack.", fields))
    }
}

#[async_trait]
impl Source for StackOutputs {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn reads_states(&self) -> bool {
        true
    }

    fn absence_hint(&self) -> Option<&'static str> {
        Some("`outputs` is as of that stack's last apply; a sensitive output is not stored, and so is not among them")
    }

    async fn read(&self, Surroundings { stacks, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let attributes = &instance.attributes;
        let Some(stacks) = stacks else { return Ok(Err(Problem::new("", "other stacks cannot be read here"))) };
        let name = attributes.text("name").map_or_else(|| instance.address.default_name(), str::to_owned);
        let reference = StackReference { name: &name, state: attributes.text("state"), folder: &instance.folder };
        Ok(stacks.outputs(&reference).await.map(|outputs| {
            Value::map([
                ("name", Value::from(name.as_str()).marked(attributes.value("name").marks)),
                ("state", attributes.value("state").clone()),
                ("outputs", Value::map(outputs)),
            ])
        }))
    }
}
