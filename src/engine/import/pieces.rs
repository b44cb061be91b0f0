//! What Terraform keeps in one resource and a manifest may declare in another block, such as a user's grants.

use std::collections::HashMap;

use super::TerraformInstance;
use super::find::{Findings, Found, Lookup, look_up, look_up_for};
use crate::engine::Result;
use crate::model::Key;
use crate::plan::Records;
use crate::resource::{AnyKind, Desired, Goal, Query, Reader};

/// It is imported only if a block of `kind` declares it, as its object or as a part of that.
pub struct Piece {
    pub kind: &'static dyn AnyKind,
    pub key: Key,
    /// Terraform's instance is nothing but this.
    pub is_whole: bool,
}

/// The objects of the blocks that declare a piece of one of `instances`.
pub async fn find(
    instances: &[TerraformInstance],
    reader: &Reader,
    records: &Records,
    declared: &[(Desired, Option<Key>)],
) -> Result<Findings> {
    let pieces = || instances.iter().flat_map(|instance| instance.pieces.iter().map(move |piece| (instance, piece)));
    let kinds: HashMap<&str, &dyn AnyKind> = pieces().map(|(_, piece)| (piece.kind.name(), piece.kind)).collect();
    let cluster = reader.cluster();
    let (mut owners, mut open) = (HashMap::new(), Vec::new());
    for (desired, key) in declared {
        match (kinds.get(desired.address.kind.as_str()), key) {
            (Some(kind), Some(key)) => {
                let owned = kind.links(desired, &cluster).parts.into_iter().chain([key.clone()]);
                owners.extend(owned.map(|owned| (owned, (desired, key))));
            }
            (Some(_), None) => open.push(&desired.address),
            (None, _) => {}
        }
    }

    let mut findings = Findings::default();
    let mut lookups: HashMap<Key, bool> = HashMap::new();
    for (instance, piece) in pieces() {
        let preferred = instance.preferred_addresses(piece.kind.name());
        let owner = owners.get(&piece.key);
        let is_object = *piece.key.kind() == piece.kind.key_kind();
        let key = owner.map_or(&piece.key, |(_, key)| *key);
        let is_declared = owner.is_some() || is_object && preferred.iter().any(|address| open.contains(&address));
        if is_declared && !lookups.contains_key(key) {
            let lookup = match owner.filter(|_| !is_object) {
                Some((desired, _)) => {
                    let query = Query { key, goal: Goal::Match(desired), record: records.at(key) };
                    look_up_for(reader, piece.kind, &query).await?
                }
                None => look_up(reader, records, piece.kind, key).await?,
            };
            lookups.insert(key.clone(), matches!(lookup, Lookup::Found(_)));
            if let Lookup::Found(found) = lookup {
                findings.found.push(Found { preferred, ..found });
            }
        }
        if piece.is_whole && lookups.get(key) == Some(&true) {
            findings.covered.push((instance.address.clone(), key.clone()));
        }
    }
    Ok(findings)
}
