//! Snapshots, backups and restores, on their own and as safeguards of an apply.

mod backups;
mod restores;
mod safeguards;
mod snapshots;

use crate::support::*;

const TWO_DISKS: &str =
    "disks: { scsi0: { storage: local-lvm, size: 8G }, scsi1: { storage: local-lvm, size: 2G, backup: false } }";
const SHARED: &str = "disks: { scsi0: { storage: shared, size: 8G, format: qcow2 } }";
const MEMBERS: [u32; 3] = [101, 102, 103];

/// `vm.node`, with three members that run.
fn group(attributes: &[&str]) -> Lab {
    let common = ["count: 3", "vmid: ${101 + count.index}", "node: pve1", "agent: true", DISK, NIC];
    Lab::applied(block("vm", "node", &[&common, attributes].concat()))
}

fn most_down(run: &Run) -> usize {
    let (mut down, mut most) = (0, 0);
    for event in &run.events {
        match event.event.as_str() {
            "stop" | "shutdown" => down += 1,
            "start" => down -= 1,
            _ => {}
        }
        most = most.max(down);
    }
    most
}

impl Lab {
    /// Has a guest write this to all its disks.
    pub fn guest_writes(&self, vmid: u32, data: &str) {
        self.hook(&format!("guests/{vmid}"), json!({ "write": data }));
    }

    /// What was last written to the disk in `slot`.
    pub fn data_in(&self, vmid: u32, slot: &str) -> String {
        let (volid, dump) = (self.volume(vmid, slot), self.dump());
        let volume = dump["volumes"].as_array().unwrap().iter().find(|volume| volume["volid"] == volid).unwrap();
        volume["data"].as_str().unwrap_or_default().to_owned()
    }

    pub fn snapshots_of(&self, vmid: u32) -> Vec<String> {
        serde_json::from_value(self.guest(vmid)["snapshots"].clone()).unwrap()
    }

    /// Every backup archive, those of one VMID oldest first.
    pub fn archives(&self) -> Vec<String> {
        let mut archives: Vec<String> = self.files().into_iter().filter(|volid| volid.contains(":backup/")).collect();
        archives.sort();
        archives
    }
}
