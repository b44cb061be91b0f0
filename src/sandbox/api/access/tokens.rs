//! API tokens.

use serde_json::{Value, json};

use super::users;
use crate::sandbox::api::call::{Answer, Call, data, list, merged, nothing, sparse};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::generate::{hash_secret, uuid};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::{Token, User};

pub fn routes() -> Vec<Route> {
    let path = "/access/users/{userid}/token/{tokenid}";
    let settings = r"tokenid:re([A-Za-z][\w.-]+) comment expire:int(0..) privsep:bool";
    vec![
        get("/access/users/{userid}/token", |cluster, call| list(rows(owner(cluster, call)?))),
        get(path, |cluster, call| data(self::settings(find(cluster, call)?))),
        post(path, create).takes(settings),
        put(path, update).takes(settings).takes("delete@9:list(id) regenerate@9:bool"),
        delete(path, remove),
    ]
}

pub fn settings(token: &Token) -> Value {
    sparse(json!({ "comment": token.comment, "expire": token.expire, "privsep": u8::from(token.privsep) }))
}

pub fn rows(user: &User) -> impl Iterator<Item = Value> {
    user.tokens.iter().map(|(name, token)| merged(settings(token), json!({ "tokenid": name })))
}

/// The user whose tokens the call is about, if the caller is that user or manages it.
fn owner<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a User> {
    if call.caller.id() != call.text("userid") {
        users::require_management(cluster, call, "User.Modify")?;
    }
    users::find(cluster, call)
}

fn find<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Token> {
    let name = call.text("tokenid");
    owner(cluster, call)?
        .tokens
        .get(name)
        .ok_or_else(|| failure!("no such token '{name}' for user '{}'", call.text("userid")))
}

fn full_id(call: &Call) -> String {
    format!("{}!{}", call.text("userid"), call.text("tokenid"))
}

/// Stores the token with the call's settings, and returns those as Proxmox echoes them: as text.
fn store(cluster: &mut Cluster, call: &Call, mut token: Token) -> Value {
    token.privsep = call.optional_flag("privsep").unwrap_or(token.privsep);
    token.expire = call.number("expire").unwrap_or(token.expire);
    token.comment = call.get("comment").map_or(token.comment, Into::into);
    if let Some(user) = cluster.access.users.get_mut(call.text("userid")) {
        user.tokens.insert(call.text("tokenid").to_owned(), token);
    }
    ["comment", "expire", "privsep"].into_iter().filter_map(|key| Some((key, call.get(key)?))).collect()
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if owner(cluster, call)?.tokens.contains_key(call.text("tokenid")) {
        return Err(Error::parameter("tokenid", "Token already exists."));
    }
    let secret = uuid();
    let sent = store(cluster, call, Token { privsep: true, secret_hash: hash_secret(&secret), ..Token::default() });
    data(json!({ "full-tokenid": full_id(call), "value": secret, "info": merged(json!({ "privsep": 1 }), sent) }))
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut token = find(cluster, call)?.clone();
    if call.list("delete").any(|key| key == "comment") {
        token.comment.clear();
    }
    let mut reply = settings(&token);
    if call.flag("regenerate") {
        let secret = uuid();
        token.secret_hash = hash_secret(&secret);
        reply = merged(reply, json!({ "full-tokenid": full_id(call), "value": secret }));
    }
    data(merged(reply, store(cluster, call, token)))
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    find(cluster, call)?;
    if let Some(user) = cluster.access.users.get_mut(call.text("userid")) {
        user.tokens.remove(call.text("tokenid"));
    }
    let id = full_id(call);
    cluster.access.remove_entries(|entry| entry.subject == id);
    nothing()
}
