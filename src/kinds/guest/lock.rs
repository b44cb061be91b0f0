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

/// An empty config of ours that root has unlocked, so that it can be removed.
pub struct Stub(Place);

impl Stub {
    /// The stub at `place`, if `config` is one.
    pub fn find(query: &GuestQuery<'_>, place: &Place, config: &Config) -> Option<Self> {
        (is_stub(query, config) && config.get("lock").is_none()).then(|| Self(place.clone()))
    }

    /// A VM that is being restored looks like a stub too, and has no lock.
    pub async fn obstacle(&self, reader: &Reader) -> Result<Option<Observation>> {
        let reason = format!("VMID {} is being made by a running task", self.0.vmid);
        Ok(has_task(reader, &self.0, "").await?.then_some(Observation::Unavailable { reason, passing: true }))
    }

    pub fn removal(&self) -> Step {
        let Place { guest_type, node, vmid } = &self.0;
        let request = Request::delete(route!("/nodes/{}/{}/{}", node, guest_type.api(), vmid));
        Step::new(REMOVING_STUB, request).task(node, vmid)
    }
}

pub const REMOVING_STUB: &str = "removing what a failed create has left";

/// Proxmox writes `lock: create` before it starts the task, and leaves that if it fails to. Such a config holds
/// nothing, and the state says that this stack was making a guest there.
fn is_stub(query: &GuestQuery<'_>, config: &Config) -> bool {
    let was_being_made = query.record.is_some_and(|record| !record.confirmed && record.memory.is_new);
    // A container's clone leaves its source's options and our marker, and no volume.
    let is_marked =
        config.marker.as_ref().zip(query.record).is_some_and(|(marker, record)| marker.token == record.token);
    let is_bare_clone =
        query.memory.left_stub && is_marked && config.get("hostname").is_some() && config.get("rootfs").is_none();
    let is_failed_restore = query.memory.restoring && super::operations::is_remains(config);
    was_being_made
        && (config.is_empty() || is_bare_clone || is_failed_restore)
        && matches!(config.get("lock"), None | Some("create"))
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
    let program = guest_type.pick("qm", "pct");
    let reason = format!(
        "Proxmox failed to start the task that makes VMID {vmid}, and seems to have left a locked config; as root on its \
         node, check that `{program} config {vmid}` shows no disk, run {} and `{program} destroy {vmid}`, and then apply again",
        unlock_command(guest_type, vmid),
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
        let is_clone = query.goal.desired().is_some_and(|desired| desired.attributes.has("clone"));
        let source = if is_clone { " and the same for the container that it clones" } else { "" };
        return stuck(format!(
            "Proxmox failed to start the task that makes VMID {vmid}, and left its config locked; {unlock}{source}, and \
             then apply again"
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
