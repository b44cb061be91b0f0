//! What follows from a kind or a field that only `root@pam` with a password may write.

use super::preflight::Preflight;
use super::{Desired, Diff, Reader, RequiredPrivileges};
use crate::schema::{Access, Problem, Schema};

const HOW: &str = "log in with `username: root@pam` and `password`";

impl Reader {
    /// Whether the caller is `root@pam` with a password. Root's tokens do not count.
    pub fn is_root(&self) -> bool {
        self.user() == "root@pam"
    }
}

impl Schema {
    fn is_root_only_at(&self, path: &str) -> bool {
        self.chain(path).filter_map(|field| field.access).last() == Some(Access::Root)
    }

    /// Why the caller can neither read nor write its objects, if that is so.
    pub(super) fn closed_to(&self, reader: &Reader) -> Option<String> {
        let is_closed = self.is_root_only() && !reader.is_root();
        let name = self.name();
        is_closed
            .then(|| format!("Proxmox lets only root@pam manage any {name}, and then with a password, not a token"))
    }
}

impl Preflight<'_> {
    /// Reports the object, or each of its changes, that only root may write.
    pub fn declared_root_only(&mut self, schema: &Schema, diff: &Diff) {
        if let Some(why) = schema.closed_to(self.reader) {
            return self.problems.push(Problem::new("", why).hint(HOW));
        }
        for change in diff.attributes.iter().filter(|change| schema.is_root_only_at(&change.path)) {
            self.root_only(&change.path, HOW);
        }
    }
}

impl RequiredPrivileges<'_> {
    /// Adds the instance, or each of its attributes, that only root may write.
    pub fn declared_root_only(&mut self, schema: &Schema, desired: &Desired) {
        if schema.is_root_only() {
            return self.root_only.push(desired.address.to_string());
        }
        let paths = desired.attributes.keys().filter(|path| schema.is_root_only_at(path));
        self.root_only.extend(paths.map(|path| format!("{}.{path}", desired.address)));
    }
}
