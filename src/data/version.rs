//! The data source `version`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed, text};
use crate::model::Value;
use crate::pve::JsonExt;
use crate::resource::Desired;
use crate::schema::{Schema, Type};

pub struct Version(Schema);

impl Version {
    pub fn new() -> Self {
        let fields = vec![
            computed("version", Type::TEXT, "In full: `9.2.11`."),
            computed("release", Type::TEXT, "Its first two numbers: `9.2`."),
            computed("major", Type::COUNT, "The first number."),
            computed("minor", Type::COUNT, "The second."),
            computed("repoid", Type::TEXT, "The commit that it was built from."),
        ];
        Self(Schema::new("version", "The version of Proxmox VE on the node that pxctl connects to.", fields))
    }
}

#[async_trait]
impl Source for Version {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, _: &Desired) -> Found {
        let (reply, numbers) = (reader.get("/version").await?, reader.cluster().version);
        Ok(Ok(Value::map([
            ("version", text(reply.text("version"))),
            ("release", text(reply.text("release"))),
            ("major", i64::from(numbers.0).into()),
            ("minor", i64::from(numbers.1).into()),
            ("repoid", text(reply.text("repoid"))),
        ])))
    }
}
