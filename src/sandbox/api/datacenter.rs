//! The datacenter's options.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::call::Call;
use super::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::datacenter::{DEFAULT_MAC_PREFIX, next_id_range};
use crate::sandbox::state::sections::Store;
use crate::sandbox::text::{join, property, split_list};

/// The property strings that read back as objects. `bwlimit` and `location` do not.
const PARSED: [&str; 10] =
    ["crs", "ha", "migration", "next-id", "notify", "replication", "tag-style", "u2f", "user-tag-access", "webauthn"];

pub static OPTIONS: Section = Section {
    options: "+datacenter",
    read: Endpoint::OPEN.checks(check_readable).replies(row),
    update: Endpoint::needs("/", "Sys.Modify").takes("delete:list(id)"),
    save,
    ..Section::new("/cluster/options", Shape::Singleton, Store::Datacenter)
};

fn row(view: &View) -> Value {
    let mut row = view.options_parsing(&PARSED);
    for (key, value) in &view.entry.options {
        match key.as_str() {
            "max_workers" => row[key] = value.as_str().into(),
            "registered-tags" => row[key] = split_list(value).collect(),
            _ => {}
        }
    }
    if let Some(tags) = property(view.option("user-tag-access"), "user-allow-list") {
        row["user-tag-access"]["user-allow-list"] = split_list(tags).collect();
    }
    row["description"] = view.option("description").into();
    row["mac_prefix"] = view.cluster.mac_prefix().into();
    // A caller without `Sys.Audit` gets only what the web UI needs.
    if let Some(members) = row.as_object_mut().filter(|_| !view.cluster.may(&view.call.caller, "/", "Sys.Audit")) {
        members.retain(|key, _| matches!(key.as_str(), "console" | "tag-style"));
    }
    row["allowed-tags"] = json!(allowed_tags(view));
    row
}

/// The tags that the web UI offers to the caller.
fn allowed_tags<'a>(view: &'a View) -> BTreeSet<&'a str> {
    let may = |path: &str, privilege| view.cluster.may(&view.call.caller, path, privilege);
    let is_privileged = may("/", "Sys.Modify");
    let access = view.option("user-tag-access");
    let policy = property(access, "user-allow").unwrap_or("free");
    let mut tags = BTreeSet::new();
    if is_privileged || policy != "none" {
        tags.extend(split_list(property(access, "user-allow-list").unwrap_or_default()));
    }
    if is_privileged || matches!(policy, "free" | "existing") {
        let guests = view.cluster.guests.values();
        let visible = guests.filter(|guest| is_privileged || may(&format!("/vms/{}", guest.vmid), "VM.Audit"));
        tags.extend(visible.filter_map(|guest| guest.get("tags")).flat_map(split_list));
    }
    for tag in split_list(view.option("registered-tags")) {
        if is_privileged {
            tags.insert(tag);
        } else {
            tags.remove(tag);
        }
    }
    tags
}

/// A list of tags that is just `0` is stored, and then breaks every read.
fn check_readable(cluster: &Cluster, _: &Call) -> Result<()> {
    let allowed = property(cluster.datacenter_option("user-tag-access"), "user-allow-list");
    refuse_if!(allowed == Some("0"), "Can't use string (\"0\") as an ARRAY ref while \"strict refs\" in use");
    Ok(())
}

fn sorted_tags(tags: &str) -> String {
    let mut tags: Vec<_> = split_list(tags).collect();
    tags.sort_unstable();
    tags.join(";")
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    // Lists of tags are stored as they are sent, and sorted when the file is next written.
    if let Some(tags) = edit.entry.options.get_mut("registered-tags") {
        *tags = sorted_tags(tags);
    }
    if let Some(access) = edit.entry.options.get_mut("user-tag-access") {
        *access = edit.fields.reprint("user-tag-access", access, |keys| {
            keys.entry("user-allow-list".into()).and_modify(|tags| *tags = sorted_tags(tags));
        });
    }
    // The description is kept as comment lines.
    if let Some(text) = edit.set.get_mut("description") {
        *text = join(text.trim_end_matches('\n').split_terminator('\n').map(|line| format!("{line}\n")), "");
    }
    // `delete` is applied last, and may name anything.
    edit.set.retain(|key, _| !edit.delete.contains(&key.as_str()));
    edit.delete.retain(|key| edit.fields.contains(key));
    edit.merge()?;

    let range = next_id_range(edit.option("next-id"));
    refuse_if!(range.start > range.end, "lower ({}) <= upper ({}) boundary rule broken", range.start, range.end);
    let options = &mut edit.entry.options;
    if !options.contains_key("migration")
        && let Some(is_insecure) = options.remove("migration_unsecure")
    {
        options.insert("migration".into(), if is_insecure == "1" { "insecure" } else { "secure" }.into());
    }
    if let Some(console) = options.get_mut("console").filter(|console| *console == "applet") {
        *console = "html5".into();
    }
    options.retain(|key, value| key != "mac_prefix" || !value.eq_ignore_ascii_case(DEFAULT_MAC_PREFIX));
    edit.store(cluster);
    Ok(())
}
