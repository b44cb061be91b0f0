//! Noticing that the guest which a clone came from has been rebuilt, even under the same VMID and name.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::config::{Config, Guest, family};
use super::storage::Unreachable;
use super::{GuestContext, GuestMemory, GuestQuery, GuestType, Guests};
use crate::model::Remedy;
use crate::pve::{JsonExt, Request, route};
use crate::resource::{CopySource, Desired, Diff, Reader};
use crate::schema::Properties;

/// What tells a guest from a later one. Editing, migrating or importing the guest changes none of it, or takes it
/// away rather than giving it another value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceIdentity {
    is_template: bool,
    /// A VM's.
    uuid: Option<String>,
    /// When a VM, or the root volume of a container template, was made.
    created: Option<u64>,
    /// The place and ID of that volume. A copy of it elsewhere has another time.
    volume: Option<String>,
    /// That of a container's marker. A replacement by pxctl keeps the MACs.
    token: Option<String>,
    /// A container's, which has no UUID.
    macs: BTreeSet<String>,
}

impl SourceIdentity {
    /// Returns `None` for a guest that is still being made.
    pub async fn read(reader: &Reader, guest_type: GuestType, vmid: u32, node: &str, config: &Config) -> Option<Self> {
        if matches!(config.get("lock"), Some("create" | "clone")) {
            return None;
        }
        let property = |text: &str, key: &str| {
            Properties::parse(text, "").get(key).filter(|value| !reader.reveals(value)).map(str::to_lowercase)
        };
        let mut identity = Self { is_template: config.get("template") == Some("1"), ..Self::default() };
        if guest_type == GuestType::Vm {
            identity.uuid = config.get("smbios1").and_then(|text| property(text, "uuid"));
            identity.created = config.get("meta").and_then(|text| property(text, "ctime")?.parse().ok());
            return Some(identity);
        }
        let nics = config.options.iter().filter(|(option, _)| family(option) == "net");
        identity.macs = nics.filter_map(|(_, text)| property(text, "hwaddr")).collect();
        identity.token = config.marker.as_ref().map(|marker| marker.token.clone());
        // Only a template's volume is never written to.
        if identity.is_template
            && identity.token.is_none()
            && let Some(root) = config.volumes().find(|drive| drive.slot == "rootfs")
            && let Some(storage) = root.storage()
        {
            let request = Request::get(route!("/nodes/{}/storage/{}/content", node, storage)).with("vmid", vmid);
            let volumes = reader.index(request, "volid").await.unwrap_or_default();
            identity.created = volumes.get(&root.volume).and_then(|row| row.integer("ctime"));
            identity.volume = Some(format!("{} on {}", root.volume, reader.cluster().place(node, storage)));
        }
        Some(identity)
    }

    /// Whether this is proven to be another guest than `earlier`.
    fn succeeds(&self, earlier: &Self) -> bool {
        fn differ<T: PartialEq>(now: &Option<T>, then: &Option<T>) -> bool {
            now.is_some() && then.is_some() && now != then
        }
        differ(&self.uuid, &earlier.uuid)
            || differ(&self.token, &earlier.token)
            || self.volume == earlier.volume && differ(&self.created, &earlier.created)
            || !self.macs.is_empty() && !earlier.macs.is_empty() && self.macs.is_disjoint(&earlier.macs)
    }
}

/// The attribute that names the source.
fn source_path(desired: &Desired) -> &'static str {
    if desired.attributes.has("clone.vmid") { "clone.vmid" } else { "clone.name" }
}

/// Whether the manifest still names the source that the guest was made from. If not, that is a change of its own.
fn names_same_source(resource: &GuestContext, desired: &Desired) -> bool {
    let path = source_path(desired);
    let recorded = resource.record.and_then(|record| record.attributes.get(path)?.value.as_ref());
    recorded.is_none_or(|stored| resource.digests.matches(stored, desired.attributes.value(path)))
}

/// The present source, unless a template has given way to a guest that has yet to become one.
fn finished<'a>(guest: &'a Guest, recorded: Option<&SourceIdentity>) -> Option<&'a SourceIdentity> {
    guest.source.as_ref().filter(|now| now.is_template || recorded.is_none_or(|then| !then.is_template))
}

impl Guests {
    /// Reads the source of an existing clone, once for all its clones. An apply reads it only for a record that lacks
    /// it, or a clone that would be replaced for it. Only such a clone is held up by a source that does not answer.
    pub(super) async fn present_source(
        &self,
        reader: &Reader,
        query: &GuestQuery<'_>,
    ) -> Result<Option<SourceIdentity>, Unreachable> {
        let rolls = |desired: &Desired| desired.lifecycle.replaces_on(source_path(desired));
        let wanted =
            query.goal.desired().filter(|it| !reader.is_applying() || query.memory.source.is_none() || rolls(it));
        let Some((desired, key)) = wanted.and_then(|it| Some((it, self.source_key(&it.attributes)?))) else {
            return Ok(None);
        };
        let read = async {
            let source = self.source(reader, &desired.attributes).await;
            // A failure is kept too, or each clone would wait for it in turn.
            Ok(source.map(|source| source.and_then(|it| it.ok()?.identity)))
        };
        let outcome = reader.once(&format!("identity of {} {key}", self.guest_type.api()), read).await;
        match outcome.and_then(|identity| (*identity).clone()) {
            Ok(identity) => Ok(identity),
            Err(error) if error.is_missing() || error.is_forbidden() || reader.is_applying() => Ok(None),
            Err(error) if rolls(desired) => {
                Err(Unreachable(format!("the guest that it clones cannot be read: {error}")))
            }
            Err(_) => Ok(None),
        }
    }

    /// Adds what has become of a clone's source.
    pub(super) fn compare_source(&self, resource: &GuestContext, desired: &Desired, guest: &Guest, diff: &mut Diff) {
        let path = source_path(desired);
        let Some(key) = self.source_key(&desired.attributes) else { return };
        if desired.lifecycle.ignores(path) || !names_same_source(resource, desired) {
            return;
        }
        let recorded = resource.memory.source.as_ref();
        let is_rebuilt = finished(guest, recorded).zip(recorded).is_some_and(|(now, then)| now.succeeds(then));
        if is_rebuilt && !desired.lifecycle.replaces_on(path) {
            let text =
                format!("the template in {path} was rebuilt since it was cloned, which matters only at creation");
            diff.note_with(text, Remedy::ReplaceToRebuild(desired.address.clone()));
        }
        diff.source = Some(Box::new(CopySource { key, path, is_recorded: recorded.is_some(), is_rebuilt }));
    }
}

/// Keeps up with a source that is still the same guest. A record that knows of none takes the present one for it.
pub fn remember(resource: &GuestContext, desired: &Desired, guest: &Guest, memory: &mut GuestMemory) {
    let recorded = memory.source.as_ref();
    if let Some(now) = finished(guest, recorded)
        && names_same_source(resource, desired)
        && recorded.is_none_or(|then| !now.succeeds(then))
    {
        memory.source = Some(now.clone());
    }
}
