//! Roles.

use serde_json::json;

use crate::sandbox::api::call::Call;
use crate::sandbox::api::sections::{Edit, Endpoint, Section, Shape};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::split_list;

const WRITE: Endpoint = Endpoint::needs("/access", "Sys.Modify").takes("!roleid:role");

pub static ROLES: Section = Section {
    options: "privs",
    list: Endpoint::OPEN.replies(|view| {
        let is_built_in = view.cluster.access.built_in_roles.contains_key(view.id);
        json!({ "roleid": view.id, "privs": view.option("privs"), "special": u8::from(is_built_in) })
    }),
    read: Endpoint::OPEN
        .refuses(|id| failure!("role '{id}' does not exist"))
        .replies(|view| split_list(view.option("privs")).map(|privilege| (privilege, 1)).collect()),
    create: WRITE.checks(check_create).fails_as("create role").refuses(|id| failure!("role '{id}' already exists")),
    update: WRITE
        .takes("!roleid:role append>privs:bool")
        .checks(|cluster, call| check_privileges(cluster, call).and(check_not_built_in(cluster, call, "modified")))
        .fails_as("update role")
        .refuses(|id| failure!("role '{id}' does not exist")),
    delete: WRITE
        .checks(|cluster, call| check_not_built_in(cluster, call, "deleted"))
        .fails_as("delete role")
        .refuses(|id| failure!("role '{id}' does not exist")),
    save,
    before_delete: |cluster, _, id| {
        cluster.access.remove_entries(|entry| entry.role == id);
        Ok(())
    },
    ..Section::new("/access/roles", Shape::Collection { id: "roleid" }, Store::Roles)
};

/// Refuses a privilege that this version does not know.
fn check_privileges(cluster: &Cluster, call: &Call) -> Result<()> {
    let is_known = |name: &str| cluster.access.role("Administrator").is_some_and(|all| all.contains(name));
    match call.list("privs").find(|name| !is_known(name)) {
        Some(name) => Err(Error::parameter("privs", format!("invalid format - invalid privilege '{name}'\n"))),
        None => Ok(()),
    }
}

fn check_create(cluster: &Cluster, call: &Call) -> Result<()> {
    check_privileges(cluster, call)?;
    if call.text("roleid").to_uppercase().starts_with("PVE") {
        let problem = "cannot use role ID starting with the (case-insensitive) 'PVE' namespace";
        return Err(Error::parameter("roleid", problem));
    }
    Ok(())
}

fn check_not_built_in(cluster: &Cluster, call: &Call, verb: &str) -> Result<()> {
    let id = call.text("roleid");
    refuse_if!(cluster.access.built_in_roles.contains_key(id), "auto-generated role '{id}' cannot be {verb}");
    Ok(())
}

/// Without `append`, an update replaces the privileges, even if it sends none.
fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    let kept = if edit.call.flag("append") { edit.option("privs") } else { "" };
    let privileges = format!("{kept},{}", edit.call.text("privs"));
    edit.entry.options.insert("privs".into(), privileges);
    edit.store(cluster);
    Ok(())
}
