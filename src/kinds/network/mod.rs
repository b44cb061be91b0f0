//! Node interfaces and SDN objects. Most are staged, and then committed together.

mod config;
mod dependents;
mod edit;
mod fabric;
mod fields;
mod handover;
mod interface;
mod layering;
mod management;
mod node;
mod ovs;
mod port;
mod reload;
mod reload_impact;
mod routing_check;
mod routing_fields;
mod routing_nodes;
mod running;
mod sdn;
mod sdn_apply;
mod sdn_check;
mod sdn_impact;
mod sdn_reloads;
mod sdn_services;
mod transition;
mod validate;
mod writable;

use std::sync::LazyLock;

use config::Level;

use crate::resource::{AnyKind, erase, rest};
use crate::schema::Schema;

static INTERFACE: LazyLock<Schema> = LazyLock::new(fields::interface);
static ZONE: LazyLock<Schema> = LazyLock::new(fields::zone);
static VNET: LazyLock<Schema> = LazyLock::new(fields::vnet);
static SUBNET: LazyLock<Schema> = LazyLock::new(fields::subnet);
static CONTROLLER: LazyLock<Schema> = LazyLock::new(routing_fields::controller);
static FABRIC: LazyLock<Schema> = LazyLock::new(routing_fields::fabric);

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    let mut kinds = vec![erase(interface::Interfaces)];
    kinds.extend(Level::ALL.map(|level| erase(sdn::Sdn(level))));
    kinds.extend([rest::kind(sdn_services::Ipams), rest::kind(sdn_services::DnsServers)]);
    kinds
}
