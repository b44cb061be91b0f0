//! How a guest is doing, as `pxctl status` shows it.

use std::net::IpAddr;

use async_trait::async_trait;

use super::{Live, Reader};
use crate::model::{Key, Record};
use crate::pve::Result;

/// What a plan's own reading of a guest says about it.
#[derive(Clone)]
pub struct GuestStatus {
    pub node: String,
    /// `running`, `stopped`, `paused`, `hibernated` or `template`.
    pub power: &'static str,
    /// Its static address, or else the one that it last reported to an apply.
    pub ipv4: Option<String>,
    /// The MACs whose address it could be asked for. Empty if there is no need or no way to ask.
    pub leased_macs: Vec<String>,
    /// Asking for that address means waiting for a program in the guest.
    pub tells_through_agent: bool,
    pub is_under_ha: bool,
    /// What Proxmox has it locked for.
    pub lock: Option<String>,
    /// The paths whose change, by pxctl or by anyone else, awaits a restart.
    pub pending: Vec<String>,
    /// The paths of the disks and NICs that its block does not declare.
    pub undeclared: Vec<String>,
}

/// One backup of a guest.
#[derive(Clone)]
pub struct Backup {
    pub volid: String,
    /// In seconds since 1970.
    pub created: u64,
}

/// A guest as other tools see it.
pub struct Host {
    pub vmid: u32,
    pub kind: &'static str,
    pub name: Option<String>,
    pub node: String,
    pub pool: Option<String>,
    pub tags: Vec<String>,
    pub is_running: bool,
    pub address: Option<IpAddr>,
}

/// What takes further requests to know about a guest.
#[async_trait]
pub trait GuestDetails: Sync {
    /// The names of its snapshots, oldest first.
    async fn snapshot_names(&self, reader: &Reader, record: &Record, status: &GuestStatus) -> Result<Vec<String>>;

    /// Its newest backup. It is an error if none is seen and some backups cannot be seen.
    async fn last_backup(&self, reader: &Reader, record: &Record) -> Result<Option<Backup>>;

    /// The address that it reports now.
    async fn reported_ipv4(&self, reader: &Reader, record: &Record, status: &GuestStatus) -> Option<String>;

    /// The guest as a host, or `None` for a template. `withheld` has the sensitive paths that were taken out of `live`.
    async fn host(&self, reader: &Reader, key: &Key, live: &Live, withheld: &[String]) -> Option<Host>;
}
