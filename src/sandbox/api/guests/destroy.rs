//! Destroying a guest. As in Proxmox there is no precondition: whatever holds the VMID goes.

use std::collections::BTreeSet;

use super::{drives, job, power};
use crate::sandbox::api::backups;
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, GuestType, volume_of};
use crate::sandbox::state::ha::sid_of;

pub fn destroy(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let guest = check(cluster, call)?;
    let locations: Vec<_> = volumes_to_free(cluster, call, guest)
        .iter()
        .map(|volid| cluster.location(drives::storage_of(volid), call.node()))
        .collect();
    Ok(Answer::Task(job(call, finish).using(locations).task(call.node(), call.kind().task("destroy"), call.vmid())))
}

fn check<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Guest> {
    let guest = call.guest(cluster)?;
    let title = guest.title();
    let running = guest.is_running() && !call.flag("force");
    guest.check_unprotected(&format!("can't remove {title}"))?;
    if guest.kind == GuestType::Container {
        guest.check_unlocked()?;
    }
    let managed = cluster.ha.resources.contains_key(&sid_of(guest));
    refuse_if!(
        managed && !call.flag("purge"),
        "unable to remove {title} - used in HA resources and purge parameter not set."
    );
    if let Some((job, _)) = cluster.replication_jobs(guest.vmid).first().filter(|_| !call.flag("purge")) {
        return Err(failure!(
            "There is a replication job '{job}' for guest '{}' - Please remove that first.",
            guest.vmid
        ));
    }
    refuse_if!(running && guest.kind == GuestType::Vm, "{title} is running - destroy failed");
    refuse_if!(running, "unable to destroy {title} - container is running");
    Ok(guest)
}

/// The volumes that go with the guest.
fn volumes_to_free(cluster: &Cluster, call: &Call, guest: &Guest) -> BTreeSet<String> {
    let owned = guest.mentioned_drives().filter(|(_, drive)| drives::is_owned(cluster, guest, drive));
    let mut volumes: BTreeSet<_> = owned.map(|(_, drive)| volume_of(drive).to_owned()).collect();
    if call.flag("destroy-unreferenced-disks") {
        for location in cluster.storages.keys().map(|id| cluster.location(id, &guest.node)) {
            volumes.extend(cluster.volumes.at(&location, Some(guest.vmid)).map(|(_, volume)| volume.volid.clone()));
        }
    }
    volumes
}

fn finish(cluster: &mut Cluster, call: &Call) -> Result<JobOutcome> {
    let mut guest = check(cluster, call)?.clone();
    if !guest.is_hibernated() {
        call.unlocked_guest(cluster)?;
    }
    let volumes = volumes_to_free(cluster, call, &guest);
    for volid in volumes.iter().filter(|_| guest.kind == GuestType::Vm) {
        refuse_if!(
            cluster.has_linked_clones(&guest.node, volid),
            "base volume '{volid}' is still in use by linked cloned"
        );
    }
    power::halt(cluster, &mut guest, "stop");
    let free = |volid: &String| {
        let freed =
            cluster.check_storage_writable(drives::storage_of(volid)).and_then(|()| cluster.free(&guest.node, volid));
        freed.err().map(|error| format!("Could not remove disk '{volid}', check manually: {error}"))
    };
    let warnings = volumes.iter().filter_map(free).collect();
    // Without quorum the local disks are gone by now, and the config stays.
    cluster.check_config_writable(&guest)?;
    cluster.remove_guest(guest.vmid);
    cluster.access.acl.remove(&format!("/vms/{}", guest.vmid));
    cluster.firewalls.remove(&firewall::of_guest(guest.vmid));
    if call.flag("purge") {
        cluster.ha.purge(&sid_of(&guest));
        backups::purge(cluster, guest.vmid);
        cluster.purge_replication(guest.vmid);
    }
    cluster.record("destroy", &guest);
    Ok(JobOutcome { warnings, ..JobOutcome::default() })
}
