//! The reads that a copy answers as the real cluster did, since nothing in the simulation decides them.

use serde_json::{Value, json};

use super::on_demand::{Subject, read_of, subject};
use super::rows::{spelled, vmid};
use crate::sandbox::api::{Answer, Call};
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::captured::{Captured, CapturedGuest};

/// The reply to `call`, or `None` if the simulation has to give it. `call` has only the parameters that were sent.
pub fn answer(cluster: &Cluster, call: &Call) -> Option<Result<Answer>> {
    let captured = cluster.captured().filter(|_| call.method == "GET")?;
    let (recording, read) = (&captured.recording, read_of(call));
    let subject = subject(cluster, captured, call);
    let is_probe = call.path == "/cluster/nextid" && call.get("vmid").is_some();
    let is_of_addresses = call.path.ends_with("/network-get-interfaces") || call.path.ends_with("/interfaces");
    // Whether a VMID is taken and whether a guest answers can change in the copy.
    if let Some(refusal) = recording.refusal(&read).filter(|_| subject.is_some() || !is_probe && !is_of_addresses) {
        return Some(Err(Error::with_status(refusal.status, refusal.message.clone())));
    }
    let recorded = recording.replies.get(&read.key());
    let data = match (subject, recorded) {
        (Some(Subject::Vmid(vmid)), None) => {
            let caller = &recording.caller;
            return Some(Err(failure!(
                "the capture cannot tell whether VMID {vmid} is free, since {caller} may not see every guest; capture \
                 again with the manifests that have this VMID, or with VM.Audit on /vms and Sys.Audit on /access"
            )));
        }
        (Some(Subject::Addresses(vmid)), None) => {
            return Some(Err(failure!("the capture lacks the addresses that VMID {vmid} reports")));
        }
        (Some(Subject::Archive(volid)), _) => {
            return Some(Err(failure!(
                "the capture lacks the config in {volid}; capture again with the manifests that name this archive"
            )));
        }
        (Some(Subject::Addresses(_) | Subject::BackupDefaults), recorded) => recorded?.clone(),
        (Some(Subject::Vmid(_) | Subject::LxcLines), _) => return None,
        (None, _) => fact(cluster, captured, call, recorded)?,
    };
    Some(Ok(Answer::Data(data)))
}

fn fact(cluster: &Cluster, captured: &Captured, call: &Call, recorded: Option<&Value>) -> Option<Value> {
    match *call.path.split('/').skip(1).collect::<Vec<_>>() {
        ["nodes", _, "apt", "versions"]
        | ["nodes", _, "capabilities", "qemu", "machines" | "migration"]
        | ["nodes", _, "storage", _, "import-metadata"]
        | ["cluster", "acme", "challenge-schema"] => recorded.cloned(),
        // A guest that has been restarted with the same NICs is likely to get the same leases.
        ["nodes", _, _, vmid, .., "network-get-interfaces" | "interfaces"] => {
            let guest = cluster.guests.get(&vmid.parse().ok()?).filter(|guest| guest.is_running())?;
            recorded
                .filter(|_| captured.guests.get(&guest.vmid).is_some_and(|it| it.nics == CapturedGuest::of(guest).nics))
                .cloned()
        }
        ["cluster", "ha", "status", "manager_status"] => {
            let nodes = recorded.filter(|nodes| nodes.as_object().is_some_and(|nodes| !nodes.is_empty()))?;
            Some(json!({ "manager_status": { "node_status": nodes } }))
        }
        // The range of the datacenter may be hidden, and the VMIDs below the lowest free one are not known.
        ["cluster", "nextid"] if !captured.sees_every_guest && call.params.is_empty() => {
            let lowest: u32 = spelled(recorded?).parse().ok()?;
            (lowest..u32::MAX).find(|vmid| !cluster.guests.contains_key(vmid)).map(|vmid| vmid.to_string().into())
        }
        _ => None,
    }
}

impl Captured {
    /// The entries that the built-in IPAM had, but for those of guests that have gone since.
    pub fn ipam_entries<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Value> {
        let has_gone = |vmid: u32| self.guests.contains_key(&vmid) && !cluster.guests.contains_key(&vmid);
        let entries = self.recording.rows("/cluster/sdn/ipams/pve/status").iter();
        entries.filter(move |entry| !vmid(entry).is_some_and(has_gone))
    }
}
