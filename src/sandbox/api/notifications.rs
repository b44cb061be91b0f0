//! Notification targets and matchers, which share one file. Nothing is ever sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, nothing, sparse};
use super::router::{Route, delete, get, post, put};
use super::sections::digest;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::generate::hash_secret;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::{Entry, Store};
use crate::sandbox::text::{join, map_of, property, value_of};

pub const STORE: Store = Store::Named("notifications");
const BASE: &str = "/cluster/notifications";
const ACL: &str = "/mapping/notifications";
const MATCHER: &str = "matcher";
const ARRAYS: [&str; 7] =
    ["header", "mailto", "mailto-user", "match-calendar", "match-field", "match-severity", "target"];
const NUMBERS: [&str; 3] = ["disable", "invert-match", "port"];

/// Each type with its options, those that a create needs marked with `!`, and the ones that `delete` may name.
const TYPES: [(&str, &str, &str); 5] = [
    ("sendmail", "author from-address mailto mailto-user", "author from-address mailto mailto-user"),
    (
        "smtp",
        "author !from-address mailto mailto-user mode:insecure|starttls|tls password port:int !server username",
        "author mailto mailto-user password port username",
    ),
    ("gotify", "!server !token", ""),
    ("webhook", "body header !method:post|put|get secret !url", "body header secret"),
    (
        MATCHER,
        "invert-match:bool match-calendar match-field match-severity mode:all|any target",
        "invert-match match-calendar match-field match-severity mode target",
    ),
];

pub fn routes() -> Vec<Route> {
    let mut routes =
        vec![get(&format!("{BASE}/targets"), targets).needs(ACL, "Mapping.Audit|Mapping.Modify|Mapping.Use")];
    for (name, options, _) in TYPES {
        let all = if name == MATCHER { format!("{BASE}/matchers") } else { format!("{BASE}/endpoints/{name}") };
        let (one, options) = (format!("{all}/{{name}}"), format!("{options} comment disable:bool"));
        routes.extend([
            get(&all, index).needs(ACL, "Mapping.Audit|Mapping.Modify"),
            get(&one, read).needs(ACL, "Mapping.Audit|Mapping.Modify"),
            post(&all, create).takes("!name:id").takes(&options).needs(ACL, "Mapping.Modify"),
            put(&one, update).takes("delete digest").takes(&options.replace('!', "")).needs(ACL, "Mapping.Modify"),
            delete(&one, remove).needs(ACL, "Mapping.Modify"),
        ]);
    }
    routes
}

fn built_in() -> [(String, Entry); 2] {
    let target =
        [("type", "sendmail"), ("comment", "Send mails to root@pam's email address"), ("mailto-user", "root@pam")];
    let comment = "Route all notifications to mail-to-root";
    let matcher = [("type", MATCHER), ("comment", comment), ("mode", "all"), ("target", "mail-to-root")];
    [("mail-to-root".into(), map_of(target).into()), ("default-matcher".into(), map_of(matcher).into())]
}

/// A built-in entry is there whenever the file lacks it.
fn entries(cluster: &Cluster) -> Vec<(String, Entry)> {
    let mut entries = STORE.entries(cluster);
    entries.extend(built_in().into_iter().filter(|(name, _)| STORE.get(cluster, name).is_none()));
    entries
}

fn origin(name: &str, entry: &Entry) -> &'static str {
    match built_in().iter().find(|(own, _)| own == name) {
        Some((_, original)) if original.options == entry.options => "builtin",
        Some(_) => "modified-builtin",
        None => "user-created",
    }
}

fn type_of(entry: &Entry) -> &str {
    value_of(&entry.options, "type")
}

fn type_in_path(call: &Call) -> &str {
    call.path.strip_prefix(&format!("{BASE}/endpoints/")).and_then(|rest| rest.split('/').next()).unwrap_or(MATCHER)
}

fn items(array: &str) -> impl Iterator<Item = &str> {
    array.split('\0').filter(|item| !item.is_empty())
}

fn file_digest(cluster: &Cluster) -> String {
    digest(STORE.entries(cluster).iter().map(|(name, entry)| (name, json!(entry.options))).collect())
}

fn row(name: &str, entry: &Entry) -> Value {
    let mut row = json!({ "name": name, "origin": origin(name, entry) });
    for (key, text) in entry.options.iter().filter(|(key, _)| *key != "type") {
        row[key] = match text.parse::<u32>() {
            _ if ARRAYS.contains(&key.as_str()) => items(text).collect(),
            Ok(number) if NUMBERS.contains(&key.as_str()) => number.into(),
            _ => text.as_str().into(),
        };
    }
    if type_of(entry) == "webhook" && !entry.secrets.is_empty() {
        row["secret"] = entry.secrets.keys().map(|name| format!("name={name}")).collect();
    }
    row
}

fn find(cluster: &Cluster, call: &Call) -> Result<Entry> {
    let (name, wanted) = (call.text("name"), type_in_path(call));
    let found = entries(cluster).into_iter().find(|(own, entry)| own == name && type_of(entry) == wanted);
    let noun = if wanted == MATCHER { MATCHER } else { "endpoint" };
    found.map(|(_, entry)| entry).ok_or_else(|| Error::with_status(404, format!("{noun} '{name}' not found")))
}

