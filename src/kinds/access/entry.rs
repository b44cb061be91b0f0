//! The entries of the cluster's access control list.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::kinds::names::{API_TOKEN, GRANT, GROUP, GUEST, POOL, STORAGE, USER};
use crate::model::{Key, KindName};
use crate::pve::{Json, JsonExt, Result};
use crate::resource::permissions::Permissions;
use crate::resource::{Diff, Reader, ResourceContext};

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

    /// The entry as a part of the `acl` that declares it.
    pub fn key(&self) -> Key {
        Key::new(GRANT, self)
    }

    pub fn of_key(key: &Key) -> Option<Self> {
        match key.id().split(' ').collect::<Vec<_>>()[..] {
            [role, "for", kind, subject, "on", path] => {
                Some(Self { path: path.into(), role: role.into(), kind: kind.into(), subject: subject.into() })
            }
            _ => None,
        }
    }
}

/// The key of an entry, as the `acl` that declares it has it among its parts. `kind` is `user`, `group` or `token`.
pub fn grant_key(path: &str, role: &str, kind: &str, subject: &str) -> Key {
    Entry { path: path.into(), role: role.into(), kind: kind.into(), subject: subject.into() }.key()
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
enum Anchor<'a> {
    /// A type of subject, and its name.
    Subject(&'a str, &'a str),
    /// A path, with those below it.
    Path(String),
}

impl<'a> Anchor<'a> {
    fn of(key: &'a Key) -> Option<Self> {
        let subjects = [(USER, "user"), (GROUP, "group"), (API_TOKEN, "token")];
        if let Some((_, subject)) = subjects.iter().find(|(kind, _)| kind == key.kind()) {
            return Some(Self::Subject(subject, key.id()));
        }
        let (_, folder) = OBJECT_PATHS.iter().find(|(kind, _)| kind == key.kind())?;
        Some(Self::Path(format!("/{folder}/{}", key.id())))
    }
}

/// The kinds whose objects have a path of their own, each with the folder that it is in.
static OBJECT_PATHS: [(KindName, &str); 3] = [(GUEST, "vms"), (STORAGE, "storage"), (POOL, "pool")];

/// The object that an ACL's path stands for, if Proxmox deletes the entries there along with that.
pub fn object_at(path: &str) -> Option<Key> {
    let (folder, id) = path.strip_prefix('/')?.split_once('/')?;
    OBJECT_PATHS.iter().find(|(_, own)| *own == folder).map(|(kind, _)| Key::new(kind.clone(), id))
}

/// Lists as lost the entries that go along with an object that is to be deleted.
pub async fn add_lost_grants(reader: &Reader, target: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    let Some(anchor) = target.key.and_then(Anchor::of) else { return Ok(()) };
    let goes = |entry: &&Entry| match &anchor {
        Anchor::Subject(kind, subject) => entry.is_for(kind, subject),
        Anchor::Path(path) => {
            entry.path.strip_prefix(path.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }
    };
    for entry in read(reader).await?.keys().filter(goes) {
        diff.lose_about(format!("the role {entry}"), entry.key());
    }
    // Whoever may delete the object at a path sees the entries there.
    let permissions = Permissions::read(reader).await?;
    let sees_all = permissions.allows("/access", "Sys.Audit") || permissions.allows("/any", "Permissions.Modify");
    // No one has had the time to grant anything to a subject that is only half-made.
    if matches!(anchor, Anchor::Subject(..)) && !sees_all && !target.is_fresh() {
        diff.lose(format!("any role of its that {} cannot see, for lack of Sys.Audit on /access", reader.user()));
    }
    Ok(())
}
