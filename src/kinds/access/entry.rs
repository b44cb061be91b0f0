//! The entries of the cluster's access control list.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::model::Key;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::permissions::Permissions;
use crate::resource::{Diff, Reader};

/// Proxmox's word for each type of subject, and the attribute and parameter that lists them.
pub const SUBJECTS: [(&str, &str); 3] = [("user", "users"), ("group", "groups"), ("token", "tokens")];

/// One role for one subject at one path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub path: String,
    pub role: String,
    /// `user`, `group` or `token`.
    pub kind: String,
    pub subject: String,
}

/// Whether each reaches the paths below its own.
pub type Entries = BTreeMap<Entry, bool>;

impl Entry {
    fn of_row(row: &Json) -> Option<Self> {
        let [path, role, kind, subject] =
            ["path", "roleid", "type", "ugid"].map(|key| row.text(key).map(str::to_owned));
        Some(Self { path: path?, role: role?, kind: kind?, subject: subject? })
    }

    pub fn is_for(&self, kind: &str, subject: &str) -> bool {
        self.kind == kind && self.subject == subject
    }

    /// No two blocks may declare it, and the record of the one that does has a fact of this name.
    pub fn key(&self) -> Key {
        Key::new("grant", self)
    }

    pub fn of_fact(name: &str) -> Option<Self> {
        match name.strip_prefix("grant/")?.split(' ').collect::<Vec<_>>()[..] {
            [role, "for", kind, subject, "on", path] => {
                Some(Self { path: path.into(), role: role.into(), kind: kind.into(), subject: subject.into() })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {} {} on {}", self.role, self.kind, self.subject, self.path)
    }
}

/// Those that the caller may see.
pub async fn read(reader: &Reader) -> Result<Arc<Entries>> {
    let read = async {
        let reply = reader.get("/access/acl").await?;
        Ok(reply.rows().iter().filter_map(|row| Some((Entry::of_row(row)?, row.flag("propagate")))).collect())
    };
    reader.per_plan("acl", read).await
}

/// What Proxmox deletes entries along with.
#[derive(Clone, Copy)]
pub enum Anchor<'a> {
    /// A type of subject, and its name.
    Subject(&'a str, &'a str),
    /// A path, with those below it.
    Path(&'a str),
}

/// Lists as lost the entries that go along with an object that is to be deleted.
pub async fn weigh_grants(reader: &Reader, anchor: Anchor<'_>, diff: &mut Diff) -> Result<()> {
    let goes = |entry: &&Entry| match anchor {
        Anchor::Subject(kind, subject) => entry.is_for(kind, subject),
        Anchor::Path(path) => {
            entry.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }
    };
    for entry in read(reader).await?.keys().filter(goes) {
        diff.lose_about(format!("the role {entry}"), entry.key());
    }
    // Whoever may delete the object at a path sees the entries there.
    let permissions = Permissions::read(reader).await?;
    let sees_all = permissions.allows("/access", "Sys.Audit") || permissions.allows("/any", "Permissions.Modify");
    if matches!(anchor, Anchor::Subject(..)) && !sees_all {
        diff.lose(format!("any role of its that {} cannot see, for lack of Sys.Audit on /access", reader.user()));
    }
    Ok(())
}
