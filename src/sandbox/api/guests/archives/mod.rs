//! Backups of guests: making them, reading their config, and restoring them.

mod backup;
mod restore_container;
mod restore_vm;
mod retention;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::privileges::PrivilegeCheck;
use crate::sandbox::api::call::{Answer, Call, data};
use crate::sandbox::api::router::{Route, get, post};
use crate::sandbox::api::storage::check_volume_access;
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::archives::{Archive, vmid_in};
use crate::sandbox::state::firewall;
use crate::sandbox::state::guest::{Guest, GuestType};

/// What a config file escapes in a description, besides all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b':').add(b'%');

pub fn routes() -> Vec<Route> {
    vec![
        post("/nodes/{node}/vzdump", backup::start).takes("+vzdump").without_quorum(),
        get("/nodes/{node}/vzdump/defaults", backup::defaults).takes("storage"),
        get("/nodes/{node}/vzdump/extractconfig", extract_config).takes("!volume"),
    ]
}

/// Whether a call that creates a guest asks for it to come from an archive.
pub fn is_restore(call: &Call) -> bool {
    !call.text("archive").is_empty() || call.flag("restore")
}

pub fn restore(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    match call.kind() {
        GuestType::Vm => restore_vm::start(cluster, call),
        GuestType::Container => restore_container::start(cluster, call),
    }
}

/// Checks that the volume is named as an archive is, and returns the VMID in that name.
fn archived_vmid(cluster: &Cluster, volid: &str) -> Result<Option<u32>> {
    let name = cluster.parse_volume(volid)?.name;
    refuse_if!(name.content != "backup", "unable to use volume {volid} - content type needs to be 'backup'");
    Ok(vmid_in(name.short_name))
}

/// Whoever may restore a VMID may use the archives that bear it.
fn check_source(cluster: &Cluster, call: &Call, volid: &str) -> Result<()> {
    if archived_vmid(cluster, volid)? == Some(call.vmid()) {
        return Ok(());
    }
    check_volume_access(cluster, &call.caller, volid)
}

fn is_in_place(cluster: &Cluster, call: &Call) -> bool {
    call.flag("force") && call.guest(cluster).is_ok()
}

/// `VM.Backup` is enough to restore over a guest that exists.
fn check_permission(cluster: &Cluster, call: &Call) -> Result<()> {
    if is_in_place(cluster, call) && cluster.may(&call.caller, &format!("/vms/{}", call.vmid()), "VM.Backup") {
        return Ok(());
    }
    PrivilegeCheck::for_guest(cluster, call, call.vmid()).check_creation()
}

/// Puts `lock: create` into the config of the guest that is overwritten, or else into a new one.
fn claim(cluster: &mut Cluster, call: &Call) -> Result<()> {
    let (kind, node, vmid) = (call.kind(), call.node(), call.vmid());
    if is_in_place(cluster, call) {
        call.unlocked_guest(cluster)?;
        cluster.set_lock(vmid, Some("create"));
        return Ok(());
    }
    refuse_if!(
        call.flag("force") && cluster.guests.contains_key(&vmid),
        "close (rename) atomic file '/etc/pve/nodes/{node}/{}/{vmid}.conf' failed: File exists",
        kind.folder()
    );
    cluster.claim(kind, node, vmid, "create")
}

/// A guest keeps the firewall that it has if the archive has none.
fn restore_firewall(cluster: &mut Cluster, vmid: u32, archive: &Archive) {
    if let Some(saved) = &archive.firewall {
        cluster.firewalls.insert(firewall::of_guest(vmid), saved.clone());
    }
}

/// Saves the restored guest. It stays in its pool, or else joins the one that the call names.
fn save_restored(cluster: &mut Cluster, call: &Call, mut guest: Guest) -> Result<()> {
    let named = call.get("pool").filter(|pool| cluster.pools.contains_key(*pool));
    guest.pool = call.guest(cluster)?.pool.clone().or(named.map(Into::into));
    if guest.flag("template") {
        super::template::make_bases(cluster, &mut guest)?;
    }
    cluster.record("restore", &guest);
    cluster.save(guest);
    Ok(())
}

fn extract_config(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let volid = call.text("volume");
    let vmid = archived_vmid(cluster, volid)?;
    check_volume_access(cluster, &call.caller, volid)?;
    if let Some(vmid) = vmid {
        cluster.require(&call.caller, &format!("/vms/{vmid}"), "VM.Backup")?;
    }
    let archive = cluster.volume(call.node(), volid)?.archive.as_deref();
    data(config_file(archive.ok_or_else(|| failure!("ERROR: couldn't determine archive info from '{volid}'"))?))
}

/// The description as comments, the options, and for a VM a comment on each disk that is inside.
fn config_file(archive: &Archive) -> String {
    let mut text = String::new();
    for line in archive.config.get("description").into_iter().flat_map(|description| description.lines()) {
        text += &format!("#{}\n", utf8_percent_encode(line, ESCAPED));
    }
    for (key, value) in archive.config.iter().filter(|(key, _)| *key != "description") {
        text += &format!("{key}: {value}\n");
    }
    if archive.kind == GuestType::Vm {
        for (slot, disk) in &archive.disks {
            let suffix = if slot == "tpmstate0" { "-backup" } else { "" };
            text += &format!("#qmdump#map:{slot}:drive-{slot}{suffix}:{}:{}:\n", disk.storage, disk.format);
        }
    }
    text
}
