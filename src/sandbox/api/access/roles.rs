//! Roles.

use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, data, list, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::roles::Privileges;
use crate::sandbox::text::join;

pub fn routes() -> Vec<Route> {
    let writing = |route: Route| route.takes("!roleid:role").needs("/access", "Sys.Modify");
    vec![
        get("/access/roles", index),
        get("/access/roles/{roleid}", read),
        writing(post("/access/roles", create).takes("privs")),
        writing(put("/access/roles/{roleid}", update).takes("privs append>privs:bool")),
        writing(delete("/access/roles/{roleid}", remove)),
    ]
}

/// The privileges sent, all of which this version must know.
fn privileges(cluster: &Cluster, call: &Call) -> Result<Privileges> {
    let known = |name: &&str| cluster.access.role("Administrator").is_some_and(|all| all.contains(*name));
    match call.list("privs").find(|name| !known(name)) {
        Some(name) => Err(Error::parameter("privs", format!("invalid format - invalid privilege '{name}'\n"))),
        None => Ok(call.list("privs").map(Into::into).collect()),
    }
}

fn index(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    let built_in = cluster.access.built_in_roles.iter().map(|role| (role, 1));
    let roles = built_in.chain(cluster.access.roles.iter().map(|role| (role, 0)));
    list(
        roles.map(
            |((id, privileges), special)| json!({ "roleid": id, "privs": join(privileges, ","), "special": special }),
        ),
    )
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("roleid");
    let role = cluster.access.role(id).ok_or_else(|| failure!("role '{id}' does not exist"))?;
    data(Value::from_iter(role.iter().map(|privilege| (privilege, 1))))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (id, privileges) = (call.text("roleid"), privileges(cluster, call)?);
    if id.to_uppercase().starts_with("PVE") {
        return Err(Error::parameter(
            "roleid",
            "cannot use role ID starting with the (case-insensitive) 'PVE' namespace",
        ));
    }
    refuse_if!(cluster.access.role(id).is_some(), "create role failed: role '{id}' already exists");
    cluster.access.roles.insert(id.to_owned(), privileges);
    nothing()
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (id, privileges) = (call.text("roleid"), privileges(cluster, call)?);
    refuse_if!(cluster.access.built_in_roles.contains_key(id), "auto-generated role '{id}' cannot be modified");
    let role =
        cluster.access.roles.get_mut(id).ok_or_else(|| failure!("update role failed: role '{id}' does not exist"))?;
    if !call.flag("append") {
        role.clear();
    }
    role.extend(privileges);
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (id, access) = (call.text("roleid"), &mut cluster.access);
    refuse_if!(access.built_in_roles.contains_key(id), "auto-generated role '{id}' cannot be deleted");
    refuse_if!(access.roles.remove(id).is_none(), "delete role failed: role '{id}' does not exist");
    access.remove_entries(|entry| entry.role == id);
    nothing()
}
