//! Saying what a new block leaves out.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{InstanceKey, safe};
use crate::resource::export::{Omission, Reason};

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
pub fn omission_phrases(omissions: &[Omission]) -> Vec<String> {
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
    omission_phrases(omissions).into_iter().map(|phrase| format!("Left out{whose}: {phrase}")).collect()
}
