//! Pools and their members.

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, nothing, sparse};
use super::cluster::guest_row;
use super::router::{Route, delete, get, post, put};
use super::storage::resource_row;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::{Cluster, Pool};

pub fn routes() -> Vec<Route> {
    let writing = |route: Route| route.takes("!poolid:pool").needs("/pool/{poolid}", "Pool.Allocate");
    let changes = "allow-move:bool comment delete:bool storage:list(storage) vms:list(vmid)";
    vec![
        get("/pools", index).takes("poolid:pool type>poolid:qemu|lxc|storage"),
        get("/pools/{poolid}", |cluster, call| data(details(cluster, call)?))
            .takes("type:qemu|lxc|storage")
            .needs("/pool/{poolid}", "Pool.Audit"),
        writing(post("/pools", create).takes("comment")),
        writing(put("/pools", update).takes(changes)),
        writing(put("/pools/{poolid}", update).takes(changes)),
        writing(delete("/pools", remove)),
        writing(delete("/pools/{poolid}", remove)),
    ]
}

fn find<'a>(cluster: &'a Cluster, id: &str) -> Result<&'a Pool> {
    cluster.pools.get(id).ok_or_else(|| failure!("pool '{id}' does not exist"))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if call.get("poolid").is_some() {
        return list([details(cluster, call)?]);
    }
    let visible =
        cluster.pools.iter().filter(|(id, _)| cluster.may(&call.caller, &format!("/pool/{id}"), "Pool.Audit"));
    list(visible.map(|(id, pool)| sparse(json!({ "poolid": id, "comment": pool.comment }))))
}

/// Only the path form demands `Pool.Audit`: Proxmox answers `?poolid=` for anyone, members included.
fn details(cluster: &Cluster, call: &Call) -> Result<Value> {
    let id = call.text("poolid");
    let pool = find(cluster, id)?;
    let guests = cluster.members_of(id).map(|guest| guest_row(cluster, guest));
    let storages =
        pool.storages.iter().filter_map(|id| cluster.nodes.keys().find_map(|node| resource_row(cluster, id, node)));
    let members: Vec<_> =
        guests.chain(storages).filter(|row| call.get("type").is_none_or(|kind| row["type"] == kind)).collect();
    Ok(sparse(json!({ "poolid": id, "comment": pool.comment, "members": members })))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("poolid");
    refuse_if!(cluster.pools.contains_key(id), "create pool failed: pool '{id}' already exists");
    if let Some((parent, _)) = id.rsplit_once('/') {
        refuse_if!(
            !cluster.pools.contains_key(parent),
            "create pool failed: parent '{parent}' of pool '{id}' does not exist"
        );
    }
    cluster.pools.insert(id.to_owned(), Pool { comment: call.text("comment").to_owned(), ..Pool::default() });
    nothing()
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change_members(cluster, call).map_err(|error| error.prefixed("update pools failed: "))?;
    nothing()
}

fn change_members(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let id = call.text("poolid");
    let leaving = call.flag("delete");
    let mut pool = find(cluster, id)?.clone();
    let mut guests = Vec::new();
    for vmid in call.list("vms").filter_map(|vmid| vmid.parse::<u32>().ok()) {
        cluster.require(&call.caller, &format!("/vms/{vmid}"), "Permissions.Modify|VM.Allocate")?;
        let mut guest = cluster.guests.get(&vmid).cloned().ok_or_else(|| failure!("no such VMID '{vmid}'"))?;
        let member = guest.pool.as_deref() == Some(id);
        refuse_if!(leaving && !member, "VM {vmid} is not a pool member");
        refuse_if!(!leaving && member, "VM {vmid} is already a pool member");
        if let Some(other) = guest.pool.as_ref().filter(|_| !leaving) {
            refuse_if!(
                !call.flag("allow-move"),
                "VM {vmid} belongs already to pool '{other}' and 'allow-move' is not set"
            );
            cluster.require(&call.caller, &format!("/pool/{other}"), "Pool.Allocate")?;
        }
        guest.pool = (!leaving).then(|| id.to_owned());
        guests.push(guest);
    }
    for storage in call.list("storage") {
        cluster.require(&call.caller, &format!("/storage/{storage}"), "Permissions.Modify|Datastore.Allocate")?;
        if leaving {
            refuse_if!(!pool.storages.remove(storage), "Storage '{storage}' is not a pool member");
        } else {
            cluster.storage(storage)?;
            refuse_if!(!pool.storages.insert(storage.to_owned()), "Storage '{storage}' is already a pool member");
        }
    }
    if let Some(comment) = call.get("comment") {
        pool.comment = comment.to_owned();
    }
    guests.into_iter().for_each(|guest| cluster.save(guest));
    cluster.pools.insert(id.to_owned(), pool);
    Ok(())
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("poolid");
    let pool = find(cluster, id).map_err(|error| error.prefixed("delete pool failed: "))?;
    let inner =
        cluster.pools.keys().filter(|other| other.starts_with(&format!("{id}/"))).map(|id| format!("pool '{id}'"));
    let guests = cluster.members_of(id).map(|guest| format!("VM {}", guest.vmid));
    let storages =
        pool.storages.iter().filter(|id| cluster.storages.contains_key(*id)).map(|id| format!("storage '{id}'"));
    if let Some(member) = inner.chain(guests).chain(storages).next() {
        return Err(failure!("delete pool failed: pool '{id}' is not empty (contains {member})"));
    }
    cluster.pools.remove(id);
    cluster.access.acl.remove(&format!("/pool/{id}"));
    nothing()
}
