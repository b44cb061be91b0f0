//! Turning a guest into a template.

use super::job;
use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::{Guest, GuestType, is_cdrom, volume_of};
use crate::sandbox::state::plugins::Feature;

pub fn convert(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check(cluster, call)?;
    let job = job(call, |cluster, call| {
        let mut guest = check(cluster, call)?.clone();
        for volid in guest.drives().map(|(_, drive)| volume_of(drive)) {
            refuse_if!(
                guest.kind == GuestType::Container && !cluster.has_feature(volid, Feature::Template),
                "Template feature is not available for '{volid}'"
            );
        }
        cluster.check_config_writable(&guest)?;
        guest.set("template", "1");
        let renamed = make_bases(cluster, &mut guest);
        cluster.save(guest);
        renamed.map(|()| JobOutcome::default())
    });
    let task = job.task(call.node(), call.kind().task("template"), call.vmid());
    Ok(match call.kind() {
        GuestType::Vm => Answer::Task(task),
        GuestType::Container => Answer::UnannouncedTask(task),
    })
}

fn check<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Guest> {
    let guest = call.unlocked_guest(cluster)?;
    let label = call.kind().label();
    refuse_if!(!guest.snapshots.is_empty(), "unable to create template, because {label} contains snapshots");
    refuse_if!(guest.flag("template"), "you can't convert a template to a template");
    refuse_if!(
        guest.is_running(),
        "you can't convert a {label} to template if {}{label} is running",
        guest.kind.pick("", "the ")
    );
    Ok(guest)
}

/// Turns the guest's disks into bases for linked clones, whoever owns them.
/// One whose storage has no bases stays as it is.
pub fn make_bases(cluster: &mut Cluster, guest: &mut Guest) -> Result<()> {
    for (key, drive) in guest.config.clone() {
        if guest.kind.is_drive(&key) && !is_cdrom(&drive) && cluster.has_feature(volume_of(&drive), Feature::Template) {
            let base = cluster.make_base(&guest.node, volume_of(&drive))?;
            guest.set(&key, drive.replacen(volume_of(&drive), &base, 1));
        }
    }
    Ok(())
}
