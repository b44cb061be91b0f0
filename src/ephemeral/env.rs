//! The ephemeral `env`: an environment variable.

use async_trait::async_trait;

use super::{Environment, Leases, Source, value_field};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::{Attributes, Field, Problem, Schema, Type};

fn read<'a>(attributes: &Attributes, environment: &'a Environment) -> Option<&'a str> {
    environment.variables.get(attributes.text("name")?).map(String::as_str)
}

pub struct Variable(Schema);

impl Variable {
    pub fn new() -> Self {
        let fields = vec![Field::new("name", Type::TEXT, "Its name.").required(), value_field("Its value.")];
        Self(Schema::new("env", "An environment variable.", fields))
    }
}

#[async_trait]
impl Source for Variable {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn borrows_login(&self, attributes: &Attributes, environment: &Environment) -> bool {
        attributes.text("name").is_some_and(|name| environment.login_variables.contains(&name))
    }

    fn opens_in_sandbox(&self, attributes: &Attributes, environment: &Environment) -> bool {
        read(attributes, environment).is_some()
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn open(&self, instance: &Desired, leases: &Leases) -> Result<Value, Problem> {
        let attributes = &instance.attributes;
        // A resource would carry the login to wherever the `cluster` block leads.
        if self.borrows_login(attributes, &leases.environment) {
            leases.check_destination().map_err(|error| Problem::new("name", error.to_string()))?;
        }
        let absent = || Problem::new("name", format!("the environment has no variable {}", attributes.value("name")));
        read(attributes, &leases.environment).map(Value::from).ok_or_else(absent)
    }
}
