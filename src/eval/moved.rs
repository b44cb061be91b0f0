//! What `lifecycle.moved_from` says of an instance.

use crate::manifest::Block;
use crate::model::{Address, InstanceKey};

/// The address that `moved_from` says an instance had, as it is written.
pub fn moved_from(block: &Block, address: &Address) -> Option<Address> {
    let entry = block
        .moved_from
        .iter()
        .find(|entry| entry.to.as_ref().is_none_or(|key| key_text(key) == key_text(&address.key)))?;
    let key = match (&entry.to, &entry.from.key) {
        (None, InstanceKey::None) => address.key.clone(),
        (_, key) => key.clone(),
    };
    Some(entry.from.with_key(key))
}

fn key_text(key: &InstanceKey) -> String {
    key.to_string().replace('"', "")
}
