//! A create or an update on its way to the store.

use super::options::apply_changes;
use super::{Section, Variant, check_names, sort_lists};
use crate::sandbox::api::Call;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::generate::hash_secret;
use crate::sandbox::schema::Fields;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Entry;
use crate::sandbox::text::{Map, join, value_of};

/// An entry, and the changes that a call asks for. A section's `save` may adjust either before it merges them.
pub struct Edit<'a> {
    pub call: &'a Call,
    pub id: &'a str,
    /// Whether the store had no entry with this ID.
    pub is_new: bool,
    /// The stored entry, or for a new one its create-only options.
    pub entry: Entry,
    /// The options to set.
    pub set: Map,
    /// The options to unset.
    pub delete: Vec<&'a str>,
    /// The options that the section has.
    pub fields: &'a Fields,
    pub(super) section: &'static Section,
}

impl Edit<'_> {
    /// One of the entry's options, or empty if it is unset.
    pub fn option(&self, key: &str) -> &str {
        value_of(&self.entry.options, key)
    }

    /// The variant that the entry's `type` selects.
    pub fn variant(&self) -> Option<&'static Variant> {
        let name = self.entry.options.get("type").or(self.set.get("type"))?;
        self.section.variants.iter().find(|variant| variant.name == name)
    }

    /// Applies the changes to `entry`, holding them against what the section declares.
    pub fn merge(&mut self) -> Result<()> {
        let variant = self.variant();
        if let Some(variant) = variant.filter(|_| !self.is_new) {
            for key in self.set.keys().map(String::as_str).chain(self.delete.iter().copied()) {
                refuse_if!(variant.fixes(key), "can't change value of fixed parameter '{key}'");
            }
        }
        let Entry { options, secrets } = &mut self.entry;
        // An entry of a real cluster may have options that the sandbox does not know.
        let present = if self.is_new { String::new() } else { join(options.keys(), " ") };
        apply_changes(options, &self.set, &self.delete, self.fields)?;
        if let Some(variant) = variant {
            check_names(options, variant.required, &format!("{} {present}", variant.optional.join(" ")))?;
        }
        secrets.retain(|key, _| !self.delete.contains(&key.as_str()));
        for &key in self.section.write_only {
            if let Some(secret) = options.remove(key) {
                secrets.insert(key.into(), hash_secret(&secret));
            }
        }
        sort_lists(options, self.section.sets);
        Ok(())
    }

    /// Writes `entry` to the section's store.
    pub fn store(&self, cluster: &mut Cluster) {
        self.section.store.insert(cluster, self.id, self.entry.clone());
    }
}
