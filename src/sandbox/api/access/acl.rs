//! ACL entries, and the permissions that they add up to.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::sandbox::api::call::{Answer, Call, data, list, nothing};
use crate::sandbox::api::router::{Route, get, put};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::{AclEntry, Caller};
use crate::sandbox::text::{is_digits, join};

pub fn routes() -> Vec<Route> {
    vec![
        get("/access/acl", index),
        put("/access/acl", update).takes(
            "!path !roles:list(role) users:list(user) groups:list(group) tokens:list(token) propagate:bool delete:bool",
        ),
        get("/access/permissions", permissions).takes("path userid"),
    ]
}

fn normalised(path: &str) -> String {
    format!("/{}", join(path.split('/').filter(|part| !part.is_empty()), "/"))
}

fn is_known(path: &str) -> bool {
    match *path.split('/').skip(1).collect::<Vec<_>>() {
        ["" | "access" | "nodes" | "pool" | "sdn" | "storage" | "vms" | "mapping"] | ["nodes" | "storage", _] => true,
        ["vms", vmid] => is_digits(vmid) && vmid.len() >= 3,
        ["access", "groups" | "realm", ref rest @ ..] | ["mapping", _, ref rest @ ..] => rest.len() <= 1,
        ["pool", ref rest @ ..] | ["sdn", "zones" | "controllers" | "dns" | "ipams" | "fabrics", ref rest @ ..] => {
            rest.len() <= 3
        }
        _ => false,
    }
}

/// The privileges that allow editing the entries at a path: whoever may allocate there may also delegate.
fn editing_privileges(path: &str) -> &'static str {
    match path.split('/').nth(1) {
        Some("vms") => "Permissions.Modify|VM.Allocate",
        Some("storage") => "Permissions.Modify|Datastore.Allocate",
        Some("pool") => "Permissions.Modify|Pool.Allocate",
        _ => "Permissions.Modify",
    }
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let audits = cluster.may(&call.caller, "/access", "Sys.Audit");
    let visible = cluster
        .access
        .acl
        .iter()
        .filter(|(path, _)| audits || cluster.may(&call.caller, path, editing_privileges(path)));
    list(visible.flat_map(|(path, entries)| {
        entries.iter().map(move |AclEntry { kind, subject, role, propagate }| {
            json!({ "path": path, "type": kind, "ugid": subject, "roleid": role, "propagate": u8::from(*propagate) })
        })
    }))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let path = normalised(call.text("path"));
    cluster.require(&call.caller, &path, editing_privileges(&path))?;
    let subjects = [("user", "users"), ("group", "groups"), ("token", "tokens")];
    let subjects: Vec<_> =
        subjects.iter().flat_map(|(kind, name)| call.list(name).map(move |id| (*kind, id))).collect();
    if subjects.is_empty() {
        return Err(Error::parameter("users", "either 'users', 'groups' or 'tokens' is required."));
    }
    if !is_known(&path) && !call.flag("delete") {
        return Err(Error::parameter("path", format!("invalid ACL path '{}'", call.text("path"))));
    }
    let access = &cluster.access;
    let own = cluster.privileges(&call.caller, &path);
    let mut entries = access.acl.get(&path).cloned().unwrap_or_default();
    for role in call.list("roles") {
        refuse_if!(access.role(role).is_none(), "ACL update failed: role '{role}' does not exist");
        let holds_all = access.role(role).into_iter().flatten().all(|privilege| own.contains_key(privilege));
        if !holds_all && !own.contains_key("Permissions.Modify") {
            let problem =
                format!("Cannot add/remove role '{role}' - requires 'Permissions.Modify' or superset of privileges.");
            return Err(Error::parameter("role", problem));
        }
        for &(kind, subject) in &subjects {
            let exists = match kind {
                "user" => access.users.contains_key(subject),
                "group" => access.groups.contains_key(subject),
                _ => access.token(&Caller::parse(subject)).is_some(),
            };
            refuse_if!(!exists, "ACL update failed: {kind} '{subject}' does not exist");
            entries.retain(|entry| (&*entry.kind, &*entry.subject, &*entry.role) != (kind, subject, role));
            if !call.flag("delete") {
                let propagate = call.optional_flag("propagate").unwrap_or(true);
                entries.push(AclEntry { kind: kind.into(), subject: subject.into(), role: role.into(), propagate });
            }
        }
    }
    cluster.access.acl.insert(path, entries);
    nothing()
}

fn permissions(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let subject = call.get("userid").map_or_else(|| call.caller.clone(), Caller::parse);
    if subject.id() != call.caller.id() && subject.user != call.caller.id() {
        cluster.require(&call.caller, "/access", "Sys.Audit")?;
    }
    let paths = call.get("path").map_or_else(|| notable_paths(cluster), |path| BTreeSet::from([normalised(path)]));
    let granted = paths.into_iter().filter_map(|path| {
        let privileges = cluster.privileges(&subject, &path);
        let shown = !privileges.is_empty() || call.get("path").is_some();
        shown.then(|| (path, Value::from_iter(privileges.into_iter().map(|(name, deep)| (name, u8::from(deep))))))
    });
    data(Value::from_iter(granted))
}

/// The top-level paths, those with entries, and the members of pools.
fn notable_paths(cluster: &Cluster) -> BTreeSet<String> {
    let top = ["/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"];
    let mut paths = BTreeSet::from(top.map(String::from));
    paths.extend(cluster.access.acl.iter().filter(|(_, entries)| !entries.is_empty()).map(|(path, _)| path.clone()));
    paths.extend(cluster.captured().into_iter().flat_map(|captured| captured.permissions.0.keys().cloned()));
    for (id, pool) in cluster.pools.iter() {
        paths.extend(cluster.members_of(id).map(|guest| format!("/vms/{}", guest.vmid)));
        paths.extend(pool.storages.iter().map(|storage| format!("/storage/{storage}")));
    }
    paths
}
