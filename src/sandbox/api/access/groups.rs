//! Groups. Membership is set on the user.

use serde_json::json;

use crate::sandbox::api::call::{merged, sparse};
use crate::sandbox::api::sections::{Endpoint, Section, Shape, View};
use crate::sandbox::error::failure;
use crate::sandbox::state::sections::Store;

const READING: &str = "Sys.Audit|User.Modify|Group.Allocate";
const WRITE: Endpoint = Endpoint::needs("/access/groups", "Group.Allocate").takes("!groupid:group");

pub static GROUPS: Section = Section {
    options: "comment",
    list: Endpoint::OPEN.replies(|view| {
        let row = sparse(json!({ "groupid": view.id, "comment": view.option("comment") }));
        merged(row, json!({ "users": members(view).join(",") }))
    }),
    is_listed: |view| view.caller_may("/access/groups", READING),
    read: Endpoint::needs("/access/groups", READING)
        .refuses(|id| failure!("group '{id}' does not exist"))
        .replies(|view| sparse(json!({ "comment": view.option("comment"), "members": members(view) }))),
    create: WRITE.fails_as("create group").refuses(|id| failure!("group '{id}' already exists")),
    update: WRITE.fails_as("update group").refuses(|id| failure!("group '{id}' does not exist")),
    delete: WRITE.fails_as("delete group").refuses(|id| failure!("group '{id}' does not exist")),
    before_delete: |cluster, _, id| {
        cluster.access.users.edit_all(|user| user.groups.remove(id));
        cluster.access.remove_entries(|entry| entry.kind == "group" && entry.subject == id);
        Ok(())
    },
    ..Section::new("/access/groups", Shape::Collection { id: "groupid" }, Store::Groups)
};

fn members<'a>(view: &View<'a>) -> Vec<&'a str> {
    let users = view.cluster.access.users.iter();
    users.filter(|(_, user)| user.groups.contains(view.id)).map(|(id, _)| id.as_str()).collect()
}
