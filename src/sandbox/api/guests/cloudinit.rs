//! A VM's cloud-init drive, which shows the guest its options only once it is rebuilt.

use std::collections::BTreeSet;

use serde_json::json;

use super::{job, read};
use crate::sandbox::api::call::{Answer, Call, data, list, sparse};
use crate::sandbox::error::Result;
use crate::sandbox::jobs::JobOutcome;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::Guest;
use crate::sandbox::text::{Map, is_slot};

pub fn is_option(key: &str) -> bool {
    matches!(
        key,
        "cicustom" | "cipassword" | "citype" | "ciupgrade" | "ciuser" | "nameserver" | "searchdomain" | "sshkeys"
    ) || is_slot(key, "ipconfig")
}

/// What the drive is built from.
fn inputs(vm: &Guest) -> Map {
    let mut inputs = vm.config.clone();
    inputs.retain(|key, _| is_option(key) || key == "name");
    inputs
}

/// Rebuilds the drive.
pub fn rebuild_drive(vm: &mut Guest) {
    vm.cloudinit_inputs = Some(inputs(vm));
}

pub fn changes(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = call.guest(cluster)?;
    let now = inputs(vm);
    let built_from = vm.cloudinit_inputs.as_ref().unwrap_or(&now);
    list(now.keys().chain(built_from.keys()).collect::<BTreeSet<_>>().into_iter().map(|key| {
        let old = built_from.get(key);
        let new = now.get(key);
        let show = |value: &String| read::shown(cluster, vm.kind, key, value);
        let value = old.filter(|_| new.is_some()).map(show);
        let pending = new.filter(|_| old != new).map(show);
        sparse(json!({ "key": key, "value": value, "pending": pending, "delete": new.is_none().then_some(1) }))
    }))
}

/// Of the data that Proxmox would generate, only the user and the hash of the password.
pub fn dump(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = call.guest(cluster)?;
    if call.text("type") != "user" {
        return data("");
    }
    let mut text = "#cloud-config\n".to_owned();
    if let Some(user) = vm.config.get("ciuser") {
        text += &format!("user: {user}\n");
    }
    if let Some(hash) = vm.config.get("cipassword") {
        let may_see = cluster.may(&call.caller, &format!("/vms/{}", vm.vmid), "VM.Config.Cloudinit");
        text += &format!("password: {}\n", if may_see { hash } else { "**********" });
    }
    data(text)
}

pub fn regenerate(_: &mut Cluster, call: &Call) -> Result<Answer> {
    Ok(Answer::After(job(call, |cluster, call| {
        let mut vm = call.unlocked_guest(cluster)?.clone();
        rebuild_drive(&mut vm);
        cluster.save(vm);
        Ok(JobOutcome::default())
    })))
}
