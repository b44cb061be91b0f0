//! How writes fail without quorum. Few calls ask for it first: most fail at a lock, or at the write itself.

use super::Cluster;
use super::guest::Guest;
use super::storage::Storage;
use crate::sandbox::error::{Result, refuse_if};

/// The cluster-wide lock that the writes below each path take.
const LOCKS: &[(&str, &str)] = &[
    ("/access/domains", "file-domains_cfg"),
    ("/access", "file-user_cfg"),
    ("/pools", "file-user_cfg"),
    ("/storage", "file-storage_cfg"),
    ("/cluster/acme/plugins", "file-priv_acme_plugins_cfg"),
    ("/cluster/backup/", "file-vzdump_cron"),
    ("/cluster/backup", "file-jobs_cfg"),
    ("/cluster/firewall", "firewall-cluster"),
    ("/cluster/ha", "domain-ha"),
    ("/cluster/jobs", "file-jobs_cfg"),
    ("/cluster/mapping/dir", "file-mapping_directory_cfg"),
    ("/cluster/mapping/pci", "file-mapping_pci_cfg"),
    ("/cluster/mapping/usb", "file-mapping_usb_cfg"),
    ("/cluster/metrics", "file-status_cfg"),
    ("/cluster/options", "file-datacenter_cfg"),
];

fn lock_of(method: &str, path: &str) -> Option<String> {
    let creates = method == "POST";
    match *path.split('/').collect::<Vec<_>>() {
        // These creates ask for quorum before they take their lock.
        [_, "cluster", "ha", _] if creates => None,
        [_, "cluster", "sdn", "zones" | "vnets", ..] if creates => None,
        [_, "cluster", "sdn", ..] => Some("domain-sdn".into()),
        [_, "nodes", node, "firewall", ..] => Some(format!("firewall-host-{node}")),
        [_, "nodes", _, _, vmid, "firewall", ..] => Some(format!("firewall-vm-{vmid}")),
        _ => LOCKS.iter().find(|(prefix, _)| path.starts_with(prefix)).map(|(_, lock)| (*lock).to_owned()),
    }
}

impl Cluster {
    /// Refuses a call that asks for quorum, or that takes a cluster-wide lock.
    pub fn check_quorum(&self, method: &str, path: &str) -> Result<()> {
        if let Some(lock) = lock_of(method, path) {
            return self.check_lockable(&lock);
        }
        refuse_if!(!self.conditions.quorate, "cluster not ready - no quorum?");
        Ok(())
    }

    fn check_lockable(&self, lock: &str) -> Result<()> {
        refuse_if!(!self.conditions.quorate, "cfs-lock '{lock}' error: no quorum!");
        Ok(())
    }

    /// A local storage has a local lock, so its volumes can be made and freed all the same.
    pub fn check_storage_writable(&self, id: &str) -> Result<()> {
        if self.storages.get(id).is_some_and(Storage::is_shared) {
            return self.check_lockable(&format!("storage-{id}"));
        }
        Ok(())
    }

    /// A guest's config has a local lock, so only the write shows that the file system is read-only.
    pub fn check_config_writable(&self, guest: &Guest) -> Result<()> {
        let Guest { node, kind, vmid, .. } = guest;
        refuse_if!(
            !self.conditions.quorate,
            "unable to open file '/etc/pve/nodes/{node}/{}/{vmid}.conf.tmp.{}' - Permission denied",
            kind.folder(),
            std::process::id()
        );
        Ok(())
    }
}
