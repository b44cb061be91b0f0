//! The data source `nodes`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed, names, texts};
use crate::model::Value;
use crate::resource::Desired;
use crate::schema::Schema;

pub struct Nodes(Schema);

impl Nodes {
    pub fn new() -> Self {
        let fields = vec![
            computed("names", texts(), "Every node, sorted."),
            computed("online", texts(), "Those that are online."),
        ];
        Self(Schema::new("nodes", "The cluster's nodes.", fields))
    }
}

#[async_trait]
impl Source for Nodes {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, _: &Desired) -> Found {
        let cluster = reader.cluster();
        Ok(Ok(Value::map([
            ("names", names(cluster.nodes.keys().map(String::as_str))),
            ("online", names(cluster.online_nodes())),
        ])))
    }
}
