//! What is compared of a reply: a flat map of texts, without what depends on the machine, the moment or other people.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::bounds::Bounds;
use crate::cluster::{Cluster, upid};

pub type Facts = BTreeMap<String, String>;

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

/// An archive's name, which holds the time.
pub const ARCHIVE: &str = r"vzdump-(qemu|lxc)-\d+-[\d_]{10}-[\d_]{8}\.(vma|tar)(\.(gz|lzo|zst))?";
/// A digest, a UUID, a MAC or an archive's name. A recording numbers its digests.
pub static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let random = r"[0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9A-F]{2}(:[0-9A-F]{2}){5}";
    pattern(&format!(r"<digest\d+>|\b({random}|{ARCHIVE})\b"))
});
/// The listings that hold other people's objects too. Only the rows within the bounds count.
static LISTINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        "^/(pools|storage|access/(users|groups|roles|acl|domains)|nodes/[^/]+/(qemu|lxc|network|storage/[^/]+/content)",
        "|cluster/(notifications/(targets|matchers)|jobs/realm-sync|qemu/custom-cpu-models)",
        "|cluster/(resources|backup|ha/(resources|rules|groups)|mapping/[a-z]+|metrics/server",
        "|sdn/(zones|vnets|controllers|ipams|dns)",
        "|acme/(account|plugins)|firewall/(aliases|groups|ipset|rules)))$"
    ))
});
/// It holds two such listings, of fabrics and of their nodes.
const FABRICS: &str = "/cluster/sdn/fabrics/all";
/// Of a guest's status, in these replies, only `STATUS` counts. The rest are measurements.
static STATUSES: LazyLock<Regex> = LazyLock::new(|| pattern("/(status/current|qemu|lxc)$"));
const STATUS: [&str; 6] = ["vmid", "name", "status", "qmpstatus", "lock", "template"];
/// All else in `/cluster/resources`, and among a pool's members, lags by seconds.
const PLACEMENT: [&str; 5] = ["id", "type", "vmid", "node", "pool"];
/// Times, the space in use, and the order of a node's interfaces.
const VOLATILE: [&str; 6] = ["meta", "ctime", "snaptime", "next-run", "used", "priority"];
/// Lists that Proxmox writes in the order of a hash.
const UNORDERED: [&str; 7] = ["content", "nodes", "privs", "resources", "users", "groups", "members"];
/// The first of these that a row has names it.
const ROW_NAMES: &[&str] = &[
    "key",
    "volid",
    "pos",
    "subnet",
    "id",
    "sid",
    "rule",
    "iface",
    "vmid",
    "tokenid",
    "userid",
    "groupid",
    "poolid",
    "vnet",
    "zone",
    "controller",
    "node_id",
    "ipam",
    "dns",
    "name",
    "group",
    "realm",
    "cputype",
];

/// Whether the reply to this read says something about the scenario's objects.
pub fn is_compared(path: &str, params: &[String], bounds: &Bounds) -> bool {
    let is_ours = bounds.cover(path) || params.iter().any(|param| bounds.cover(param));
    let is_about_the_caller = path.contains("/tasks") || path == "/access/permissions";
    // The scenarios that read these start from a node that has its installation's.
    let is_of_node =
        matches!(path.split('/').collect::<Vec<_>>()[..], [_, "nodes", _, "config" | "hosts"] | [.., "repositories"]);
    (is_ours || is_of_node || path == FABRICS || LISTINGS.is_match(path)) && !is_about_the_caller
}

/// Without what Proxmox generates, and the random parts of pxctl's markers, cloud-init ISOs and snapshots.
pub fn masked(text: &str) -> String {
    static RANDOM: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(([0-9a-f]{16}){1,2}|pxctl-\d{8}-\d{4}-\w{4})\b"));
    RANDOM.replace_all(&GENERATED.replace_all(text, "<generated>"), "<random>").into_owned()
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        other => other.to_string(),
    }
}

fn sorted(mut items: Vec<String>, separator: &str) -> String {
    items.sort();
    items.join(separator)
}

/// The name of a row, and the field that gave it.
fn row_name(row: &Value) -> (String, Option<&'static str>) {
    if row.get("ugid").is_some() {
        return (["path", "ugid", "roleid"].map(|field| text_of(&row[field])).join(" "), None);
    }
    let fields = ROW_NAMES.iter().copied().chain(["roleid", "plugin", "storage", "cidr", "start-address"]);
    let field = fields.into_iter().find(|field| row.get(field).is_some());
    (field.map_or(row.to_string(), |field| text_of(&row[field])), field)
}

fn flatten(name: &str, value: &Value, facts: &mut Facts) {
    let child = |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
    match value {
        Value::Null => {}
        Value::Object(members) => {
            for (key, member) in members.iter().filter(|(key, _)| !VOLATILE.contains(&key.as_str())) {
                match member.as_str().filter(|_| UNORDERED.contains(&key.as_str())) {
                    Some(list) => {
                        _ = facts.insert(child(key), sorted(list.split(',').map(str::to_owned).collect(), ","))
                    }
                    None => flatten(&child(key), member, facts),
                }
            }
        }
        Value::Array(rows) if rows.iter().all(Value::is_object) => {
            for row in rows {
                let ((row_name, field), mut row) = (row_name(row), row.as_object().unwrap().clone());
                if row.len() > 1 {
                    row.retain(|key, _| Some(key.as_str()) != field);
                }
                if !VOLATILE.contains(&row_name.as_str()) {
                    flatten(&child(&row_name), &row.into(), facts);
                }
            }
        }
        Value::Array(items) => _ = facts.insert(name.to_owned(), sorted(items.iter().map(text_of).collect(), " | ")),
        scalar => _ = facts.insert(if name.is_empty() { "data" } else { name }.to_owned(), text_of(scalar)),
    }
}

