//! The data source `nodes`.

use async_trait::async_trait;

use super::{BYTES, Found, Source, Surroundings, computed, names, number, texts};
use crate::model::Value;
use crate::pve::{Json, JsonExt, Request};
use crate::resource::{Desired, RequiredPrivileges};
use crate::schema::{Format, Schema, Type};

const LOAD: Type = Type::Number(0.0, 1.0);

pub struct Nodes(Schema);

impl Nodes {
    pub fn new() -> Self {
        let details = vec![
            computed("online", Type::Bool, "Whether it is online."),
            computed("cpus", Type::COUNT, "Its logical CPUs."),
            computed("cpu_load", LOAD, "How busy they are, from 0 to 1."),
            computed("memory_total", BYTES, "Its memory in bytes."),
            computed("memory_used", BYTES, "The bytes of memory in use."),
            computed("memory_free", BYTES, "The bytes of memory left."),
            computed("disk_total", BYTES, "The size of its root file system in bytes."),
            computed("disk_used", BYTES, "The bytes in use there."),
            computed("uptime", Type::COUNT, "The seconds since it started."),
        ];
        let fields = vec![
            computed("names", texts(), "Every node, sorted."),
            computed("online", texts(), "Those that are online."),
            computed(
                "details",
                Type::Keyed(Format::Id, details),
                "Capacity and load, by node. The figures are null while it is offline, and without Sys.Audit on it.",
            ),
        ];
        Self(Schema::new("nodes", "The cluster's nodes.", fields))
    }
}

fn details(row: &Json, is_online: bool) -> Value {
    // A node that is offline may still have its last figures.
    let row = if is_online { row } else { &Json::Null };
    let free = row.integer("maxmem").zip(row.integer("mem")).map(|(total, used)| total.saturating_sub(used));
    Value::map([
        ("online", is_online.into()),
        ("cpus", number(row.integer("maxcpu"))),
        ("cpu_load", row["cpu"].as_text().map_or(Value::NULL, |text| LOAD.read(&text))),
        ("memory_total", number(row.integer("maxmem"))),
        ("memory_used", number(row.integer("mem"))),
        ("memory_free", number(free)),
        ("disk_total", number(row.integer("maxdisk"))),
        ("disk_used", number(row.integer("disk"))),
        ("uptime", number(row.integer("uptime"))),
    ])
}

#[async_trait]
impl Source for Nodes {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn needs(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.perhaps("/nodes", &["Sys.Audit"]);
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, _: &Desired) -> Found {
        let (cluster, rows) = (reader.cluster(), reader.index(Request::get("/nodes"), "node").await?);
        let of_node = |(name, is_online): (&String, &bool)| {
            (name.clone(), details(rows.get(name).unwrap_or(&Json::Null), *is_online))
        };
        Ok(Ok(Value::map([
            ("names", names(cluster.nodes.keys().map(String::as_str))),
            ("online", names(cluster.online_nodes())),
            ("details", Value::map(cluster.nodes.iter().map(of_node))),
        ])))
    }
}
