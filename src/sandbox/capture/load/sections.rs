//! Config sections, and the other lists of named options.

use serde_json::Value;

use crate::sandbox::api::{ACME_ACCOUNTS, NOTIFICATIONS, SECTIONS, Section, Shape};
use crate::sandbox::capture::Recording;
use crate::sandbox::capture::rows::{flag, number, options, rows, spelled, text};
use crate::sandbox::state::sections::{Entry, Store};
use crate::sandbox::state::storage::Storage;
use crate::sandbox::state::{Cluster, replication};
use crate::sandbox::text::{MASK, Map, join, map_of, property};

/// Columns that Proxmox works out, and does not keep.
const DERIVED: [&str; 5] = ["allowed-tags", "checks", "errors", "special", "users"];

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for section in SECTIONS.iter().filter(|section| !section.path.starts_with("/nodes/")) {
        match section.shape {
            Shape::Singleton => section.store.insert(cluster, "", entry(section, recording.get(section.path))),
            Shape::Collection { id } => collection(cluster, recording, section, id),
        }
    }
    for job in recording.rows("/cluster/replication") {
        replication::JOBS.insert(cluster, &text(job, "id"), options(job, &["id", "guest", "jobnum"]).into());
    }
    for name in recording.rows("/cluster/acme/account").iter().map(|row| text(row, "name")) {
        let mut account = options(recording.get(&format!("/cluster/acme/account/{name}")), &[]);
        account.entry("contact".into()).and_modify(|list| *list = list.replace("mailto:", "").replace('\0', ","));
        ACME_ACCOUNTS.insert(cluster, &name, account.into());
    }
    notifications(cluster, recording);
}

fn collection(cluster: &mut Cluster, recording: &Recording, section: &Section, parameter: &str) {
    let column = if section.path == "/cluster/acme/plugins" { "plugin" } else { parameter };
    // The built-in roles are no entries of the file.
    for row in recording.rows(section.path).iter().filter(|row| !flag(row, "special")) {
        let id = text(row, column);
        let details = recording.get(&format!("{}/{id}", section.path));
        let mut entry = entry(section, if details.is_null() { row } else { details });
        entry.options.remove(column);
        section.store.insert(cluster, id.strip_prefix(section.id_prefix).unwrap_or(&id), entry);
    }
}

fn entry(section: &Section, row: &Value) -> Entry {
    let mut entry = Entry::from(options(row, &DERIVED));
    for &name in section.write_only {
        entry.secrets.extend(entry.options.remove_entry(name).map(|(name, _)| (name, MASK.to_owned())));
    }
    entry.options.entry("registered-tags".into()).and_modify(|tags| *tags = tags.replace('\0', ";"));
    // Some types of storage are shared without saying so.
    let of_type = Storage { options: map_of([("type", &text(row, "type"))]), secrets: Map::new() };
    if matches!(section.store, Store::Storages) && of_type.is_shared() {
        entry.options.remove("shared");
    }
    entry
}

fn notifications(cluster: &mut Cluster, recording: &Recording) {
    for kind in ["gotify", "sendmail", "smtp", "webhook", "matcher"] {
        let path = if kind == "matcher" { "matchers".to_owned() } else { format!("endpoints/{kind}") };
        for row in
            recording.rows(&format!("/cluster/notifications/{path}")).iter().filter(|row| row["origin"] != "builtin")
        {
            let mut entry = Entry::from(options(row, &["name", "origin", "secret"]));
            entry.options.insert("type".into(), kind.into());
            let names = rows(&row["secret"]).iter().filter_map(|secret| property(secret.as_str()?, "name"));
            entry.secrets = names.map(|name| (name.to_owned(), MASK.to_owned())).collect();
            NOTIFICATIONS.insert(cluster, &text(row, "name"), entry);
        }
    }
}

pub fn load_ceph(cluster: &mut Cluster, recording: &Recording) {
    let Some(section) = SECTIONS.iter().find(|section| section.path.ends_with("/ceph/pool")) else { return };
    let listings = recording.replies.iter().filter(|(key, _)| key.ends_with("/ceph/pool"));
    for row in listings.flat_map(|(_, listing)| rows(listing)) {
        let mut pool = options(row, &[]);
        let kept = ["pool", "size", "min_size", "pg_num", "pg_num_min", "pg_autoscale_mode", "target_size_ratio"];
        pool.retain(|name, _| kept.contains(&name.as_str()));
        let applications = row["application_metadata"].as_object().into_iter().flat_map(|all| all.keys());
        let others = [
            ("crush_rule", text(row, "crush_rule_name")),
            ("target_size_bytes", spelled(&row["target_size"])),
            ("application", join(applications.take(1), "")),
            ("erasure_code_profile", if row["type"] == "erasure" { "captured".to_owned() } else { String::new() }),
            ("captured_bytes_used", number(row, "bytes_used").unwrap_or(0).to_string()),
        ];
        pool.extend(
            others.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value)),
        );
        section.store.insert(cluster, &text(row, "pool_name"), pool.into());
    }
}
