//! High availability: rules, and the groups that came before them. A guest's own `ha` is part of the guest.

mod destinations;
mod feasible;
mod group;
mod guest;
mod moves;
mod nodes;
mod rule;

pub(super) use destinations::Destinations;
pub(super) use guest::foresee_move;
pub(super) use rule::rules_naming;

use super::names::{HA_GROUP, HA_RESOURCE};
use crate::model::Key;
use crate::pve::{ApiErrorKind, Request, Result};
use crate::resource::rest::{self, Privileges, Rows};
use crate::resource::{AnyKind, Lock, Reader};
use crate::schema::Problem;

pub(super) const RESOURCES: &str = "/cluster/ha/resources";
const GROUPS: &str = "/cluster/ha/groups";
const PRIVILEGES: Privileges = Privileges { see: "Sys.Audit", change: "Sys.Console" };

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    vec![rest::kind(rule::Rules), rest::kind(group::Groups)]
}

/// What a guest provides if its manifest puts it under HA.
pub(super) fn resource_key(vmid: u32) -> Key {
    Key::new(HA_RESOURCE, vmid)
}

pub(super) fn group_key(name: &str) -> Key {
    Key::new(HA_GROUP, name)
}

/// Proxmox has one lock for all of HA's files.
pub(super) fn lock() -> Lock {
    Lock::new("HA", 1)
}

/// The guests that HA knows, by `vm:104` or `ct:110`.
pub(super) async fn resources(reader: &Reader) -> Result<Rows> {
    reader.index(Request::get(RESOURCES), "sid").await
}

fn vmid_of(sid: &str) -> Option<u32> {
    sid.split_once(':')?.1.parse().ok()
}

/// How a cluster says where its resources run. Version 9 keeps to groups for as long as any are left.
pub(super) enum Placement {
    Groups(Rows),
    Rules,
    /// The caller may not ask.
    Unknown,
}

impl Placement {
    pub async fn read(reader: &Reader) -> Result<Self> {
        match Self::groups(reader).await {
            Err(error) if error.is_forbidden() => Ok(Self::Unknown),
            groups => Ok(groups?.map_or(Self::Rules, Self::Groups)),
        }
    }

    async fn groups(reader: &Reader) -> Result<Option<Rows>> {
        match reader.index(Request::get(GROUPS), "group").await {
            Err(error) if error.kind() == Some(&ApiErrorKind::HaGroupsMigrated) => Ok(None),
            groups => groups.map(Some),
        }
    }

    pub fn no_groups(path: &str) -> Problem {
        Problem::new(path, "this cluster has HA rules in place of groups")
            .hint("declare an `ha_rule` with `type: node-affinity`, its `nodes` and its `guests`")
    }
}
