//! Node interfaces and SDN objects, which are staged and then committed together.

mod config;
mod dependents;
mod edit;
mod fields;
mod handover;
mod interface;
mod layering;
mod management;
mod node;
mod reload;
mod reload_impact;
mod running;
mod sdn;
mod sdn_apply;
mod sdn_check;
mod sdn_impact;
mod sdn_reloads;
mod transition;
mod validate;
mod writable;

use std::sync::LazyLock;

use config::Level;

use crate::resource::{AnyKind, erase};
use crate::schema::Schema;

static INTERFACE: LazyLock<Schema> = LazyLock::new(fields::interface);
static ZONE: LazyLock<Schema> = LazyLock::new(fields::zone);
static VNET: LazyLock<Schema> = LazyLock::new(fields::vnet);
static SUBNET: LazyLock<Schema> = LazyLock::new(fields::subnet);

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    let sdn = [Level::Zone, Level::Vnet, Level::Subnet].map(|level| erase(sdn::Sdn(level)) as Box<dyn AnyKind>);
    [erase(interface::Interfaces) as Box<dyn AnyKind>].into_iter().chain(sdn).collect()
}
