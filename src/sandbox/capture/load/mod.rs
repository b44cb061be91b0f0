//! Building a simulated cluster from a recording. Nothing is checked: whatever the real cluster has, the copy has.

mod access;
mod archives;
mod disks;
mod firewalls;
mod guests;
mod nodes;
mod sdn;
mod sections;
mod volumes;

pub(super) use self::archives::archive_config;
pub(super) use self::guests::{add_hidden_guest, lxc_lines};
use super::Recording;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::captured::{Captured, CapturedGuest};

/// Fills an empty cluster.
pub fn load(cluster: &mut Cluster, recording: Recording) -> Result<(), String> {
    nodes::load(cluster, &recording);
    if cluster.nodes.is_empty() {
        return Err("the capture has no node".to_owned());
    }
    sections::load(cluster, &recording);
    access::load(cluster, &recording);
    sdn::load(cluster, &recording);
    disks::load(cluster, &recording);
    guests::load(cluster, &recording);
    firewalls::load(cluster, &recording);
    volumes::load(cluster, &recording);
    for (key, data) in &recording.replies {
        archive_config(cluster, key, data);
    }
    let captured = Captured {
        permissions: recording.permissions(),
        sees_every_guest: recording.sees_every_guest(),
        guests: cluster.guests.values().map(|guest| (guest.vmid, CapturedGuest::of(guest))).collect(),
        nodes: nodes::sizes(cluster, &recording),
        storages: volumes::sizes(cluster, &recording),
        hidden: Default::default(),
        recording: recording.clone(),
    };
    cluster.set_captured(captured);
    for vmid in recording.hidden_guests() {
        add_hidden_guest(cluster, vmid);
    }
    access::load_pools(cluster, &recording);
    volumes::add_hidden(cluster, &recording);
    nodes::add_hidden_bridges(cluster, &recording);
    sections::load_ceph(cluster, &recording);
    Ok(())
}

/// Gives a copy what its folder does not keep. It does nothing to any other cluster.
pub fn recall(cluster: &mut Cluster) {
    let Some(recording) = cluster.captured().map(|captured| captured.recording.clone()) else { return };
    nodes::recall(cluster, &recording);
    access::recall(cluster, &recording);
    for (key, data) in &recording.replies {
        lxc_lines(cluster, key, data);
    }
}