/// Leaves out the fields of an object or a row that are not compared.
fn trim(path: &str, object: &mut Value) {
    let Some(fields) = object.as_object_mut() else { return };
    if STATUSES.is_match(path) {
        fields.retain(|key, _| STATUS.contains(&key.as_str()));
    } else if path == "/cluster/resources" {
        fields.retain(|key, _| PLACEMENT.contains(&key.as_str()));
    } else if path.starts_with("/pools") {
        let members = fields.get_mut("members").and_then(Value::as_array_mut);
        members.into_iter().flatten().for_each(|member| trim("/cluster/resources", member));
    } else if path.contains("/content") {
        // The sandbox makes up the size of an archive, and of what it pretends to download.
        let is_archive = fields.get("content").is_some_and(|content| content == "backup");
        let is_file = is_archive || fields.get("vmid").is_none() && !path.contains("-disk-");
        fields.retain(|key, _| key != "path" && (key != "size" || !is_file));
    } else if path.ends_with("/apt/repositories") {
        let rows = fields.remove("standard-repos").unwrap_or_default();
        fields.retain(|key, _| key == "digest");
        for row in rows.as_array().into_iter().flatten().filter(|row| row["handle"] == "enterprise") {
            fields.insert("enterprise".into(), row["status"].clone());
        }
    } else if let Some(file) = fields.get_mut("data").filter(|_| path.ends_with("/hosts")) {
        // The lines that a node comes with have its own addresses.
        *file = text_of(file).lines().filter(|line| line.starts_with("198.18.") || line.starts_with("fd00:")).collect();
    } else if path.ends_with("/certificates/custom") {
        fields.retain(|key, _| !key.starts_with("public-key") && key != "pem");
    } else if let Some(account) = fields.get_mut("account").and_then(Value::as_object_mut) {
        // The rest is the authority's.
        account.retain(|key, _| key == "contact" || key == "status");
        fields.remove("location");
    } else if path.contains("/token/") && fields.contains_key("value") {
        fields.insert("value".into(), "<secret>".into());
    }
}

pub fn of_data(path: &str, data: &Value, bounds: &Bounds) -> Facts {
    let (mut data, mut facts) = (data.clone(), Facts::new());
    if path == FABRICS {
        for (listing, id) in [("fabrics", "id"), ("nodes", "fabric_id")] {
            data[listing]
                .as_array_mut()
                .into_iter()
                .for_each(|rows| rows.retain(|row| bounds.cover(&text_of(&row[id]))));
        }
    }
    match data.as_array_mut() {
        Some(rows) => {
            // Each node announces its zones and fabrics some seconds after an apply.
            rows.retain(|row| path != "/cluster/resources" || row["type"] != "network");
            if LISTINGS.is_match(path) && !bounds.cover(path) {
                let is_rule = path.ends_with("/firewall/rules");
                rows.retain(|row| bounds.cover(&if is_rule { text_of(&row["comment"]) } else { row_name(row).0 }));
            }
            rows.iter_mut().for_each(|row| trim(path, row));
        }
        None => trim(path, &mut data),
    }
    if let Some(config) = data.as_str().filter(|_| path.ends_with("/extractconfig")) {
        data = config.split_inclusive('\n').filter(|line| !line.starts_with("meta:")).collect::<String>().into();
    }
    flatten("", &data, &mut facts);
    facts
}

/// An error's text, without where in Proxmox's source it arose.
pub fn message(text: &str) -> String {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r" at /\S+ line \d+.*"));
    PLACE.replace_all(text, "").trim().to_owned()
}

/// Of a reply's status, reason phrase and body. Of a task's ID only the type counts.
pub fn of_reply(path: &str, status: u16, reason: &str, body: &Value, bounds: &Bounds) -> Facts {
    if status != 200 {
        let mut facts = Facts::from([("status".into(), status.to_string()), ("message".into(), message(reason))]);
        let errors = body["errors"].as_object().into_iter().flatten();
        facts.extend(errors.map(|(name, error)| (format!("errors.{name}"), message(&text_of(error)))));
        return facts;
    }
    match upid(&body["data"]) {
        Some(upid) => Facts::from([("task".into(), upid.split(':').nth(5).unwrap().to_owned())]),
        None => of_data(path, &body["data"], bounds),
    }
}

/// Waits for a task, and gives the fact of how it ended.
pub fn of_task(cluster: &Cluster, upid: &str) -> (String, String) {
    ("exitstatus".into(), message(&cluster.await_task(upid)))
}

/// Each name that the two do not agree on, with both values.
pub fn differences<'a>(left: &'a Facts, right: &'a Facts) -> Vec<(&'a String, Option<&'a String>, Option<&'a String>)> {
    let names: BTreeSet<&String> = left.keys().chain(right.keys()).collect();
    let pairs = names.into_iter().map(|name| (name, left.get(name), right.get(name)));
    pairs.filter(|(_, left, right)| left != right).collect()
}
