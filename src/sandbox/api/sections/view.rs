//! An entry on its way into a reply.

use serde_json::Value;

use super::{Section, Shape};
use crate::sandbox::api::Call;
use crate::sandbox::schema::Fields;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Entry;
use crate::sandbox::text::value_of;

/// A stored entry, with what a section needs to show it to a caller.
pub struct View<'a> {
    pub cluster: &'a Cluster,
    pub call: &'a Call,
    pub id: &'a str,
    pub entry: &'a Entry,
    /// The digest of the whole section.
    pub digest: &'a str,
    /// The options that the section has.
    pub fields: &'a Fields,
    pub(super) section: &'static Section,
}

impl View<'_> {
    /// One of the entry's options, or empty if it is unset.
    pub fn option(&self, key: &str) -> &str {
        value_of(&self.entry.options, key)
    }

    /// Whether the caller has one of the privileges on the entry's own ACL path, which is below `parent`.
    pub fn caller_may(&self, parent: &str, any_of: &str) -> bool {
        self.cluster.may(&self.call.caller, &format!("{parent}/{}", self.id), any_of)
    }

    /// The options as they read back.
    pub fn options(&self) -> Value {
        self.fields.row(&self.entry.options)
    }

    /// The options, with the property strings of `keys` as objects.
    pub fn options_parsing(&self, keys: &[&str]) -> Value {
        let mut row = self.options();
        for &key in keys {
            if let Some(object) = self.entry.options.get(key).and_then(|text| self.fields.to_object(key, text)) {
                row[key] = object;
            }
        }
        row
    }

    /// The options, the ID and the digest.
    pub fn row(&self) -> Value {
        let mut row = self.options();
        if let Shape::Collection { id } = self.section.shape {
            row[id] = self.id.into();
        }
        row["digest"] = self.digest.into();
        row
    }
}
