//! A guest whose config is locked, and the empty config that a failed create leaves.

use super::config::Config;
use super::sleep::HIBERNATION_LOCK;
use super::{GuestQuery, GuestType};
use crate::pve::{Request, Result, route};
use crate::resource::permissions::Permissions;
use crate::resource::{Observation, Reader, Step};

/// Where a guest's config is.
#[derive(Clone)]
pub struct Place {
    pub guest_type: GuestType,
    pub node: String,
    pub vmid: u32,
}

/// An empty config of ours that can be removed.
pub struct Stub {
    place: Place,
    /// Only root can remove a locked one, and only a VM's.
    is_locked: bool,
}

impl Stub {
    /// The stub at `place`, if `config` is what a create of ours has left and the caller can remove it.
    pub async fn find(reader: &Reader, query: &GuestQuery<'_>, place: &Place, config: &Config) -> Result<Option<Self>> {
        let is_locked = config.get("lock").is_some();
        let may_skip_lock = reader.user() == "root@pam" && place.guest_type == GuestType::Vm;
        if !is_stub(query, config) || is_locked && (!may_skip_lock || has_task(reader, place, "create").await?) {
            return Ok(None);
        }
        Ok(Some(Self { place: place.clone(), is_locked }))
    }

    pub fn removal(&self) -> Step {
        let Place { guest_type, node, vmid } = &self.place;
        let request = Request::delete(route!("/nodes/{}/{}/{}", node, guest_type.api(), vmid));
        let request = request.with_some("skiplock", self.is_locked.then_some(1));
        Step::new(REMOVING_STUB, request).task(node, vmid)
    }
}

pub const REMOVING_STUB: &str = "removing what a failed create has left";

/// Proxmox writes `lock: create` before it starts the task, and leaves that if it fails to. Such a config holds
/// nothing, and the state says that this stack was making a guest there.
fn is_stub(query: &GuestQuery<'_>, config: &Config) -> bool {
    let was_being_made = query.record.is_some_and(|record| !record.confirmed && record.memory.is_new);
    was_being_made && config.is_empty() && matches!(config.get("lock"), None | Some("create"))
}

/// Whether the caller sees a task that would hold this lock.
async fn has_task(reader: &Reader, place: &Place, lock: &str) -> Result<bool> {
    Ok(reader.active_tasks(&place.node).await?.iter().any(|task| match lock {
        _ if task.id == place.vmid.to_string() => true,
        "backup" => task.kind == "vzdump",
        _ => matches!(lock, "clone" | "create") && task.kind.ends_with("clone"),
    }))
}

/// The command with which root lifts the lock.
fn unlock_command(guest_type: GuestType, vmid: u32) -> String {
    format!("`{} unlock {vmid}`", guest_type.pick("qm", "pct"))
}

/// A stub is in no pool, so a caller whose rights come from one cannot even see it.
pub fn hidden_stub(guest_type: GuestType, vmid: u32) -> Observation {
    let reason = format!(
        "Proxmox failed to start the task that makes VMID {vmid}, and left an empty config; as root on its node, run \
         {} and `{} destroy {vmid}`, and then apply again",
        unlock_command(guest_type, vmid),
        guest_type.pick("qm", "pct"),
    );
    Observation::Unavailable { reason, passing: false }
}

/// Why a guest with this config cannot be worked on now, if its lock is a reason. `is_moving` is what HA says.
pub async fn obstacle(
    reader: &Reader,
    query: &GuestQuery<'_>,
    place: &Place,
    config: &Config,
    is_moving: bool,
) -> Result<Option<Observation>> {
    let Some(lock) = config.get("lock").filter(|lock| *lock != HIBERNATION_LOCK) else { return Ok(None) };
    let Place { guest_type, node, vmid } = place;
    let unlock = format!("as root on {node}, run {}", unlock_command(*guest_type, *vmid));
    let stuck = |reason: String| Ok(Some(Observation::Unavailable { reason, passing: false }));
    let holder = if is_moving || has_task(reader, place, lock).await? {
        "by a running task".to_owned()
    } else if is_stub(query, config) {
        return stuck(format!(
            "Proxmox failed to start the task that makes VMID {vmid}, and left its config locked; {unlock}, and then \
             apply again"
        ));
    } else if Permissions::read(reader).await?.allows(&format!("/nodes/{node}"), "Sys.Audit") {
        return stuck(format!("VMID {vmid} is locked ({lock}) and no task is at work; to unlock it, {unlock}"));
    } else {
        format!("probably by someone else's task, which it takes Sys.Audit on /nodes/{node} to see")
    };
    // A plan can go on, unless the guest is being made and may not yet show whose it is.
    if !reader.is_applying() && !matches!(lock, "create" | "clone") {
        return Ok(None);
    }
    Ok(Some(Observation::Unavailable { reason: format!("VMID {vmid} is locked ({lock}) {holder}"), passing: true }))
}
