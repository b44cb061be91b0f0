//! HA groups, which place resources on version 8.

use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, check_names, digest, edited, failed, sort_lists};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{Map, value_of};

pub fn routes() -> Vec<Route> {
    let (all, one) = ("/cluster/ha/groups", "/cluster/ha/groups/{group}");
    vec![
        get(all, index),
        get(one, read),
        post(all, create).takes("+ha-group !group:id !nodes:list(ha-node) type:group|"),
        put(one, update).takes("+ha-group +edit"),
        delete(one, remove),
    ]
}

fn check_available(cluster: &Cluster, action: &str) -> Result<()> {
    refuse_if!(cluster.uses_ha_rules(), "cannot {action}: ha groups have been migrated to rules");
    Ok(())
}

fn find<'a>(cluster: &'a Cluster, id: &str) -> Result<&'a Map> {
    cluster.ha.groups.get(id).ok_or_else(|| failure!("no such ha group '{id}'"))
}

fn row(cluster: &Cluster, id: &str, group: &Map) -> Value {
    let names = json!({ "group": id, "type": "group", "digest": digest(json!(*cluster.ha.groups)) });
    merged(cluster.section("ha-group").row(group), names)
}

fn index(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    check_available(cluster, "index groups")?;
    list(cluster.ha.groups.iter().map(|(id, group)| row(cluster, id, group)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_available(cluster, "read group")?;
    data(row(cluster, call.text("group"), find(cluster, call.text("group"))?))
}

fn store(cluster: &mut Cluster, call: &Call, group: Map) -> Result<Answer> {
    check_digest(call, &digest(json!(*cluster.ha.groups)))?;
    let mut group = edited(group, call, &cluster.section("ha-group"))?;
    check_names(&group, "nodes", "comment nofailback restricted")?;
    sort_lists(&mut group, &["nodes"]);
    cluster.ha.groups.insert(call.text("group").to_owned(), group);
    cluster.ha.wake_all(cluster.conditions.ha_delay);
    nothing()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_available(cluster, "create group")?;
    let id = call.text("group");
    refuse_if!(cluster.ha.groups.contains_key(id), "create ha group failed: ha group ID '{id}' already defined");
    store(cluster, call, Map::new()).map_err(failed("create ha group"))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_available(cluster, "update group")?;
    let group = find(cluster, call.text("group")).cloned();
    group.and_then(|group| store(cluster, call, group)).map_err(failed("update ha group"))
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_available(cluster, "delete group")?;
    let id = call.text("group");
    for (sid, resource) in cluster.ha.resources.iter() {
        let used = value_of(&resource.options, "group") == id;
        refuse_if!(used, "delete ha group failed: ha group is used by service '{sid}'");
    }
    cluster.ha.groups.remove(id);
    nothing()
}
