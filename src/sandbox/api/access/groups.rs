//! Groups. Membership is set on the user.

use serde_json::json;

use crate::sandbox::api::call::{Answer, Call, data, list, nothing, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;

const READING: &str = "Sys.Audit|User.Modify|Group.Allocate";

pub fn routes() -> Vec<Route> {
    let writing = |route: Route| route.takes("!groupid:group").needs("/access/groups", "Group.Allocate");
    vec![
        get("/access/groups", index),
        get("/access/groups/{groupid}", read).needs("/access/groups", READING),
        writing(post("/access/groups", create).takes("comment")),
        writing(put("/access/groups/{groupid}", update).takes("comment")),
        writing(delete("/access/groups/{groupid}", remove)),
    ]
}

fn members<'a>(cluster: &'a Cluster, group: &str) -> Vec<&'a str> {
    cluster.access.users.iter().filter(|(_, user)| user.groups.contains(group)).map(|(id, _)| id.as_str()).collect()
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let groups = cluster.access.groups.iter();
    let visible = groups.filter(|(id, _)| cluster.may(&call.caller, &format!("/access/groups/{id}"), READING));
    list(visible.map(|(id, comment)| {
        sparse(json!({ "groupid": id, "comment": comment, "users": members(cluster, id).join(",") }))
    }))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("groupid");
    let comment = cluster.access.groups.get(id).ok_or_else(|| failure!("group '{id}' does not exist"))?;
    data(sparse(json!({ "comment": comment, "members": members(cluster, id) })))
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("groupid");
    refuse_if!(cluster.access.groups.contains_key(id), "create group failed: group '{id}' already exists");
    cluster.access.groups.insert(id.to_owned(), call.text("comment").to_owned());
    nothing()
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let id = call.text("groupid");
    let comment = cluster
        .access
        .groups
        .get_mut(id)
        .ok_or_else(|| failure!("update group failed: group '{id}' does not exist"))?;
    if let Some(new) = call.get("comment") {
        *comment = new.to_owned();
    }
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (id, access) = (call.text("groupid"), &mut cluster.access);
    refuse_if!(access.groups.remove(id).is_none(), "delete group failed: group '{id}' does not exist");
    access.users.edit_all(|user| user.groups.remove(id));
    access.remove_entries(|entry| entry.kind == "group" && entry.subject == id);
    nothing()
}
