//! One module per kind of resource, and their registry.

mod access;
mod backup;
mod ceph_pool;
mod cpu_model;
mod datacenter;
mod disk_pool;
mod file;
mod firewall;
pub mod guest;
mod ha;
mod local;
mod mapping;
mod metric_server;
pub mod names;
mod network;
mod node;
mod notification;
mod pool;
mod replication;
mod storage;
mod talos;
mod text;
mod volume;

use std::sync::LazyLock;

pub use access::grant_key;
pub use firewall::guest_key as guest_firewall_key;

use crate::model::KindName;
use crate::resource::{AnyKind, MarkerSearch, erase, rest};

static REGISTRY: LazyLock<Vec<Box<dyn AnyKind>>> = LazyLock::new(|| {
    let mut kinds = vec![
        erase(guest::Guests::vms()),
        erase(guest::Guests::containers()),
        erase(file::Files::new()),
        erase(volume::Volumes::new()),
        erase(talos::Schematics::new()),
        rest::kind(pool::Pools),
    ];
    kinds.extend([access::kinds(), ha::kinds(), network::kinds(), firewall::kinds()].into_iter().flatten());
    kinds.extend([
        rest::kind(backup::Jobs),
        erase(replication::Replications::new()),
        rest::kind(storage::Storages),
        erase(disk_pool::DiskPools::new()),
        rest::kind(mapping::Mappings),
        rest::kind(cpu_model::CpuModels),
        rest::kind(metric_server::MetricServers),
        rest::kind(ceph_pool::CephPools),
        rest::kind(datacenter::Datacenter),
    ]);
    kinds.extend(node::kinds());
    kinds.extend(notification::kinds());
    kinds.extend(local::kinds());
    kinds
});

/// Every kind.
pub fn all() -> impl Iterator<Item = &'static dyn AnyKind> {
    REGISTRY.iter().map(Box::as_ref)
}

/// Every kind whose objects are not on this machine.
pub fn remote() -> impl Iterator<Item = &'static dyn AnyKind> {
    all().filter(|kind| kind.capabilities().local.is_none())
}

/// The kind that a manifest calls `name`.
pub fn by_name(name: &str) -> Option<&'static dyn AnyKind> {
    all().find(|kind| kind.name() == name)
}

/// The kind that answers for the keys of this sort. Where several share them, that is the first.
pub fn for_keys(name: &KindName) -> Option<&'static dyn AnyKind> {
    all().find(|kind| kind.key_kind() == *name)
}

/// Every kind that answers for a sort of key.
pub fn one_per_key_kind() -> impl Iterator<Item = &'static dyn AnyKind> {
    all().filter(|kind| for_keys(&kind.key_kind()).is_some_and(|first| first.name() == kind.name()))
}

/// The marker search of each kind that has markers. Kinds that share their keys share one.
pub fn marker_searches() -> impl Iterator<Item = &'static dyn MarkerSearch> {
    one_per_key_kind().filter_map(|kind| kind.capabilities().markers)
}

/// What manifests call the kinds.
pub fn names() -> Vec<&'static str> {
    all().map(AnyKind::name).collect()
}
