//! Users and their passwords.

use serde_json::{Value, json};

use super::tokens;
use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::{hash_secret, verify_secret};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::{Caller, ROOT, User};
use crate::sandbox::text::{join, value_of};

const READING: &str = "User.Modify|Sys.Audit";

pub fn routes() -> Vec<Route> {
    let settings = "!userid:user comment:text(..2048) email:email enable:bool expire:int(0..) firstname:text(..1024)
                    groups:list(group) keys lastname:text(..1024)";
    vec![
        get("/access/users", index).takes("enabled:bool full:bool"),
        get("/access/users/{userid}", read),
        post("/access/users", create).takes(settings).takes("password:text(8..64)"),
        put("/access/users/{userid}", update).takes(settings).takes("append>groups:bool"),
        delete("/access/users/{userid}", remove),
        put("/access/password", set_password).takes("!userid:user !password:text(8..64) confirmation-password"),
    ]
}

pub fn find<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a User> {
    let id = call.text("userid");
    cluster.access.users.get(id).ok_or_else(|| failure!("no such user ('{id}')"))
}

/// Privileges on a user come from privileges on all groups, or on one that the user is in.
fn may_manage(cluster: &Cluster, caller: &Caller, user: &str, any_of: &str) -> bool {
    let mut groups = cluster.access.users.get(user).into_iter().flat_map(|user| &user.groups);
    cluster.may(caller, "/access/groups", any_of)
        || groups.any(|id| cluster.may(caller, &format!("/access/groups/{id}"), any_of))
}

pub fn require_management(cluster: &Cluster, call: &Call, any_of: &str) -> Result<()> {
    if may_manage(cluster, &call.caller, call.text("userid"), any_of) { Ok(()) } else { Err(Error::denied()) }
}

fn realm(user: &str) -> &str {
    user.rsplit('@').next().unwrap_or_default()
}

fn require_realm(cluster: &Cluster, call: &Call) -> Result<()> {
    cluster.require(&call.caller, &format!("/access/realm/{}", realm(call.text("userid"))), "Realm.AllocateUser")
}

fn require_groups(cluster: &Cluster, call: &Call) -> Result<()> {
    call.list("groups").try_for_each(|id| cluster.require(&call.caller, &format!("/access/groups/{id}"), "User.Modify"))
}

fn settings(user: &User) -> Value {
    let mut details = sparse(json!(user.details));
    // The email's field is there, if empty, when one follows it on the user's line.
    if details.get("comment").is_some() {
        details["email"] = value_of(&user.details, "email").into();
    }
    merged(details, json!({ "enable": u8::from(!user.disabled), "expire": user.expire }))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let visible = cluster.access.users.iter().filter(|(id, user)| {
        call.optional_flag("enabled").is_none_or(|enabled| enabled != user.disabled)
            && (**id == call.caller.user || may_manage(cluster, &call.caller, id, READING))
    });
    list(visible.map(|(id, user)| {
        let row = merged(
            settings(user),
            sparse(json!({ "userid": id, "realm-type": super::realms::type_of(cluster, realm(id)) })),
        );
        if !call.flag("full") {
            return row;
        }
        let tokens = (!user.tokens.is_empty()).then(|| Vec::from_iter(tokens::rows(user)));
        merged(row, json!({ "groups": join(&user.groups, ","), "tokens": tokens }))
    }))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_management(cluster, call, READING)?;
    let user = find(cluster, call)?;
    let tokens = Value::from_iter(user.tokens.iter().map(|(name, token)| (name, tokens::settings(token))));
    data(merged(
        settings(user),
        json!({ "groups": user.groups, "tokens": (!user.tokens.is_empty()).then_some(tokens) }),
    ))
}

/// Stores the user with the call's settings.
fn store(cluster: &mut Cluster, call: &Call, mut user: User) -> Result<()> {
    if let Some(group) = call.list("groups").find(|group| !cluster.access.groups.contains_key(*group)) {
        return Err(failure!("no such group '{group}'"));
    }
    if call.get("groups").is_some() && !call.flag("append") {
        user.groups.clear();
    }
    user.groups.extend(call.list("groups").map(Into::into));
    user.disabled = call.optional_flag("enable").map_or(user.disabled, |enable| !enable);
    user.expire = call.number("expire").unwrap_or(user.expire);
    user.password_hash = call.get("password").map(hash_secret).or(user.password_hash);
    let details = ["comment", "email", "firstname", "lastname"].into_iter();
    user.details.extend(details.filter_map(|key| Some((key.to_owned(), call.get(key)?.to_owned()))));
    cluster.access.users.insert(call.text("userid").to_owned(), user);
    Ok(())
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_realm(cluster, call)?;
    require_groups(cluster, call)?;
    if call.list("groups").next().is_none() {
        require_management(cluster, call, "User.Modify")?;
    }
    let id = call.text("userid");
    refuse_if!(cluster.access.users.contains_key(id), "create user failed: user '{id}' already exists");
    store(cluster, call, User::default()).map_err(|error| error.prefixed("create user failed: "))?;
    nothing()
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_management(cluster, call, "User.Modify")?;
    require_groups(cluster, call)?;
    let stored = find(cluster, call).cloned().and_then(|user| store(cluster, call, user));
    stored.map_err(|error| error.prefixed("update user failed: "))?;
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_realm(cluster, call)?;
    require_management(cluster, call, "User.Modify")?;
    let id = call.text("userid");
    find(cluster, call).map_err(|error| error.prefixed("delete user failed: "))?;
    refuse_if!(id == ROOT, "delete user failed: user '{id}' cannot be deleted");
    cluster.access.users.remove(id);
    cluster.access.remove_entries(|entry| entry.kind != "group" && Caller::parse(&entry.subject).user == id);
    nothing()
}

fn set_password(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if call.caller.token.is_some() {
        return Err(Error::forbidden(format_args!(
            "URI '{}' not available with API token, need proper ticket.\n",
            call.path
        )));
    }
    if call.caller.user != call.text("userid") {
        require_realm(cluster, call)?;
        require_management(cluster, call, "User.Modify")?;
    }
    let user = find(cluster, call)?.clone();
    if call.caller.user != ROOT {
        let Some(own) = call.get("confirmation-password") else {
            return Err(Error::parameter("confirmation-password", "password is required to modify user"));
        };
        let caller = cluster.access.users.get(&call.caller.user);
        let stored_hash = caller.and_then(|it| it.password_hash.as_deref());
        refuse_if!(!stored_hash.is_some_and(|hash| verify_secret(hash, own)), "invalid credentials");
        if call.caller.user != call.text("userid") && realm(call.text("userid")) == "pam" {
            return Err(Error::denied());
        }
    }
    store(cluster, call, user)?;
    nothing()
}
