//! The ephemeral `file`: the text of a local file.

use std::fs::File;
use std::io::Read;

use async_trait::async_trait;

use super::{Leases, MOST_BYTES, Source, path_field, secret_text, value_field};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::{Problem, Schema};

pub struct LocalFile(Schema);

impl LocalFile {
    pub fn new() -> Self {
        Self(Schema::new(
            "file",
            "A local file.",
            vec![path_field(), value_field("Its text, without a final line end.")],
        ))
    }
}

#[async_trait]
impl Source for LocalFile {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn open(&self, instance: &Desired, _: &Leases) -> Result<Value, Problem> {
        let attributes = &instance.attributes;
        let mut bytes = Vec::new();
        let file = File::open(instance.folder.join(attributes.text("path").unwrap_or_default()));
        match file.and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
            Ok(length) if length as u64 > MOST_BYTES => Err(Problem::new("path", "a secret can be 16 MiB at most")),
            Ok(_) => secret_text(bytes, "path"),
            Err(error) => Err(Problem::new("path", format!("cannot read {}: {error}", attributes.value("path")))),
        }
    }
}
