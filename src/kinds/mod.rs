//! One module per kind of resource, and their registry.

mod access;
mod backup;
mod file;
mod firewall;
pub mod guest;
mod ha;
mod mapping;
mod network;
mod pool;
mod storage;
mod talos;
mod volume;

use std::sync::LazyLock;

pub use firewall::lockout::{Proposal, lockouts};
pub use guest::index::markers;
#[cfg(feature = "pulumi")]
pub use guest::{RESTART_WANTED, SOLE_ATTACHMENT, half_made, inheritance};

use crate::resource::Kind;

static REGISTRY: LazyLock<Vec<Box<dyn Kind>>> = LazyLock::new(|| {
    let mut kinds: Vec<Box<dyn Kind>> = vec![
        Box::new(guest::Guests::vms()),
        Box::new(guest::Guests::containers()),
        Box::new(file::Files::new()),
        Box::new(volume::Volumes::new()),
        Box::new(talos::Schematics::new()),
        pool::kind(),
    ];
    kinds.extend([access::kinds(), ha::kinds(), network::kinds(), firewall::kinds()].into_iter().flatten());
    kinds.extend([backup::kind(), storage::kind(), mapping::kind()]);
    kinds
});

pub fn all() -> impl Iterator<Item = &'static dyn Kind> {
    REGISTRY.iter().map(Box::as_ref)
}

pub fn by_name(name: &str) -> Option<&'static dyn Kind> {
    all().find(|kind| kind.name() == name)
}

pub fn names() -> Vec<&'static str> {
    all().map(Kind::name).collect()
}
