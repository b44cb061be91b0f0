//! A replacement gets the MAC addresses of the guest that it replaces, so that DHCP reservations still fit.

use super::slot_name;
use crate::kinds::{Case, Desired, Diff, FRESH, INHERITED, LeafChange, Live};
use crate::model::{Facts, Record, Stored};

fn fact(nic: &str) -> String {
    format!("{INHERITED}mac.{}", slot_name(nic))
}

/// The facts that a guest which is about to be replaced leaves to its successor.
pub fn inheritance(live: &Live, record: &Record) -> Facts {
    // A half-made replacement may not have its predecessor's addresses yet.
    let mut facts = if record.facts.contains_key(FRESH) { record.inherited() } else { Facts::new() };
    for nic in live.leaves.slots("networks") {
        let path = format!("{nic}.mac");
        let is_secret = record.leaves.get(&path).is_some_and(|kept| matches!(kept.value, Some(Stored::Digest(_))));
        if let Some(mac) = live.leaves.text(&path).filter(|_| !is_secret) {
            facts.entry(fact(nic)).or_insert_with(|| mac.to_owned());
        }
    }
    facts
}

/// Gives the NICs of a guest that is being made the addresses that it inherits. A clone gets them in its first update.
pub fn inherit(case: &Case, desired: &Desired, diff: &mut Diff) {
    if !case.is_fresh() {
        return;
    }
    let (stated, live) = (&desired.leaves, case.live().map(|live| &live.leaves));
    let is_stated = |mac: &str| {
        let mut macs = stated.slots("networks").filter_map(|nic| stated.text(&format!("{nic}.mac")));
        macs.any(|stated| stated.eq_ignore_ascii_case(mac))
    };
    let cloned = live.into_iter().flat_map(|live| live.slots("networks")).filter(|nic| !stated.has(nic));
    for nic in stated.slots("networks").chain(cloned) {
        let path = format!("{nic}.mac");
        let Some(mac) = case.fact(&fact(nic)).filter(|mac| !stated.has(&path) && !is_stated(mac)) else { continue };
        let present = live.and_then(|live| live.get(&path));
        if present.and_then(|present| present.as_str()) != Some(mac) {
            let change = LeafChange::implied(path, mac);
            diff.leaves.push(LeafChange { before: present.cloned(), remark: Some("kept"), ..change });
        }
    }
}
