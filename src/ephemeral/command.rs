//! The ephemeral `command`: what a program prints.

use async_trait::async_trait;

use super::{Leases, Source, program, secret_text, value_field};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::{Attributes, Field, Problem, Schema, Type};

fn arguments(attributes: &Attributes) -> Result<Vec<String>, Problem> {
    let arguments: Option<Vec<String>> =
        attributes.value("args").as_items().and_then(|items| items.iter().map(Value::to_text).collect());
    let arguments = arguments.filter(|arguments| !arguments.is_empty());
    arguments.ok_or_else(|| Problem::new("args", "`args`: expected a list of strings, the program first"))
}

pub struct Command(Schema);

impl Command {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("args", Type::Any, "The program and its arguments. No shell reads them.").required(),
            program::timeout_field(),
            value_field("Its output, without a final line end."),
        ];
        Self(Schema::new("command", "What a program prints.", fields))
    }
}

#[async_trait]
impl Source for Command {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn check(&self, attributes: &Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        if attributes.value("args").awaits().is_none() {
            problems.extend(arguments(attributes).err());
        }
        problems.extend(program::timeout(attributes).err());
        problems
    }

    async fn open(&self, instance: &Desired, leases: &Leases) -> Result<Value, Problem> {
        let arguments = arguments(&instance.attributes)?;
        let timeout = program::timeout(&instance.attributes)?;
        match program::run(&arguments, &instance.folder, &leases.environment, timeout).await {
            Ok(output) => secret_text(output, "args"),
            // What an arbitrary program writes to stderr might be the secret.
            Err(failure) => Err(Problem::new("args", format!("the command {}", failure.what))
                .hint("run it by hand to see its messages")),
        }
    }
}
