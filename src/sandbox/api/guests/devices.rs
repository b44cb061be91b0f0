//! The devices that tie a VM to its node.

use crate::sandbox::api::mappings::Reference;
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::text::{default_property, split_slot};

/// What keeps the memory of a VM from being saved or sent.
pub fn with_unsavable_state(vm: &Guest) -> Vec<&'static str> {
    let has = |name: &&str| vm.config.keys().any(|key| split_slot(key).0 == *name);
    ["amd-sev", "intel-tdx", "virtiofs"].into_iter().filter(has).collect()
}

/// The options that name a mapping.
pub fn mapped(vm: &Guest) -> impl Iterator<Item = (&str, Reference<'_>)> {
    vm.config.iter().filter_map(|(key, value)| Some((key.as_str(), Reference::of(key, value)?)))
}

/// Proxmox's own code breaks on a mapping that is not defined at all.
pub fn check_defined(cluster: &Cluster, vm: &Guest) -> Result<()> {
    let are_defined = mapped(vm).all(|(_, mapping)| mapping.is_defined(cluster));
    refuse_if!(!are_defined, "Can't use an undefined value as an ARRAY reference");
    Ok(())
}

/// The options whose mapping has no entry for a node.
pub fn missing_on<'a>(cluster: &Cluster, vm: &'a Guest, node: &str) -> Vec<&'a str> {
    mapped(vm).filter(|(_, mapping)| !mapping.is_on(cluster, node)).map(|(key, _)| key).collect()
}

/// What Proxmox counts as local resources. That takes in most mapped devices, which need not stop a migration.
pub fn local<'a>(cluster: &Cluster, vm: &'a Guest) -> Vec<&'a str> {
    let mut local = if vm.is_running() { with_unsavable_state(vm) } else { Vec::new() };
    for (key, value) in &vm.config {
        let is_local = match (split_slot(key).0, Reference::of(key, value)) {
            ("hostpci", Some(mapping)) => vm.is_running() && !mapping.migrates_live(cluster),
            ("usb", _) => !default_property(value, "host").is_some_and(|host| host.eq_ignore_ascii_case("spice")),
            ("serial", _) => value != "socket",
            (family, _) => matches!(family, "hostpci" | "ivshmem" | "parallel" | "virtiofs"),
        };
        if is_local {
            local.push(key);
        }
    }
    local
}
