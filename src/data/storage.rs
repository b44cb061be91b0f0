//! The data source `storage`: a storage's definition, and how a node sees it.

use async_trait::async_trait;

use super::{BYTES, Found, Source, Surroundings, computed, names, number, readable, texts};
use crate::kinds::names::STORAGE;
use crate::model::Key;
use crate::pve::Result;
use crate::resource::preflight::choices;
use crate::resource::{AnyKind, Desired, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

pub struct Storages {
    kind: &'static dyn AnyKind,
    schema: Schema,
}

impl Storages {
    pub fn new(kind: &'static dyn AnyKind) -> Self {
        let mut fields = vec![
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
        for field in readable::fields(kind.schema()) {
            if fields.iter().all(|own| own.name != field.name) {
                fields.push(field);
            }
        }
        Self { kind, schema: Schema::new("storage", "A storage.", fields) }
    }

    /// Returns `None` too for a storage of a type that pxctl does not manage.
    async fn definition(&self, reader: &Reader, name: &str) -> Result<Option<Attributes>> {
        let observation = readable::observe(reader, self.kind, &Key::new(STORAGE, name)).await?;
        Ok(observation.live().map(|live| live.attributes.clone()))
    }
}

#[async_trait]
impl Source for Storages {
    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/storage", &["Datastore.Audit"]);
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let (cluster, wanted) = (reader.cluster(), &instance.attributes);
        let name = wanted.text("name").map_or_else(|| instance.address.default_name(), str::to_owned);
        let nodes = cluster.storages.get(&name).into_iter().flatten();
        let view = nodes.clone().find(|(node, _)| wanted.text("node").is_none_or(|wanted| wanted == *node));
        // No node has a storage that is disabled.
        let definition = self.definition(reader, &name).await?;
        if view.is_none() && (definition.is_none() || wanted.has("node")) {
            let place = wanted.text("node").map(|node| format!(" on node {node}")).unwrap_or_default();
            let problem = Problem::new("name", format!("{} sees no storage `{name}`{place}", reader.user()));
            return Ok(Err(problem.hint(choices("", "storages", cluster.storages.keys().map(String::as_str)))));
        }
        let mut attributes = definition.unwrap_or_default();
        attributes.set("name", name.as_str());
        attributes.set("nodes", names(nodes.map(|(node, _)| node.as_str())));
        if let Some((node, storage)) = view {
            let mut content: Vec<&str> = storage.content.iter().map(String::as_str).collect();
            content.sort_unstable();
            attributes.set("node", node.as_str());
            attributes.set("type", storage.plugin_name.as_str());
            attributes.set("shared", storage.shared);
            attributes.set("content", names(content.into_iter()));
            attributes.set("total", number(Some(storage.total)));
            attributes.set("used", number(Some(storage.used)));
            attributes.set("free", number(Some(storage.total.saturating_sub(storage.used))));
        }
        Ok(Ok(readable::value(reader, self.kind, &self.schema, &attributes)))
    }
}
