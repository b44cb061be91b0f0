//! Config sections: named sets of options that are listed, read, created, updated and deleted.
//!
//! A `Section` declares one, and `handler` serves every section in `SECTIONS`.

mod declaration;
mod edit;
mod handler;
mod options;
mod view;

pub use self::declaration::{BuiltIn, Endpoint, Section, Shape, Variant};
pub use self::edit::Edit;
pub use self::handler::routes;
pub use self::options::{check_digest, check_names, digest, edited, failed, sort_lists};
pub use self::view::View;
use super::{access, backups, ceph, cpu_models, datacenter, ha, mappings, metrics, sdn, storage};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::Map;

pub static SECTIONS: &[&Section] = &[
    &access::GROUPS,
    &access::REALMS,
    &access::ROLES,
    &super::acme::plugins::PLUGINS,
    &access::SYNC_JOBS,
    &backups::BACKUP_JOBS,
    &ceph::POOLS,
    &cpu_models::MODELS,
    &datacenter::OPTIONS,
    &ha::GROUPS,
    &ha::RULES,
    &mappings::DIRECTORIES,
    &mappings::PCI_DEVICES,
    &mappings::USB_DEVICES,
    &metrics::SERVERS,
    &sdn::DNS_SERVERS,
    &sdn::IPAMS,
    &storage::DEFINITIONS,
];

/// Gives the cluster each built-in entry that it lacks.
pub fn add_built_in_entries(cluster: &mut Cluster) {
    for section in SECTIONS {
        for built_in in section.built_in {
            if section.store.get(cluster, built_in.id).is_none() {
                let options: Map = built_in.options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
                section.store.insert(cluster, built_in.id, options.into());
            }
        }
    }
}
