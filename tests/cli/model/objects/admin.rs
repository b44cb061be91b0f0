//! What the administrator does to the objects without a marker.

use super::{Object, THEIR_PATH, THEIR_PORT};
use crate::model::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meddling {
    /// Makes it, or gives the one that is there a value that no manifest has.
    Write,
    Delete,
    /// Grants it a role, if it is an account.
    GrantRole,
}

const GRANT: [(&str, &str); 3] = [("path", "/vms"), ("roles", "PVEAuditor"), ("groups", "ops")];

impl World<'_> {
    pub fn meddle(&mut self, object: Object, meddling: Meddling) {
        self.tally.add("meddlings", &meddling);
        match (meddling, object.subject()) {
            (Meddling::GrantRole, Some(subject)) => {
                self.call("PUT", "/access/acl", &[("path", THEIR_PATH), ("roles", "PVEAuditor"), subject]);
            }
            (Meddling::Delete, _) => self.delete_object(object),
            _ => self.write_object(object),
        }
        self.cluster = self.sandbox.snapshot();
        self.claims.disturb();
        self.sandbox.new_log();
    }

    fn write_object(&mut self, object: Object) {
        let ((collection, path), port) = (object.paths(), THEIR_PORT.to_string());
        let (identity, values): (&[_], &[_]) = match object {
            Object::Group => (&[("groupid", "ops")], &[("comment", "theirs")]),
            Object::User => (&[("userid", "ci@pve")], &[("comment", "theirs")]),
            Object::Token => (&[], &[("comment", "theirs")]),
            Object::Job => (
                &[("id", "nightly"), ("schedule", "daily"), ("storage", "shared"), ("all", "1")],
                &[("prune-backups", "keep-daily=90")],
            ),
            Object::Grant => return self.call("PUT", path, &GRANT),
            Object::Firewall => {
                let rule = [("type", "in"), ("action", "ACCEPT"), ("proto", "tcp"), ("dport", &port), ("enable", "1")];
                return self.call("POST", collection, &rule);
            }
        };
        if self.cluster.objects.contents.contains_key(&object) {
            self.call("PUT", path, values);
        } else {
            self.call("POST", collection, &[identity, values].concat());
        }
    }

    fn delete_object(&mut self, object: Object) {
        match object {
            Object::Grant => self.call("PUT", "/access/acl", &[&GRANT[..], &[("delete", "1")]].concat()),
            Object::Firewall => self.call("DELETE", "/cluster/firewall/rules/0", &[]),
            _ => self.call("DELETE", object.paths().1, &[]),
        }
    }
}
