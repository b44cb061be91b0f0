//! Recognising a guest that no longer proves whose it is: its notes were replaced, or it came back from a backup
//! under another VMID. Making it again would start a twin with the same addresses and data volumes.

use std::collections::BTreeSet;

use super::census::Census;
use super::config::{Config, Guest, family};
use super::{Flavour, Guests};
use crate::kinds::{Desired, Live, Marker, Reader};
use crate::model::{Facts, Key, Record};
use crate::pve::Result;
use crate::schema::Properties;

/// Fact: the guest's UUID and MACs, with spaces between them. A backup keeps them, and a clone gets others.
const HARDWARE: &str = "hardware";

fn hardware(config: &Config) -> BTreeSet<String> {
    let uuid = config.get("smbios1").and_then(|text| Some(Properties::parse(text, "").get("uuid")?.to_lowercase()));
    let nics = config.options.iter().filter(|(option, _)| family(option) == "net");
    // A VM's MAC stands under the name of its model.
    let values = nics.flat_map(|(_, text)| text.split(',')).filter_map(|property| Some(property.split_once('=')?.1));
    let macs = values.filter(|value| value.len() == 17 && value.split(':').count() == 6);
    macs.map(str::to_lowercase).chain(uuid).collect()
}

fn recorded(record: Option<&Record>) -> BTreeSet<String> {
    let fact = record.and_then(|record| record.facts.get(HARDWARE));
    fact.into_iter().flat_map(|text| text.split_whitespace()).map(str::to_owned).collect()
}

/// Records what the guest can be known by, less what the manifest keeps secret.
pub fn remember(desired: Option<&Desired>, guest: &Guest, facts: &mut Facts) {
    let Some(desired) = desired else { return };
    let secrets = desired.leaves.values().filter(|value| value.marks.is_secret()).filter_map(|value| value.as_str());
    let secrets: Vec<String> = secrets.map(str::to_lowercase).collect();
    let known: Vec<String> = hardware(&guest.config).into_iter().filter(|id| !secrets.contains(id)).collect();
    facts.insert(HARDWARE.to_owned(), known.join(" "));
}

/// A guest without a marker of its own.
pub struct Candidate {
    vmid: u32,
    flavour: Flavour,
    name: Option<String>,
    hardware: BTreeSet<String>,
    /// A marker that was issued for another VMID.
    copied: Option<Marker>,
}

impl Candidate {
    pub(super) fn of(vmid: u32, flavour: Flavour, config: &Config) -> Self {
        Self {
            vmid,
            flavour,
            name: config.get(flavour.name()).map(str::to_owned),
            hardware: hardware(config),
            copied: config.get("description").and_then(Marker::find),
        }
    }
}

impl Guests {
    /// Whether the guest at the record's VMID may still be the record's. Only other hardware and another name
    /// together prove that the VMID was given to a newcomer.
    pub(super) fn may_be_same(&self, desired: &Desired, record: &Record, live: &Live) -> bool {
        let Some(guest) = live.detail.get::<Guest>() else { return false };
        let recorded = recorded(Some(record));
        let cannot_tell = record.confirmed && recorded.is_empty();
        cannot_tell
            || !recorded.is_disjoint(&hardware(&guest.config))
            || guest.config.get(self.flavour.name()) == Some(&self.initial_name(desired))
    }

    /// The guest with the record's hardware, or else one with this instance's name and a copy of its marker, which
    /// is what a restore with new MACs leaves.
    pub(super) async fn restored(
        &self,
        reader: &Reader,
        stack: &str,
        desired: &Desired,
        record: Option<&Record>,
    ) -> Result<Option<Key>> {
        let (census, recorded) = (Census::take(reader).await?, recorded(record));
        let (name, address) = (self.initial_name(desired), desired.address.to_string());
        let is_its_marker = |marker: &Marker| {
            record.is_some_and(|record| record.token == marker.token)
                || marker.stack == stack && marker.address == address
        };
        let is_copy =
            |it: &&Candidate| it.copied.as_ref().is_some_and(is_its_marker) && it.name.as_ref() == Some(&name);
        let candidates = || census.unmarked.iter().filter(|candidate| candidate.flavour == self.flavour);
        let by_hardware = candidates().find(|candidate| !candidate.hardware.is_disjoint(&recorded));
        Ok(by_hardware.or_else(|| candidates().find(is_copy)).map(|candidate| Key::guest(candidate.vmid)))
    }
}
