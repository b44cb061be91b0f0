//! Users, their tokens, the ACL and pools.

use serde_json::Value;

use crate::sandbox::capture::Recording;
use crate::sandbox::capture::rows::{flag, number, options, rows, text, vmid};
use crate::sandbox::state::access::{AclEntry, Token, User};
use crate::sandbox::state::{Cluster, Pool};
use crate::sandbox::text::split_list;

pub fn load(cluster: &mut Cluster, recording: &Recording) {
    for row in recording.rows("/access/users?full=1") {
        let mut details = options(row, &[]);
        details.retain(|name, _| matches!(name.as_str(), "comment" | "email" | "firstname" | "lastname" | "keys"));
        let user = User {
            disabled: number(row, "enable") == Some(0),
            expire: number(row, "expire").unwrap_or(0),
            details,
            groups: split_list(&text(row, "groups")).map(str::to_owned).collect(),
            tokens: rows(&row["tokens"]).iter().map(|row| (text(row, "tokenid"), token(row))).collect(),
            password_hash: None,
        };
        cluster.access.users.insert(text(row, "userid"), user);
    }
    for row in recording.rows("/access/acl") {
        let path = text(row, "path");
        let mut entries = cluster.access.acl.remove(&path).unwrap_or_default();
        entries.push(AclEntry {
            kind: text(row, "type"),
            subject: text(row, "ugid"),
            role: text(row, "roleid"),
            propagate: flag(row, "propagate"),
        });
        cluster.access.acl.insert(path, entries);
    }
}

/// No secret logs in with it.
fn token(row: &Value) -> Token {
    let expire = number(row, "expire").unwrap_or(0);
    Token { privsep: flag(row, "privsep"), expire, comment: text(row, "comment"), secret_hash: String::new() }
}

/// It comes after the guests, since each of those records its own pool.
pub fn load_pools(cluster: &mut Cluster, recording: &Recording) {
    for row in recording.rows("/pools") {
        let id = text(row, "poolid");
        let members = rows(&recording.get(&format!("/pools?poolid={id}"))[0]["members"]);
        for vmid in members.iter().filter_map(vmid) {
            cluster.guests.get_mut(&vmid).into_iter().for_each(|guest| guest.pool = Some(id.clone()));
        }
        let storages = members.iter().filter(|row| row["type"] == "storage").map(|row| text(row, "storage")).collect();
        cluster.pools.insert(id, Pool { comment: text(row, "comment"), storages });
    }
}

/// The built-in roles are those of the cluster's own release.
pub fn recall(cluster: &mut Cluster, recording: &Recording) {
    for row in recording.rows("/access/roles").iter().filter(|row| flag(row, "special")) {
        let privileges = split_list(&text(row, "privs")).map(Into::into).collect();
        cluster.access.built_in_roles.insert(text(row, "roleid"), privileges);
    }
}
