//! The firewalls of the cluster, its nodes and its guests, and the objects that their rules name.

mod alias;
mod dependents;
mod edits;
mod group;
mod host;
mod ipset;
pub(super) mod lockout;
mod named;
pub(super) mod names;
pub(super) mod options;
pub(super) mod rule;
pub(super) mod ruleset;
#[cfg(test)]
mod tests;
pub(super) mod validate;
mod verdict;
pub(super) mod weakening;

use crate::resource::{Kind, Lock};

const PRIVILEGES: (&str, &str) = ("Sys.Audit", "Sys.Modify");

/// Whose rules they are, which decides what they may say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Host,
    Guest,
    Group,
}

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    vec![
        Box::new(host::Firewalls::new()),
        named::kind::<group::Groups>(),
        named::kind::<alias::Aliases>(),
        named::kind::<ipset::Sets>(),
    ]
}

/// The cluster's firewall and all named objects are one file, whose lock Proxmox waits 10 s for.
fn cluster_lock() -> Lock {
    Lock::new("cluster.fw", 1)
}
