//! Replication jobs, and what a guest's fate does to them.

use super::Cluster;
use super::sections::{Entry, Store};
use crate::sandbox::text::value_of;

/// By `VMID-NUMBER`.
pub const JOBS: Store = Store::Named("replication_jobs");

impl Cluster {
    pub fn replication_jobs(&self, vmid: u32) -> Vec<(String, Entry)> {
        let prefix = format!("{vmid}-");
        JOBS.entries(self).into_iter().filter(|(id, _)| id.starts_with(&prefix)).collect()
    }

    /// Points the job to the node that a guest has migrated to back at the one that it has left.
    pub fn turn_replication(&mut self, vmid: u32, from: &str, to: &str) {
        for (id, mut job) in self.replication_jobs(vmid) {
            if value_of(&job.options, "target") == to {
                job.options.insert("target".into(), from.into());
            }
            job.options.insert("source".into(), to.into());
            JOBS.insert(self, &id, job);
        }
    }

    pub fn purge_replication(&mut self, vmid: u32) {
        for (id, _) in self.replication_jobs(vmid) {
            JOBS.remove(self, &id);
        }
    }
}
