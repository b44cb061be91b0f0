//! A replacement gets the MAC addresses of the guest that it replaces, so that DHCP reservations still fit.

use std::collections::BTreeMap;

use super::{GuestContext, GuestMemory, slot_name};
use crate::model::{Record, Stored};
use crate::resource::{AttributeDiff, Desired, Diff, Live};

/// By slot, the MACs that a guest which is about to be replaced leaves to its successor.
pub fn to_inherit(live: &Live, record: &Record) -> BTreeMap<String, String> {
    // A half-made replacement may not have its predecessor's addresses yet.
    let mut macs = if record.memory.is_new { GuestMemory::of(Some(record)).inherited_macs } else { BTreeMap::new() };
    for nic in live.attributes.slots("networks") {
        let path = format!("{nic}.mac");
        let is_secret = record.attributes.get(&path).is_some_and(|it| matches!(it.value, Some(Stored::Digest(_))));
        if let Some(mac) = live.attributes.text(&path).filter(|_| !is_secret) {
            macs.entry(slot_name(nic).to_owned()).or_insert_with(|| mac.to_owned());
        }
    }
    macs
}

/// Gives the NICs of a guest that is being made the addresses that it inherits. A clone gets them in its first update.
pub fn inherit(resource: &GuestContext, desired: &Desired, diff: &mut Diff) {
    if !resource.is_fresh() {
        return;
    }
    let (declared, live) = (&desired.attributes, resource.live().map(|live| &live.attributes));
    let is_declared = |mac: &str| {
        let mut macs = declared.slots("networks").filter_map(|nic| declared.text(&format!("{nic}.mac")));
        macs.any(|declared| declared.eq_ignore_ascii_case(mac))
    };
    let cloned = live.into_iter().flat_map(|live| live.slots("networks")).filter(|nic| !declared.has(nic));
    for nic in declared.slots("networks").chain(cloned) {
        let path = format!("{nic}.mac");
        let Some(mac) = resource
            .memory
            .inherited_macs
            .get(slot_name(nic))
            .map(String::as_str)
            .filter(|mac| !declared.has(&path) && !is_declared(mac))
        else {
            continue;
        };
        let present = live.and_then(|live| live.get(&path));
        if present.and_then(|present| present.as_str()) != Some(mac) {
            let change = AttributeDiff::implied(path, mac);
            diff.attributes.push(AttributeDiff { before: present.cloned(), remark: Some("kept"), ..change });
        }
    }
}