fn targets(cluster: &mut Cluster, _: &Call) -> Result<Answer> {
    list(entries(cluster).iter().filter(|(_, entry)| type_of(entry) != MATCHER).map(|(name, entry)| {
        let row = row(name, entry);
        sparse(json!({
            "name": name, "type": type_of(entry), "origin": row["origin"], "comment": row["comment"],
            "disable": row["disable"],
        }))
    }))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let entries = entries(cluster);
    list(entries.iter().filter(|(_, entry)| type_of(entry) == type_in_path(call)).map(|(name, entry)| row(name, entry)))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut row = row(call.text("name"), &find(cluster, call)?);
    row["digest"] = file_digest(cluster).into();
    data(row)
}

fn bad_request(message: String) -> Error {
    Error::with_status(400, message)
}

fn require_network_access(cluster: &Cluster, call: &Call) -> Result<()> {
    let may = |privilege| cluster.may(&call.caller, "/", privilege);
    let is_allowed = type_in_path(call) == MATCHER || may("Sys.AccessNetwork") || may("Sys.Audit") && may("Sys.Modify");
    if is_allowed { Ok(()) } else { Err(Error::denied()) }
}

fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_network_access(cluster, call)?;
    let name = call.text("name");
    if entries(cluster).iter().any(|(own, _)| own == name) {
        return Err(bad_request(format!("Cannot create '{name}', an entity with the same name already exists")));
    }
    save(cluster, call, map_of([("type", type_in_path(call))]).into())
}

fn update(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    require_network_access(cluster, call)?;
    if call.get("digest").is_some_and(|sent| sent != file_digest(cluster)) {
        return Err(bad_request("detected modified configuration - file changed by other user? Try again.".into()));
    }
    let mut entry = find(cluster, call)?;
    let deletable = TYPES.iter().find(|(name, ..)| *name == type_in_path(call)).map_or("", |(.., keys)| keys);
    for key in items(call.text("delete")) {
        refuse_if!(!deletable.split(' ').chain(["comment", "disable"]).any(|it| it == key), "unknown variant `{key}`");
        entry.options.remove(key);
        if matches!(key, "password" | "secret") {
            entry.secrets.clear();
        }
    }
    save(cluster, call, entry)
}

/// The secrets that a webhook has after a call. One that is named without a value keeps the one that it has.
fn replace_secrets(entry: &mut Entry, sent: &str) -> Result<()> {
    let earlier = std::mem::take(&mut entry.secrets);
    for secret in items(sent) {
        let name = property(secret, "name").unwrap_or_default();
        let hash = match property(secret, "value") {
            Some(value) => hash_secret(&decode("secret", name, value)?),
            None => earlier.get(name).cloned().ok_or_else(|| bad_request(format!("secret '{name}' not known")))?,
        };
        entry.secrets.insert(name.to_owned(), hash);
    }
    Ok(())
}

fn decode(noun: &str, name: &str, value: &str) -> Result<String> {
    let text = BASE64_STANDARD.decode(value).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.ok_or_else(|| bad_request(format!("{noun} '{name}' does not have valid base64 encoded data")))
}

/// A rule as Proxmox writes it back.
fn field_rule(rule: &str) -> Result<String> {
    match rule.split_once(':').zip(rule.split_once('=')) {
        Some((("exact", _), (head, values))) => Ok(format!("{head}={}", join(values.split(',').map(str::trim), ","))),
        Some((("regex", _), (_, pattern))) if regex::Regex::new(pattern).is_ok() => Ok(rule.to_owned()),
        _ => Err(failure!("could not apply filter: invalid match-field statement: {rule}")),
    }
}

fn save(cluster: &mut Cluster, call: &Call, mut entry: Entry) -> Result<Answer> {
    for (key, value) in &call.params {
        match key.as_str() {
            "name" | "delete" | "digest" => {}
            "password" | "token" => _ = entry.secrets.insert(key.clone(), hash_secret(value)),
            "secret" => replace_secrets(&mut entry, value)?,
            "match-field" => {
                let rules = items(value).map(field_rule).collect::<Result<Vec<_>>>()?;
                entry.options.insert(key.clone(), rules.join("\0"));
            }
            _ => _ = entry.options.insert(key.clone(), value.clone()),
        }
    }
    for header in items(call.text("header")) {
        decode("header", property(header, "name").unwrap_or_default(), property(header, "value").unwrap_or_default())?;
    }
    let known = entries(cluster);
    for target in items(call.text("target")) {
        if !known.iter().any(|(name, entry)| name == target && type_of(entry) != MATCHER) {
            return Err(Error::with_status(404, format!("endpoint '{target}' does not exist")));
        }
    }
    let has_recipient = ["mailto", "mailto-user"].iter().any(|key| !value_of(&entry.options, key).is_empty());
    if matches!(type_of(&entry), "sendmail" | "smtp") && !has_recipient {
        return Err(bad_request("must at least provide one recipient, either in mailto or in mailto-user".into()));
    }
    let name = call.text("name");
    refuse_if!(name.len() > 32 || call.text("comment").chars().count() > 128, "could not serialize configuration");
    STORE.insert(cluster, name, entry);
    nothing()
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (name, entry, all) = (call.text("name"), find(cluster, call)?, entries(cluster));
    let sends_to_it = |other: &Entry| items(value_of(&other.options, "target")).any(|target| target == name);
    let users = join(all.iter().filter(|(_, other)| sends_to_it(other)).map(|(user, _)| user), ", ");
    if !users.is_empty() && origin(name, &entry) == "user-created" {
        return Err(bad_request(format!("cannot delete '{name}', referenced by: {users}")));
    }
    STORE.remove(cluster, name);
    nothing()
}
