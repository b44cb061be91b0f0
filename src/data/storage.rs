//! The data source `storage`.

use async_trait::async_trait;

use super::{Found, Source, Surroundings, computed, names, texts};
use crate::model::Value;
use crate::resource::preflight::choices;
use crate::resource::{Desired, RequiredPrivileges};
use crate::schema::{Field, Format, Problem, Schema, Type};

const BYTES: Type = Type::Number(0.0, f64::MAX);

pub struct Storages(Schema);

impl Storages {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("name", Type::Text(Format::Id), "If not set, `each.key` or the label."),
            Field::new("node", Type::Text(Format::Id), "Whose view of it to take. If not set, the first that has it."),
            computed("type", Type::TEXT, "`dir`, `lvmthin`, `nfs` and so on."),
            computed("shared", Type::Bool, "Whether all nodes see the same data."),
            computed("content", texts(), "The content types that it takes."),
            computed("nodes", texts(), "The nodes that have it."),
            computed("total", BYTES, "Its size in bytes."),
            computed("used", BYTES, "The bytes in use."),
            computed("free", BYTES, "The bytes left."),
        ];
        Self(Schema::new("storage", "A storage.", fields))
    }
}

#[async_trait]
impl Source for Storages {
    fn needs(&self, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/storage", &["Datastore.Audit"]);
    }

    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let cluster = reader.cluster();
        let attributes = &instance.attributes;
        let name = attributes.text("name").map_or_else(|| instance.address.default_name(), str::to_owned);
        let nodes = cluster.storages.get(&name).into_iter().flatten();
        let Some((node, storage)) =
            nodes.clone().find(|(node, _)| attributes.text("node").is_none_or(|wanted| wanted == *node))
        else {
            let place = attributes.text("node").map(|node| format!(" on node {node}")).unwrap_or_default();
            let problem = Problem::new("name", format!("{} sees no storage `{name}`{place}", reader.user()));
            return Ok(Err(problem.hint(choices("", "storages", cluster.storages.keys().map(String::as_str)))));
        };
        let bytes = |count: u64| Value::from(i64::try_from(count).unwrap_or(i64::MAX));
        let mut content: Vec<&str> = storage.content.iter().map(String::as_str).collect();
        content.sort_unstable();
        Ok(Ok(Value::map([
            ("name", name.as_str().into()),
            ("node", node.as_str().into()),
            ("type", storage.plugin_name.as_str().into()),
            ("shared", storage.shared.into()),
            ("content", names(content.into_iter())),
            ("nodes", names(nodes.map(|(node, _)| node.as_str()))),
            ("total", bytes(storage.total)),
            ("used", bytes(storage.used)),
            ("free", bytes(storage.total.saturating_sub(storage.used))),
        ])))
    }
}
