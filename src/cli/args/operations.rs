//! The arguments of the operations: snapshots, backups and restores.

use clap::{Args, Subcommand};

use super::shared::{Ids, flatten, ids};
use super::{Format, StackArgs};
use crate::plan::{Consent, Consents, Id, Safeguards};

/// What every operation takes.
#[derive(Args)]
pub struct OperationArgs {
    /// Do not ask. This is never consent to a loss of data
    #[arg(short, long, visible_alias = "auto-approve")]
    pub yes: bool,
    /// Allow losing this data; ID may also be a group, a module or the stack
    #[arg(long, value_name = "ID", value_parser = ids)]
    allow_destroy: Vec<Ids>,
    /// Grant every consent of the plan that printed this code. It fits no other
    #[arg(long, value_name = "CODE")]
    pub approve: Option<String>,
    /// With json, stdout has one event on each line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack_args: StackArgs,
}

impl OperationArgs {
    pub fn consents(&self) -> Consents {
        Consents(flatten(&self.allow_destroy).into_iter().map(|id| (Consent::AllowDestroy, id)).collect())
    }
}

#[derive(Subcommand)]
pub enum SnapshotCommand {
    /// Take a snapshot of the disks and the config of each guest
    Create {
        /// A VMID, an address, a group, a module or the stack
        id: Id,
        /// [default: pxctl- and the time]
        #[arg(value_parser = new_snapshot_name)]
        name: Option<String>,
        #[command(flatten)]
        args: OperationArgs,
    },
    /// List the snapshots of each guest
    List {
        /// A VMID, an address, a group or a module [default: the stack]
        id: Option<Id>,
        /// Only the snapshots of this name
        name: Option<String>,
        /// How to print them
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        #[command(flatten)]
        stack_args: StackArgs,
    },
    /// Put each guest back as it was at a snapshot. All that it has written since is lost
    Rollback {
        /// A VMID, an address, a group, a module or the stack
        id: Id,
        /// [default: the one last taken or rolled back to]
        name: Option<String>,
        #[command(flatten)]
        args: OperationArgs,
    },
    /// Delete a snapshot of each guest
    Delete {
        /// A VMID, an address, a group, a module or the stack
        id: Id,
        /// The snapshot to delete
        name: String,
        #[command(flatten)]
        args: OperationArgs,
    },
}

#[derive(Args)]
pub struct BackupArgs {
    /// A VMID, an address, a group, a module or the stack
    pub id: Id,
    /// The storage to write to
    #[arg(long, value_name = "STORAGE")]
    pub storage: String,
    #[command(flatten)]
    pub args: OperationArgs,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// A VMID, an address, a group, a module or the stack
    pub id: Id,
    /// The archive to restore [default: the newest that has the guest's marker]
    #[arg(long, value_name = "VOLID")]
    pub archive: Option<String>,
    #[command(flatten)]
    pub args: OperationArgs,
}

/// The ways back that a plan or an apply can be asked for.
#[derive(Args)]
pub struct SafeguardArgs {
    /// Take a snapshot of each guest before its first change
    #[arg(long)]
    snapshot: bool,
    #[command(flatten)]
    backup: BackupToArgs,
}

#[derive(Args)]
pub struct BackupToArgs {
    /// Back each guest up to this storage before it, or a disk of it, is destroyed
    #[arg(long, value_name = "STORAGE")]
    backup_to: Option<String>,
}

impl SafeguardArgs {
    pub fn safeguards(&self) -> Safeguards {
        Safeguards { snapshot: self.snapshot, ..self.backup.safeguards() }
    }
}

impl BackupToArgs {
    pub fn safeguards(&self) -> Safeguards {
        Safeguards { snapshot: false, backup_to: self.backup_to.clone() }
    }
}

/// Proxmox's rule. `vzdump` is the name of the snapshot that a container's backup makes and deletes.
fn new_snapshot_name(text: &str) -> Result<String, String> {
    let is_well_formed = (2..=40).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !is_well_formed {
        return Err("expected 2 to 40 letters, digits, - and _, starting with a letter".to_owned());
    }
    if ["current", "pending", "vzdump"].contains(&text.to_lowercase().as_str()) {
        return Err("Proxmox keeps that name for itself".to_owned());
    }
    Ok(text.to_owned())
}
