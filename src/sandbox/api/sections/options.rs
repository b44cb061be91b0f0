//! What the calls that edit named sets of options have in common.

use serde_json::Value;
use sha1::{Digest, Sha1};

use crate::sandbox::api::Call;
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::schema::Fields;
use crate::sandbox::text::{Map, join, split_list};

/// A digest covers a whole file, so a change to one entry outdates what was read of any other.
pub fn digest(content: Value) -> String {
    hex::encode(Sha1::digest(content.to_string()))
}

pub fn check_digest(call: &Call, current: &str) -> Result<()> {
    refuse_if!(
        call.get("digest").is_some_and(|sent| !sent.is_empty() && sent != current),
        "detected modified configuration - file changed by other user? Try again."
    );
    Ok(())
}

/// The options after the call's `delete` and its new values.
pub fn edited(mut options: Map, call: &Call, fields: &Fields) -> Result<Map> {
    apply_changes(&mut options, &call.among(fields), &Vec::from_iter(call.list("delete")), fields)?;
    Ok(options)
}

/// Sets and unsets options. Empty values are not kept.
pub fn apply_changes(options: &mut Map, set: &Map, delete: &[&str], fields: &Fields) -> Result<()> {
    for &key in delete {
        refuse_if!(!fields.contains(key), "no such option '{key}'");
        refuse_if!(set.contains_key(key), "cannot set and delete property '{key}' at the same time!");
        options.remove(key);
    }
    options.extend(set.clone());
    options.retain(|_, value| !value.is_empty());
    Ok(())
}

/// Sorts the lists that Proxmox keeps as sets.
pub fn sort_lists(options: &mut Map, keys: &[&str]) {
    for (_, list) in options.iter_mut().filter(|(key, _)| keys.contains(&key.as_str())) {
        *list = join(split_list(list).collect::<std::collections::BTreeSet<_>>(), ",");
    }
}

/// Holds options against the names that their type requires and allows.
pub fn check_names(options: &Map, required: &str, allowed: &str) -> Result<()> {
    for key in options.keys().filter(|key| *key != "type") {
        let known = split_list(required).chain(split_list(allowed)).any(|name| name == key);
        refuse_if!(!known, "unexpected property '{key}'");
    }
    for key in split_list(required) {
        refuse_if!(!options.contains_key(key), "missing value for required option '{key}'");
    }
    Ok(())
}

/// An error from inside a file's lock. Even a 400 becomes a 500 there, with its details on further lines.
pub fn failed(action: &str) -> impl Fn(Error) -> Error {
    move |mut error| {
        let details = join(std::mem::take(&mut error.errors).iter().map(|(key, why)| format!("\n{key}: {why}")), "");
        if error.status == 403 { error } else { Error::new(format!("{action} failed: {error}{details}")) }
    }
}
