//! HA groups, which place resources on version 8.

use serde_json::{Value, json};

use super::{READ, WRITE};
use crate::sandbox::api::call::merged;
use crate::sandbox::api::sections::{Edit, Section, Shape, View, check_names};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::value_of;

pub static GROUPS: Section = Section {
    options: "comment:text(..4096) nodes:list(ha-node) nofailback:bool restricted:bool",
    sets: &["nodes"],
    list: READ.checks(|cluster, _| check_available(cluster, "index groups")).replies(row),
    read: READ
        .checks(|cluster, _| check_available(cluster, "read group"))
        .refuses(|id| failure!("no such ha group '{id}'"))
        .replies(row),
    create: WRITE
        .takes("!group:id !nodes:list(ha-node) type:group|")
        .checks(|cluster, _| check_available(cluster, "create group"))
        .fails_as("create ha group")
        .refuses(|id| failure!("ha group ID '{id}' already defined")),
    update: WRITE
        .takes("+edit")
        .checks(|cluster, _| check_available(cluster, "update group"))
        .fails_as("update ha group")
        .refuses(|id| failure!("no such ha group '{id}'")),
    delete: WRITE.checks(|cluster, _| check_available(cluster, "delete group")).fails_as("delete ha group"),
    save,
    before_delete: |cluster, _, id| {
        for (sid, resource) in cluster.ha.resources.iter() {
            refuse_if!(value_of(&resource.options, "group") == id, "ha group is used by service '{sid}'");
        }
        Ok(())
    },
    ..Section::new("/cluster/ha/groups", Shape::Collection { id: "group" }, Store::HaGroups)
};

fn check_available(cluster: &Cluster, action: &str) -> Result<()> {
    refuse_if!(cluster.uses_ha_rules(), "cannot {action}: ha groups have been migrated to rules");
    Ok(())
}

fn row(view: &View) -> Value {
    merged(view.row(), json!({ "type": "group" }))
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    edit.merge()?;
    check_names(&edit.entry.options, "nodes", "comment nofailback restricted")?;
    edit.store(cluster);
    cluster.ha.wake_all(cluster.conditions.ha_delay);
    Ok(())
}
