//! The ephemeral `sops`: a document that the program of that name decrypts.

use std::path::Path;

use async_trait::async_trait;

use super::{Leases, Source, path_field, program};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type};

const DATA: &str = "data";

pub struct Sops(Schema);

impl Sops {
    pub fn new() -> Self {
        let data = Field::new(DATA, Type::Any, "The decrypted document.").mode(FieldMode::Computed);
        let fields = vec![path_field(), program::timeout_field(), data];
        Self(Schema::new("sops", "A file that the `sops` program decrypts.", fields))
    }
}

#[async_trait]
impl Source for Sops {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn secret_attribute(&self) -> &'static str {
        DATA
    }

    fn check(&self, attributes: &Attributes) -> Vec<Problem> {
        Vec::from_iter(program::timeout(attributes).err())
    }

    async fn open(&self, instance: &Desired, leases: &Leases) -> Result<Value, Problem> {
        let path = Path::new(".").join(instance.attributes.text("path").unwrap_or_default());
        let arguments = ["sops", "--decrypt", "--output-type", "json", &path.to_string_lossy()].map(str::to_owned);
        let timeout = program::timeout(&instance.attributes)?;
        let output = program::run(&arguments, &instance.folder, &leases.environment, timeout).await;
        let output = output.map_err(|failure| Problem {
            hint: failure.stderr,
            ..Problem::new("path", format!("sops {}", failure.what))
        })?;
        let document = serde_json::from_slice(&output).map_err(|_| Problem::new("path", "sops did not print JSON"))?;
        Ok(Value::from_json(&document))
    }
}
