//! The reads that are too many or too slow to make for every object. A copy makes them when it is first asked, for as
//! long as it can reach the real cluster.

use serde_json::Value;

use super::{Read, Reply, load};
use crate::sandbox::api::Call;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::captured::Captured;

/// What such a read is about.
pub(super) enum Subject<'a> {
    /// Whether a VMID that no known guest has is free.
    Vmid(u32),
    /// The addresses that a guest reports, which has not been restarted since the capture.
    Addresses(u32),
    /// The raw lines of a container.
    LxcLines,
    /// The config in an archive.
    Archive(&'a str),
    BackupDefaults,
}

pub(super) fn read_of(call: &Call) -> Read {
    Read { path: call.path.clone(), query: call.params.clone() }
}

/// `call` has only the parameters that were sent.
pub(super) fn subject<'a>(cluster: &Cluster, captured: &Captured, call: &'a Call) -> Option<Subject<'a>> {
    match *call.path.split('/').skip(1).collect::<Vec<_>>() {
        _ if call.method != "GET" => None,
        ["cluster", "nextid"] => {
            let is_known = |vmid: &u32| cluster.guests.contains_key(vmid) || captured.guests.contains_key(vmid);
            call.number("vmid").filter(|vmid| !captured.sees_every_guest && !is_known(vmid)).map(Subject::Vmid)
        }
        ["nodes", _, "qemu", vmid, "agent", "network-get-interfaces"] | ["nodes", _, "lxc", vmid, "interfaces"] => {
            let guest = cluster.guests.get(&vmid.parse().ok()?)?;
            let pid = captured.guests.get(&guest.vmid)?.pid?;
            (guest.process?.pid == pid).then_some(Subject::Addresses(guest.vmid))
        }
        ["nodes", _, "lxc", vmid, "config"] if call.params.is_empty() => {
            captured.guests.contains_key(&vmid.parse().ok()?).then_some(Subject::LxcLines)
        }
        ["nodes", node, "vzdump", "extractconfig"] => {
            let volid = call.get("volume")?;
            cluster.volume(node, volid).ok()?.archive.as_ref()?.config.is_empty().then_some(Subject::Archive(volid))
        }
        ["nodes", _, "vzdump", "defaults"] => {
            let is_its = |storage: &Value| storage["storage"].as_str() == call.get("storage");
            captured.recording.rows("/storage").iter().any(is_its).then_some(Subject::BackupDefaults)
        }
        _ => None,
    }
}

/// The read of the real cluster that it takes to answer `call`, if one has yet to be made.
pub fn lacking(cluster: &Cluster, call: &Call) -> Option<Read> {
    let captured = cluster.captured()?;
    subject(cluster, captured, call)?;
    Some(read_of(call)).filter(|read| !captured.recording.has_answer(read))
}

/// Adds such a read to the copy.
pub fn learn(cluster: &mut Cluster, read: &Read, mut reply: Reply) {
    let Some(captured) = cluster.captured_mut() else { return };
    let mut data = Value::Null;
    match &mut reply {
        // The copy has all else of a container's config, and may have moved the container.
        Reply::Refused { .. } if read.path.ends_with("/config") => return,
        Reply::Refused { .. } => {}
        Reply::Envelope(envelope) => {
            if read.path.ends_with("/config") {
                *envelope = serde_json::json!({ "data": { "lxc": envelope["data"]["lxc"] } });
            }
            data = envelope["data"].clone();
        }
    }
    let is_taken = matches!(&reply, Reply::Refused { message, .. } if message.contains("already exists"));
    captured.recording.add(read, reply);
    match read.query.get("vmid").and_then(|vmid| vmid.parse().ok()) {
        Some(vmid) if is_taken => load::add_hidden_guest(cluster, vmid),
        _ => {
            load::lxc_lines(cluster, &read.key(), &data);
            load::archive_config(cluster, &read.key(), &data);
        }
    }
}
