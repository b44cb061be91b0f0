//! The calls of Proxmox's API. Each area declares its routes, and the router does what they all have in common.

mod access;
mod acme;
mod backups;
mod call;
mod ceph;
mod certificates;
mod cluster;
mod cpu_models;
mod datacenter;
mod disks;
mod firewall;
mod guests;
mod ha;
mod hardware;
mod mappings;
mod metrics;
mod network;
mod node_settings;
mod nodes;
mod notifications;
mod pools;
mod replication;
mod repositories;
mod router;
mod sdn;
mod sections;
mod storage;
mod tasks;

pub use self::acme::accounts::STORE as ACME_ACCOUNTS;
pub use self::call::{Answer, Call};
pub use self::disks::{POOLS as DISK_POOLS, USED_DISKS};
pub use self::ha::manager::catch_up as run_ha_manager;
pub use self::notifications::STORE as NOTIFICATIONS;
pub use self::router::Router;
pub use self::sections::{SECTIONS, Section, Shape, add_built_in_entries};
pub use self::storage::check_volume_access;
use super::state::{self, sections::Store};

/// The named stores that are not those of a config section.
pub const OTHER_STORES: [Store; 4] = [disks::POOLS, disks::USED_DISKS, notifications::STORE, state::replication::JOBS];

/// The routes that are not those of a config section.
fn routes() -> impl Iterator<Item = router::Route> {
    let areas = [
        access::routes,
        cluster::routes,
        guests::routes,
        hardware::routes,
        nodes::routes,
        node_settings::routes,
        repositories::routes,
        certificates::routes,
        acme::accounts::routes,
        acme::plugins::routes,
        pools::routes,
        storage::routes,
        tasks::routes,
        ceph::routes,
        disks::routes,
        notifications::routes,
        replication::routes,
        firewall::routes,
        ha::routes,
        network::routes,
        sdn::routes,
    ];
    areas.into_iter().flat_map(|routes| routes())
}
