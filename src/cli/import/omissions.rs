//! Telling the user what the new blocks leave out.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::Instance;
use crate::model::InstanceKey;
use crate::render::{safe, table};
use crate::resource::export::{Omission, Reason};

/// It is true of every guest and volume, so it is said once rather than in each block.
const NEVER_STATED: &str =
    "No block has the data on disks, a power state, or what Proxmox generates, such as its MACs and UUIDs.\n";

fn explain(reason: Reason) -> &'static str {
    match reason {
        Reason::NoAttribute => "pxctl has no attribute for that",
        Reason::InvalidValue => "a manifest cannot have that value",
        Reason::Secret => "Proxmox does not return secrets",
        Reason::Sensitive => "sensitive",
        Reason::CreationOnly => "used only at creation, and Proxmox does not return that",
        Reason::Duplicate => "the stack has that value already",
        Reason::NotConfiguration => "data, not configuration",
        Reason::ChosenByHa => "HA chooses it",
        Reason::Hidden => "these credentials cannot read that",
    }
}

/// One phrase for each reason.
fn phrases(omissions: &[Omission]) -> Vec<String> {
    let mut names: BTreeMap<Reason, BTreeSet<&str>> = BTreeMap::new();
    for omission in omissions {
        names.entry(omission.reason).or_default().insert(&omission.name);
    }
    let lists = names.into_iter().map(|(reason, names)| (Vec::from_iter(names).join(", "), explain(reason)));
    lists.map(|(names, why)| safe(format!("{names} ({why})"))).collect()
}

/// The comments for the block of one instance.
pub fn comments(key: &InstanceKey, omissions: &[Omission]) -> Vec<String> {
    let whose = if *key == InstanceKey::None { String::new() } else { format!(" of {}", safe(key)) };
    phrases(omissions).into_iter().map(|phrase| format!("Left out{whose}: {phrase}")).collect()
}

/// The same for the terminal. Empty if nothing is left out.
pub fn report(instances: &[&Instance]) -> String {
    let mut rows = Vec::new();
    for instance in instances {
        rows.extend(phrases(&instance.omissions).into_iter().map(|phrase| [instance.address.to_string(), phrase]));
    }
    let mut text = if rows.is_empty() { String::new() } else { format!("Left out of the blocks:\n{}", table(rows)) };
    if instances.iter().any(|instance| instance.attributes.has("vmid")) {
        text.push_str(NEVER_STATED);
    }
    text
}
