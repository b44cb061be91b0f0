//! Recognising a guest that no longer proves whose it is: its notes were replaced, or it came back from a backup
//! under another VMID. Making it again would start a duplicate with the same addresses and data volumes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::config::{Config, Guest, family};
use super::index::GuestIndex;
use super::{GuestMemory, GuestType, Guests};
use crate::model::{Key, Record};
use crate::pve::{JsonExt, Result, route};
use crate::resource::{Desired, Live, Marker, Reader};
use crate::schema::{Attributes, Properties};

/// A guest's UUID and MACs, in lower case.
pub(super) fn hardware(config: &Config) -> BTreeSet<String> {
    let uuid = config.get("smbios1").and_then(|text| Some(Properties::parse(text, "").get("uuid")?.to_lowercase()));
    let nics = config.options.iter().filter(|(option, _)| family(option) == "net");
    // A VM's MAC stands under the name of its model.
    let values = nics.flat_map(|(_, text)| text.split(',')).filter_map(|property| Some(property.split_once('=')?.1));
    let macs = values.filter(|value| value.len() == 17 && value.split(':').count() == 6);
    macs.map(str::to_lowercase).chain(uuid).collect()
}

fn recorded(record: Option<&Record>) -> BTreeSet<String> {
    GuestMemory::of(record).hardware.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

/// What the guest can be known by, less what the manifest keeps secret.
pub fn hardware_to_remember(desired: &Desired, guest: &Guest) -> String {
    let secrets =
        desired.attributes.values().filter(|value| value.marks.is_secret()).filter_map(|value| value.as_str());
    let secrets: Vec<String> = secrets.map(str::to_lowercase).collect();
    let known: Vec<String> = hardware(&guest.config).into_iter().filter(|id| !secrets.contains(id)).collect();
    known.join(" ")
}

/// Whether a guest as declared and one that exists would have the same MAC, or the same address on one network.
fn shares_address(declared: &Attributes, live: &Attributes) -> bool {
    let same = |nic: &str, key: &str| {
        let [declared, live] = [declared, live].map(|it| it.value(&format!("{nic}.{key}")).to_text());
        declared.map(|text| text.to_lowercase()) == live.map(|text| text.to_lowercase())
    };
    let clashes = |nic: &str| {
        let is_static = |key: &&str| declared.text(&format!("{nic}.{key}")).is_some_and(|ip| ip.contains('/'));
        let has_address = ["ip", "ip6"].into_iter().filter(is_static).any(|key| same(nic, key));
        declared.has(&format!("{nic}.mac")) && same(nic, "mac")
            || has_address && same(nic, "bridge") && same(nic, "tag")
    };
    [declared, live].iter().all(|it| it.flag("template") != Some(true)) && declared.slots("networks").any(clashes)
}

/// A guest without a marker of its own.
pub struct Candidate {
    pub(super) vmid: u32,
    guest_type: GuestType,
    pub(super) hardware: BTreeSet<String>,
}

impl Candidate {
    pub(super) fn of(vmid: u32, guest_type: GuestType, config: &Config) -> Self {
        Self { vmid, guest_type, hardware: hardware(config) }
    }
}

impl Guests {
    /// Whether the guest at the record's VMID may still be the record's. Only other hardware and another name
    /// together prove that the VMID was given to a newcomer.
    pub(super) fn may_be_same(&self, desired: &Desired, record: &Record, live: &Live, guest: &Guest) -> bool {
        let recorded = recorded(Some(record));
        let cannot_tell = record.confirmed && recorded.is_empty();
        let has_its_name = guest.config.get(self.guest_type.name()) == Some(&self.initial_name(desired));
        // Another stack may well have made a guest of that name.
        !recorded.is_disjoint(&hardware(&guest.config)) || live.marker.is_none() && (cannot_tell || has_its_name)
    }

    /// The guest without a marker of its own that has the record's UUID or one of its MACs.
    pub(super) async fn with_hardware_of(&self, reader: &Reader, record: &Record) -> Result<Option<Key>> {
        let recorded = recorded(Some(record));
        if recorded.is_empty() {
            return Ok(None);
        }
        let is_it = |it: &&Candidate| it.guest_type == self.guest_type && !it.hardware.is_disjoint(&recorded);
        Ok(GuestIndex::take(reader).await?.unmarked.iter().find(is_it).map(|candidate| Key::guest(candidate.vmid)))
    }

    /// The guest without a marker of its own that has this instance's name, and either a copy of its marker, as a
    /// restore with new MACs leaves, or one of its addresses.
    pub(super) async fn namesake(
        &self,
        reader: &Reader,
        stack: &str,
        desired: &Desired,
        record: Option<&Record>,
    ) -> Result<Option<Key>> {
        let name = self.initial_name(desired);
        let address = desired.address.to_string();
        let is_its_marker = |marker: Marker| {
            record.is_some_and(|record| record.token == marker.token)
                || marker.stack == stack && marker.address == address
        };
        for (vmid, node) in self.by_name(reader).await?.get(&name).into_iter().flatten() {
            let config = match reader.get(route!("/nodes/{}/{}/{}/pending", node, self.guest_type.api(), vmid)).await {
                Err(error) if error.is_missing() => continue,
                rows => Config::parse(&rows?, *vmid),
            };
            let is_copy = config.get("description").and_then(Marker::find).is_some_and(is_its_marker);
            let clashes = || shares_address(&desired.attributes, &self.flatten(&config.options, ""));
            if config.marker.is_none() && (is_copy || clashes()) {
                return Ok(Some(Key::guest(*vmid)));
            }
        }
        Ok(None)
    }

    /// The VMID and node of each guest on a node that answers, by its name.
    async fn by_name(&self, reader: &Reader) -> Result<Arc<HashMap<String, BTreeMap<u32, String>>>> {
        let read = async {
            let (cluster, mut guests) = (reader.cluster(), HashMap::<_, BTreeMap<_, _>>::new());
            let own = cluster.guests.values().filter(|listed| GuestType::of(listed.is_container) == self.guest_type);
            for node in own.map(|listed| &listed.node).filter(|node| !cluster.is_offline(node)).collect::<BTreeSet<_>>()
            {
                let rows = match self.node_list(reader, node).await {
                    Err(error) if error.is_node_down() => continue,
                    rows => rows?,
                };
                for (name, vmid) in rows.iter().filter_map(|(vmid, row)| row.text("name").zip(vmid.parse().ok())) {
                    guests.entry(name.to_owned()).or_default().insert(vmid, node.clone());
                }
            }
            Ok(guests)
        };
        reader.per_plan(&format!("{} by name", self.guest_type.api()), read).await
    }
}
