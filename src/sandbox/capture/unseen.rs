//! What a recording lacks, because its caller could not see it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Recording;
use super::rows::{flag, rows, text, vmid};
use crate::sandbox::state::access::{Caller, ROOT};
use crate::sandbox::state::captured::Permissions;

/// What Proxmox silently leaves out of its listings, and the privileges that show all of it.
const FILTERED: [(&str, &str, &str); 10] = [
    ("guests", "/vms", "VM.Audit"),
    ("storages", "/storage", "Datastore.Audit"),
    ("volumes, backups and snippets", "/storage", "Datastore.Allocate"),
    ("pools", "/pool", "Pool.Audit"),
    ("users, tokens and groups", "/access/groups", "Sys.Audit|User.Modify"),
    ("ACL entries", "/access", "Sys.Audit"),
    ("bridges and SDN objects", "/sdn", "SDN.Audit|SDN.Allocate"),
    ("mappings and CPU models", "/mapping", "Mapping.Audit|Mapping.Use|Mapping.Modify"),
    ("the sizes of nodes", "/nodes", "Sys.Audit"),
    ("containers' variables", "/vms", "VM.Config.Options"),
];

/// How Proxmox says that the cluster has no such feature, and so nothing to see.
const NOT_THERE: [&str; 4] = ["migrated to rules", "not installed", "not initialized", "not implemented"];

impl Recording {
    pub(super) fn permissions(&self) -> Permissions {
        let paths = self.get("/access/permissions").as_object().into_iter().flatten();
        let grants = |granted: &Value| {
            granted.as_object().into_iter().flatten().map(|(name, _)| (name.clone(), flag(granted, name))).collect()
        };
        Permissions(paths.map(|(path, granted)| (path.clone(), grants(granted))).collect())
    }

    pub(super) fn listed_guests(&self) -> impl Iterator<Item = &Value> {
        self.rows("/cluster/resources").iter().filter(|row| row["type"] == "qemu" || row["type"] == "lxc")
    }

    /// Whether a VMID that is neither listed nor known to be hidden is free. `NoAccess` shows only in the ACL.
    pub(super) fn sees_every_guest(&self) -> bool {
        let permissions = self.permissions();
        let user = Caller::parse(&self.caller).user;
        let may_apply =
            |entry: &Value| entry["type"] == "group" || entry["ugid"] == self.caller || entry["ugid"] == user;
        let hides_a_pool = |entry: &Value| {
            entry["roleid"] == "NoAccess" && text(entry, "path").starts_with("/pool") && may_apply(entry)
        };
        self.caller == ROOT
            || permissions.reach_below("/vms", "VM.Audit")
                && permissions.at("/access").contains_key("Sys.Audit")
                && !self.rows("/access/acl").iter().any(hides_a_pool)
    }

    /// The VMIDs that are known to be taken by a guest which the caller cannot see.
    pub(super) fn hidden_guests(&self) -> BTreeSet<u32> {
        let taken = self.refusals.iter().filter(|(_, refusal)| refusal.message.contains("already exists"));
        let probed = taken.filter_map(|(subject, _)| subject.strip_prefix("/cluster/nextid?vmid=")?.parse().ok());
        let pools = self.replies.iter().filter(|(key, _)| key.starts_with("/pools?"));
        let members = pools.flat_map(|(_, details)| rows(&details[0]["members"])).filter_map(vmid);
        let listed: BTreeSet<u32> = self.listed_guests().filter_map(vmid).collect();
        probed.chain(members).filter(|vmid| !listed.contains(vmid)).collect()
    }

    /// One line for each thing that the caller could not see.
    pub fn unseen(&self) -> Vec<String> {
        let mut lines = self.unseen_while_connected();
        if !self.sees_every_guest() {
            lines.push("whether a VMID is free, but for those that the capture has asked about".to_owned());
        }
        lines
    }

    /// The same for a copy that can still ask its original about a VMID.
    pub fn unseen_while_connected(&self) -> Vec<String> {
        let (caller, permissions) = (&self.caller, self.permissions());
        let mut lines = Vec::new();
        for (what, path, any_of) in FILTERED {
            if !permissions.reach_below(path, any_of) {
                let privilege = any_of.split('|').next().unwrap_or(any_of);
                lines.push(format!("{what}, but for those granted by name: {caller} lacks {privilege} on {path}"));
            }
        }
        lines.extend(self.hidden_guests().iter().map(|vmid| format!("the guest with VMID {vmid}")));
        let offline =
            self.rows("/cluster/resources").iter().filter(|row| row["type"] == "node" && row["status"] == "offline");
        lines.extend(offline.map(|row| format!("node {} and its guests: it is offline", text(row, "node"))));
        for (subject, refusal) in &self.refusals {
            if !subject.starts_with("/cluster/nextid?") && !NOT_THERE.iter().any(|it| refusal.message.contains(it)) {
                lines.push(format!("{subject}: {}", refusal.message));
            }
        }
        lines
    }
}
