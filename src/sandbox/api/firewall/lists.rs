//! Making, renaming and removing IP sets and security groups, which behave alike.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{NAME, change, load, with_digest};
use crate::sandbox::api::call::{Answer, Call, list, sparse};
use crate::sandbox::api::router::{Route, delete, get, post};
use crate::sandbox::api::sections::{check_digest, digest};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::{Firewall, List};

pub fn set_routes(base: &str) -> [Route; 3] {
    let all = format!("{base}/ipset");
    [
        get(&all, index),
        post(&all, create).takes(&format!("!name:{NAME} rename:{NAME} comment digest")),
        delete(&format!("{all}/{{name}}"), remove).takes("force:bool"),
    ]
}

pub fn group_routes(base: &str) -> [Route; 3] {
    let all = format!("{base}/groups");
    let name = r"re([A-Za-z][\w-]{1,17})";
    [
        get(&all, index),
        post(&all, create).takes(&format!("!group:{name} rename:{name} comment digest")),
        delete(&format!("{all}/{{group}}"), remove),
    ]
}

/// A firewall's IP sets, or its security groups.
struct Lists<'a> {
    lists: &'a mut BTreeMap<String, List>,
    /// The parameter that names one.
    key: &'static str,
    /// What messages call one.
    label: &'static str,
}

/// The lists that the call's path means.
fn lists<'a>(firewall: &'a mut Firewall, call: &Call) -> Lists<'a> {
    if call.path.starts_with("/cluster/firewall/groups") {
        Lists { lists: &mut firewall.groups, key: "group", label: "Security group" }
    } else {
        Lists { lists: &mut firewall.ipsets, key: "name", label: "IPSet" }
    }
}

fn comments(lists: &BTreeMap<String, List>) -> Value {
    lists.iter().map(|(name, list)| (name, list.comment.as_str())).collect()
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut firewall = load(cluster, call);
    let Lists { lists, key, .. } = lists(&mut firewall, call);
    list(with_digest(
        lists.iter().map(|(name, list)| sparse(json!({ key: name, "comment": list.comment }))),
        comments(lists),
    ))
}

/// With `rename`, this edits the list of that name, which is also the only way to change a comment.
fn create(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        let Lists { lists, key, label } = lists(firewall, call);
        let name = call.text(key);
        let mut list = List::default();
        if let Some(old) = call.get("rename") {
            check_digest(call, &digest(comments(lists)))?;
            let found = lists.remove(&old.to_lowercase());
            list = found.ok_or_else(|| Error::parameter(key, format!("{label} '{old}' does not exist")))?;
        }
        list.comment = call.get("comment").map_or(list.comment, Into::into);
        match lists.insert(name.to_lowercase(), list) {
            Some(_) => Err(Error::parameter(key, format!("{label} '{name}' already exists"))),
            None => Ok(()),
        }
    })
}

/// Nothing checks whether a rule still refers to it.
fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |_, firewall| {
        let Lists { lists, key, label } = lists(firewall, call);
        let name = call.text(key);
        let removed = lists.remove(&call.text(key).to_lowercase());
        refuse_if!(removed.is_none(), "no such {} '{name}'", label.replace("Security", "security"));
        let full = removed.is_some_and(|list| !list.entries.is_empty());
        refuse_if!(full && !call.flag("force"), "{label} '{name}' is not empty");
        Ok(())
    })
}
