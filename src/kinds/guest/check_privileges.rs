//! The privileges that a change to a guest takes.

use super::check::Checker;
use super::config::{ADDRESS_KEYS, family, storage_of};
use super::migration::{Binding, bindings};
use super::{GuestContext, guest_of, slot_name};
use crate::model::Value;
use crate::resource::{AttributeDiff, Desired};
use crate::schema::Access;

impl Checker<'_> {
    pub fn access(&mut self, attribute: &AttributeDiff, resource: &GuestContext, desired: &Desired) {
        let (path, text) =
            (attribute.path.as_str(), attribute.after.as_ref().and_then(Value::as_str).unwrap_or_default());
        let slot = family(path.split('.').nth(1).unwrap_or_default());
        let privileged = || {
            let declared = desired.attributes.flag("unprivileged");
            declared.or(resource.live().map(|live| live.attributes.flag("unprivileged") == Some(true))) == Some(false)
        };
        self.present_slot(attribute, resource);
        match (slot_name(path), slot) {
            ("cdrom", _) if text == "cdrom" => self.preflight.privilege(path, &["/"], &["Sys.Console"]),
            ("source", "rng") if text == "/dev/hwrng" => {
                self.preflight.privilege(path, &["/mapping/hwrng"], &["Mapping.Use"]);
            }
            ("host", "hostpci" | "usb") if text != "spice" => {
                self.preflight
                    .root_only(path, "make a resource mapping (Datacenter > Resource Mappings), and set `mapping`");
            }
            ("volume" | "cdrom" | "import_from", _) if text.starts_with('/') => {
                self.preflight.root_only(
                    path,
                    "use a volume on a storage; a VM can also share a directory mapping through virtiofs",
                );
            }
            (_, "serial") if text.starts_with('/') => self.preflight.root_only(path, "a token can use `socket`"),
            _ if path.starts_with("features.") && privileged() => {
                self.preflight.root_only(path, "make it `unprivileged`")
            }
            ("unprivileged", _) if privileged() && resource.cluster.version.0 >= 9 => {
                self.preflight.privilege(path, &["/"], &["Sys.Modify"])
            }
            ("state", _) if resource.live().is_none() && text == "stopped" => {}
            _ if path == "cloud_init.storage" => {
                crate::kinds::guest::cloud_init::DRIVE_PRIVILEGES.iter().for_each(|it| self.needs(path, &[it]))
            }
            ("node", _) => self.needs(path, &["VM.Migrate"]),
            ("pool", _) if resource.live().is_some() => {
                for pool in [&attribute.before, &attribute.after].into_iter().filter_map(|pool| pool.as_ref()?.as_str())
                {
                    self.preflight.privilege(path, &[&format!("/pool/{pool}")], &["Pool.Allocate"]);
                }
                // Without this, the listing hides that the guest is in the pool already.
                if !text.is_empty() {
                    self.preflight.readable(path, &format!("/pool/{text}"), "Pool.Audit");
                }
            }
            // A slot's own attribute stands for all of it only when it is removed.
            _ if attribute.after.is_some()
                && self.kind.schema.field(path).is_some_and(|field| field.slots.is_some() && field.is_branch()) => {}
            _ => match self.kind.schema.chain(path).filter_map(|field| field.access).last() {
                Some(Access::Root) => self
                    .preflight
                    .root_only(path, "log in with `username: root@pam` and `password`, or set it on the node"),
                Some(Access::Any(privileges)) => self.needs(path, privileges),
                None => {}
            },
        }
        if path.starts_with("startup") {
            self.preflight.privilege(path, &["/"], &["Sys.Modify"]);
        }
    }

    /// A slot is written whole, so changing any of it takes the rights to what it holds now.
    fn present_slot(&mut self, attribute: &AttributeDiff, resource: &GuestContext) {
        let (Some(live), Some(guest)) = (resource.live(), guest_of(resource)) else { return };
        let path = attribute.path.as_str();
        let slot = path.split('.').take(2).collect::<Vec<_>>().join(".");
        let text = |key: &str| live.attributes.text(&format!("{slot}.{key}"));
        let is_host_device =
            slot.starts_with("devices.") && bindings(&live.attributes).contains(&(&slot, Binding::Host));
        let is_rewritten = path != slot && !["volume", "cdrom", "size", "storage", "format"].contains(&slot_name(path));
        match text("volume").or(text("cdrom")).filter(|_| is_rewritten) {
            _ if is_host_device => self.preflight.root_only(path, "the slot holds hardware of the host"),
            Some(volume) if volume.starts_with('/') => {
                self.preflight.root_only(path, "the slot holds a path on the host")
            }
            Some(volume) if let Some((storage, vmid)) = storage_of(volume).zip(guest.owner(volume)) => {
                let permissions = &self.preflight.permissions;
                if vmid != guest.vmid && !permissions.allows(&format!("/vms/{vmid}"), "VM.Config.Disk") {
                    self.preflight.privilege(path, &[&format!("/storage/{storage}")], &["Datastore.Allocate"]);
                }
            }
            _ => {}
        }
        if let Some(bridge) = text("bridge").filter(|_| !ADDRESS_KEYS.contains(&slot_name(path))) {
            self.may_use_bridge(path, bridge);
        }
    }

    pub fn may_use_bridge(&mut self, path: &str, bridge: &str) -> bool {
        let (permissions, object) = (self.preflight.permissions.clone(), format!("/sdn/zones/localnetwork/{bridge}"));
        // A vnet's zone is not known here, so a grant on any other zone, or on a VLAN of the bridge, has to do.
        let could_be = |granted: &str| {
            let zone = granted.strip_prefix("/sdn/zones/").map(|rest| rest.split('/').collect::<Vec<_>>());
            zone.is_some_and(|parts| parts.get(1).map_or(parts[0] != "localnetwork", |name| *name == bridge))
        };
        if !permissions.allows(&object, "SDN.Use") && !permissions.allows_somewhere("SDN.Use", could_be) {
            self.preflight.lacks(path, &object, "SDN.Use");
            return false;
        }
        true
    }
}
