//! One module per kind of resource, and their registry.

mod access;
mod backup;
mod ceph_pool;
mod datacenter;
mod file;
mod firewall;
pub mod guest;
mod ha;
mod mapping;
mod metric_server;
pub mod names;
mod network;
mod pool;
mod storage;
mod talos;
mod volume;

use std::sync::LazyLock;

pub use access::concerns_account;
pub use guest::index::issued_markers;
pub use guest::{CREATION_TASKS, half_made, inheritance, want_restart};

use crate::model::KindName;
use crate::resource::{Kind, erase, rest};

static REGISTRY: LazyLock<Vec<Box<dyn Kind>>> = LazyLock::new(|| {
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
        rest::kind(storage::Storages),
        rest::kind(mapping::Mappings),
        rest::kind(metric_server::MetricServers),
        rest::kind(ceph_pool::CephPools),
        rest::kind(datacenter::Datacenter),
    ]);
    kinds
});

pub fn all() -> impl Iterator<Item = &'static dyn Kind> {
    REGISTRY.iter().map(Box::as_ref)
}

/// The kind that a manifest calls `name`.
pub fn by_name(name: &str) -> Option<&'static dyn Kind> {
    all().find(|kind| kind.name() == name)
}

/// The kind that answers for the keys of this sort. Where several share them, that is the first.
pub fn for_keys(name: &KindName) -> Option<&'static dyn Kind> {
    all().find(|kind| kind.key_kind() == *name)
}

/// Every kind that answers for a sort of key.
pub fn one_per_key_kind() -> impl Iterator<Item = &'static dyn Kind> {
    all().filter(|kind| for_keys(&kind.key_kind()).is_some_and(|first| first.name() == kind.name()))
}

pub fn names() -> Vec<&'static str> {
    all().map(Kind::name).collect()
}
