//! The cluster's storage definitions.

use serde_json::{Value, json};

use super::READING;
use super::types::{TYPES, can_hold, default_content};
use crate::sandbox::api::sections::{Edit, Endpoint, Section, Shape, View};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::{Entry, Store};
use crate::sandbox::state::storage::Storage;
use crate::sandbox::text::{Map, join, split_list, written_unencoded};

const WRITE: Endpoint = Endpoint::needs("/storage", "Datastore.Allocate");

pub static DEFINITIONS: Section = Section {
    options: "+storage",
    create_only: "!type:btrfs|cephfs|cifs|dir|drbd|esxi|iscsi|iscsidirect|lvm|lvmthin|nfs|pbs|rbd|zfs|zfspool
                  base:volume datastore export:path iscsiprovider path:path portal resourcegroup share target thinpool vgname",
    variants: TYPES,
    write_only: &["encryption-key", "keyring", "master-pubkey", "password"],
    sets: &["content", "nodes"],
    list: Endpoint::OPEN.takes("type").replies(row),
    is_listed: |view| view.caller_may("/storage", READING),
    read: Endpoint::needs("/storage/{storage}", "Datastore.Allocate")
        .refuses(|id| failure!("storage '{id}' does not exist"))
        .replies(row),
    create: WRITE
        .takes("!storage:storage")
        .refuses(|id| failure!("create storage failed: storage ID '{id}' already defined"))
        .replies(id_and_type),
    update: WRITE
        .takes("+edit")
        .fails_as("update storage")
        .refuses(|id| failure!("storage '{id}' does not exist"))
        .replies(id_and_type),
    delete: WRITE.fails_as("delete storage").refuses(|id| failure!("storage '{id}' does not exist")),
    save,
    // The data stays, and nothing checks whether guests use it.
    before_delete: |cluster, _, id| {
        remove_references(cluster, id);
        Ok(())
    },
    ..Section::new("/storage", Shape::Collection { id: "storage" }, Store::Storages)
};

fn row(view: &View) -> Value {
    let mut row = view.row();
    if view.cluster.storages.get(view.id).is_some_and(|storage| storage.is_shared()) {
        row["shared"] = 1.into();
    }
    if view.entry.secrets.contains_key("encryption-key") {
        row["encryption-key"] = "1".into();
    }
    if let Some(folders) = view.entry.options.get("content-dirs") {
        row["content-dirs"] = split_list(folders).filter_map(|folder| folder.split_once('=')).collect();
    }
    row
}

fn id_and_type(view: &View) -> Value {
    json!({ "storage": view.id, "type": view.option("type") })
}

fn save(cluster: &mut Cluster, edit: &mut Edit) -> Result<()> {
    edit.merge()?;
    let id = edit.id;
    let storage_type = edit.variant().map_or("", |variant| variant.name);
    let Entry { options, secrets } = &mut edit.entry;
    let is_anonymous = !options.contains_key("username") || !secrets.contains_key("password");
    // Only a create activates the storage.
    refuse_if!(
        storage_type == "pbs" && is_anonymous && edit.is_new,
        "{id}: error fetching datastores - 401 Unauthorized"
    );
    refuse_if!(storage_type == "esxi" && is_anonymous && edit.is_new, "create storage failed: missing password");
    if storage_type == "zfs" && edit.is_new {
        options.entry("zfs-base-path".into()).or_insert_with(|| "/dev/zvol".into());
    }

    // Content that the type cannot hold is dropped without an error.
    let content = options.entry("content".into()).or_insert_with(|| default_content(storage_type).into());
    *content = join(split_list(content).filter(|item| can_hold(storage_type, item)), ",");
    refuse_if!(content.is_empty() && !can_hold(storage_type, "none"), "storage does not support content type 'none'");
    refuse_if!(content.contains("none") && content != "none", "unable to combine 'none' with other content types");
    if let Some(path) = options.get_mut("path").filter(|_| matches!(storage_type, "btrfs" | "dir")) {
        *path = format!("/{}", join(path.split('/').filter(|part| !matches!(*part, "" | ".")), "/"));
    }
    options.values_mut().for_each(|value| *value = written_unencoded(value));
    let formats = Storage { options: options.clone(), secrets: Map::new() }.formats();
    options.retain(|key, format| key != "format" || formats.contains(&format.as_str()));
    options.retain(|key, value| key != "disable" || value == "1");
    if matches!(storage_type, "nfs" | "cifs" | "cephfs") {
        options.entry("path".into()).or_insert_with(|| format!("/mnt/pve/{id}"));
    }
    edit.store(cluster);
    Ok(())
}

/// Takes a storage out of the ACL and out of every pool.
pub fn remove_references(cluster: &mut Cluster, id: &str) {
    cluster.access.acl.remove(&format!("/storage/{id}"));
    cluster.pools.edit_all(|pool| pool.storages.remove(id));
}
