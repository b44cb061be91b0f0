//! What Proxmox would refuse in a storage's definition, or would spell in another way. None of this needs a cluster.

use std::collections::BTreeSet;

use super::{CONTENTS, retention};
use crate::model::Value;
use crate::pve::Json;
use crate::schema::{Attributes, Problem, is_blank, parse_size};

/// The storage that every node has.
pub const BUILT_IN: &str = "local";

/// The content that a storage of this type can hold.
fn contents(variant: &str) -> &'static [&'static str] {
    match variant {
        "dir" | "btrfs" => CONTENTS,
        "iscsi" | "iscsidirect" => &["images", "none"],
        "zfs" => &["images"],
        "esxi" => &["import"],
        "nfs" | "cifs" => &["images", "rootdir", "iso", "vztmpl", "backup", "snippets", "import"],
        "cephfs" => &["iso", "vztmpl", "backup", "snippets", "import"],
        "pbs" => &["backup", "none"],
        _ => &["images", "rootdir"],
    }
}

/// The `CONTENT=FOLDER` pairs of `content_dirs`.
fn overrides(text: &str) -> BTreeSet<&str> {
    text.split([',', ';', ' ']).filter(|pair| !pair.is_empty()).collect()
}

/// Gives values the one spelling that Proxmox returns them in.
pub fn respell(attributes: &mut Attributes) {
    let path =
        attributes.text("path").filter(|_| matches!(attributes.text("type"), Some("dir" | "btrfs"))).map(|path| {
            let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
            format!("/{}", parts.into_iter().skip_while(|part| *part == "..").collect::<Vec<_>>().join("/"))
        });
    let folders = attributes.text("content_dirs").map(|text| Vec::from_iter(overrides(text)).join(","));
    for (name, text) in [("path", path), ("content_dirs", folders)] {
        if let Some(text) = text {
            attributes.set(name, Value::from(text).marked(attributes.value(name).marks));
        }
    }
}

pub fn problems(attributes: &Attributes) -> Vec<Problem> {
    let Some(kind) = attributes.text("type") else { return Vec::new() };
    let mut problems = content(attributes, kind);
    problems.extend(attributes.text("content_dirs").and_then(|text| content_dirs(text, kind)));
    problems.extend(attributes.text("encryption_key").and_then(encryption_key));
    problems.extend(retention::validate(attributes));
    let mut refuse = |path: &str, message: &str| problems.push(Problem::new(path, message));
    let is_plain = |path: &str| path != "/" && path.chars().all(|c| c.is_ascii_alphanumeric() || "/_.@-".contains(c));
    if matches!(kind, "dir" | "btrfs") && attributes.text("path").is_some_and(|path| !is_plain(path)) {
        refuse(
            "path",
            &format!("the `path` of a {kind} storage lies below `/`, and has only letters, digits and `_.@-`"),
        );
    }
    match (kind, attributes.text("format")) {
        ("btrfs", Some("qcow2" | "vmdk")) => refuse("format", "a btrfs storage has the format `raw` or `subvol`"),
        ("nfs" | "cifs", Some("subvol")) => {
            refuse("format", "only a dir or btrfs storage can have the format `subvol`")
        }
        _ => {}
    }
    let is_block_size = |bytes: u64| bytes.is_power_of_two() && (512..=16 << 20).contains(&bytes);
    let fits = |text: &str| !text.starts_with('0') && parse_size(text, 1).is_some_and(is_block_size);
    if attributes.text("blocksize").is_some_and(|text| !fits(text)) {
        refuse("blocksize", "`blocksize` is a power of two from 512 to 16m");
    }
    if attributes.text("password").is_some_and(|text| text.chars().count() > 256) {
        refuse("password", "a password has at most 256 characters");
    }
    if attributes.text("name") == Some(BUILT_IN) && !attributes.texts("nodes").is_empty() {
        refuse("nodes", "Proxmox keeps the storage `local` on every node");
    }
    problems
}

/// Proxmox drops without a word what the type cannot hold, and gives a storage without content the usual one.
fn content(attributes: &Attributes, kind: &str) -> Vec<Problem> {
    let declared = attributes.texts("content");
    let foreign = declared.iter().filter(|content| !contents(kind).contains(content));
    let mut messages: Vec<String> =
        foreign.map(|content| format!("a {kind} storage cannot hold `{content}`")).collect();
    if attributes.get("content").is_some_and(is_blank) {
        messages.push("`content` cannot be empty".to_owned());
    }
    if declared.contains(&"none") && declared.len() > 1 {
        messages.push("`none` goes with no other content".to_owned());
    }
    let hint = format!("it can hold {}", contents(kind).join(", "));
    messages.into_iter().map(|message| Problem::new("content", message).hint(&hint)).collect()
}

fn content_dirs(text: &str, kind: &str) -> Option<Problem> {
    let (mut types, mut folders) = (BTreeSet::new(), BTreeSet::new());
    let fits = |pair: &str| {
        let Some((content, folder)) = pair.split_once('=') else { return false };
        let is_folder = !folder.is_empty() && !folder.contains("..") && !folder.ends_with('.');
        contents(kind).contains(&content)
            && is_folder
            && types.insert(content.to_owned())
            && folders.insert(folder.trim_matches('/').to_owned())
    };
    let message = "`content_dirs` gives types of content a folder of their own each, as in `backup=dumps,iso=cds`";
    (!overrides(text).into_iter().all(fits)).then(|| Problem::new("content_dirs", message))
}

fn encryption_key(key: &str) -> Option<Problem> {
    let message = match key {
        "autogen" => "pxctl would not keep a generated key, and without it no backup can be read",
        _ if key.is_empty() || serde_json::from_str::<Json>(key).is_ok_and(|json| json.get("data").is_some()) => {
            return None;
        }
        _ => "`encryption_key` is not the JSON of a key",
    };
    Some(Problem::new("encryption_key", message).hint("make one with `proxmox-backup-client key create`, and set that"))
}
