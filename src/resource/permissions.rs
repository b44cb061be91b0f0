//! What the caller may do.

use std::collections::HashMap;
use std::sync::Arc;

use super::Reader;
use crate::pve::{JsonExt, Result};

/// For each path that Proxmox lists, the privileges there and whether each reaches the paths below.
pub struct Permissions(HashMap<String, HashMap<String, bool>>);

impl Permissions {
    pub async fn read(reader: &Reader) -> Result<Arc<Self>> {
        let read = async {
            let reply = reader.get("/access/permissions").await?;
            let paths = reply.as_object().into_iter().flatten().map(|(path, granted)| {
                let names = granted.as_object().into_iter().flatten();
                (path.clone(), names.map(|(name, _)| (name.clone(), granted.flag(name))).collect())
            });
            Ok(Self(paths.collect()))
        };
        reader.once("permissions", read).await
    }

    /// A deeper entry replaces what it would inherit, so the nearest listed path decides.
    /// One that propagates nothing, such as a pool member's, hides nothing from the paths below.
    pub fn allows(&self, path: &str, privilege: &str) -> bool {
        if let Some(granted) = self.0.get(path) {
            return granted.contains_key(privilege);
        }
        let ancestors = path.rmatch_indices('/').map(|(end, _)| if end == 0 { "/" } else { &path[..end] });
        let mut listed = ancestors.filter_map(|ancestor| self.0.get(ancestor));
        listed.find(|granted| granted.values().any(|flag| *flag)).is_some_and(|g| g.get(privilege) == Some(&true))
    }

    /// Whether `privilege` is granted at any listed path that `accepts`.
    pub fn allows_somewhere(&self, privilege: &str, accepts: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|(path, granted)| granted.contains_key(privilege) && accepts(path))
    }
}
