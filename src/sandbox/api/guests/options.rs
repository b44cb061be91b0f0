//! How Proxmox normalizes the options that it is sent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::capabilities::qemu_version;
use crate::sandbox::api::call::Call;
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::generate::{hash_secret, uuid};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::guest::GuestType;
use crate::sandbox::text::{
    Map, default_property, is_slot, join, parse_boolean, percent_decode, property, split_list, written_unencoded,
};

/// The guest options among the call's parameters, as they will be stored. Tags are left to `tags`.
pub fn sent(cluster: &Cluster, call: &Call) -> Result<Map> {
    let kind = call.kind();
    let fields = cluster.fields(call.kind());
    let mut options = Map::new();
    for (key, value) in call.among(fields) {
        let multiline = matches!(key.as_str(), "description" | "cipassword");
        refuse_if!(!multiline && value.contains(['\n', '\r']), "property contains a line feed");
        let (key, value) = match key.as_str() {
            "cdrom" => (
                "ide2".into(),
                fields.reprint("ide2", &value, |drive| {
                    drive.insert("media".into(), "cdrom".into());
                }),
            ),
            "smp" => ("sockets".into(), value),
            _ => (key.clone(), normalize(cluster, kind, &key, &value)?),
        };
        options.insert(key, value);
    }
    Ok(options)
}

fn normalize(cluster: &Cluster, kind: GuestType, key: &str, value: &str) -> Result<String> {
    Ok(match key {
        "description" => description(kind, value),
        "cipassword" => hash_secret(value),
        "vmgenid" if value == "1" => uuid(),
        "cpuunits" if value.parse().is_ok_and(|units: u32| units > 10_000) => "10000".into(),
        "nameserver" | "searchdomain" if kind == GuestType::Container => join(split_list(value), " "),
        "sshkeys" => check_ssh_keys(&percent_decode(value)).map(|()| value.to_owned())?,
        _ if is_slot(key, "net") => nic(cluster, kind, key, value, ExistingMac::Keep),
        _ if GuestType::Vm.is_drive(key) => vm_drive(cluster, key, value)?,
        _ if kind.is_drive(key) || is_slot(key, "unused") => cluster.fields(kind).reprint(key, value, |_| {}),
        _ if value.trim().is_empty() => " ".into(),
        _ => written_unencoded(value.trim()),
    })
}

/// A VM's drive as it is stored. A limit in bytes turns into none at all, whatever its value.
fn vm_drive(cluster: &Cluster, key: &str, value: &str) -> Result<String> {
    let mut is_valid = true;
    let drive = cluster.fields(GuestType::Vm).reprint(key, value, |drive| {
        for name in ["bps", "bps_rd", "bps_wr"] {
            if drive.remove(name).is_some() {
                is_valid &= drive.insert(format!("m{name}"), "0.000".into()).is_none();
            }
        }
        is_valid &= is_consistent(key, drive);
    });
    if is_valid { Ok(drive) } else { Err(Error::parameter(key, "unable to parse drive options")) }
}

fn is_consistent(key: &str, drive: &Map) -> bool {
    let has = |name: &str| drive.get(name).is_some_and(|value| value != "0");
    for part in ["", "_rd", "_wr"] {
        let requirements = [
            (format!("mbps{part}_max"), format!("mbps{part}")),
            (format!("bps{part}_max_length"), format!("mbps{part}_max")),
            (format!("iops{part}_max_length"), format!("iops{part}_max")),
        ];
        let is_unmet = requirements.iter().any(|(name, required)| has(name) && !has(required));
        let is_twice = ["mbps", "iops"].iter().any(|total| has(total) && has(&format!("{total}{part}")));
        if is_unmet || (is_twice && !part.is_empty()) {
            return false;
        }
    }
    let is_cdrom = drive.get("media").is_some_and(|media| media == "cdrom");
    !is_cdrom || !(has("snapshot") || has("format") || is_slot(key, "virtio"))
}

/// A description as it is stored, or empty for none. A container's ends in a newline.
pub fn description(kind: GuestType, text: &str) -> String {
    match kind {
        _ if text == "0" => String::new(),
        GuestType::Vm => text.trim_end().to_owned(),
        GuestType::Container => {
            text.trim_end_matches('\n').split_terminator('\n').flat_map(|line| [line, "\n"]).collect()
        }
    }
}

/// What becomes of a MAC address that a NIC already has.
#[derive(Clone, Copy, PartialEq)]
pub enum ExistingMac {
    Keep,
    Replace,
}

/// A NIC as it is stored. One without a MAC address gets a new one.
pub fn nic(cluster: &Cluster, kind: GuestType, key: &str, value: &str, existing: ExistingMac) -> String {
    cluster.fields(kind).reprint(key, value, |nic| {
        let mac = kind.pick("macaddr", "hwaddr");
        if existing == ExistingMac::Replace || !nic.contains_key(mac) {
            nic.insert(mac.into(), cluster.new_mac());
        }
        if kind == GuestType::Container {
            nic.insert("type".into(), "veth".into());
        }
    })
}

/// Tags as they are stored: lower-cased, without duplicates and sorted, unless the datacenter's `tag-style` differs.
pub fn tags(cluster: &Cluster, text: &str) -> String {
    let style = |key| property(cluster.datacenter_option("tag-style"), key);
    let keep_case = style("case-sensitive").and_then(parse_boolean) == Some(true);
    let mut tags = Vec::new();
    for tag in split_list(text).map(|tag| if keep_case { tag.to_owned() } else { tag.to_lowercase() }) {
        if !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    if style("ordering") != Some("config") {
        tags.sort();
    }
    if tags.is_empty() { " ".into() } else { tags.join(";") }
}

/// Every line that is not a comment needs a key type followed by a key that names that same type.
pub fn check_ssh_keys(text: &str) -> Result<()> {
    let is_key = |pair: &[&str]| {
        let blob = BASE64_STANDARD.decode(pair[1]).unwrap_or_default();
        blob.get(4..).is_some_and(|rest| rest.starts_with(pair[0].as_bytes()))
    };
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        refuse_if!(
            !line.split_whitespace().collect::<Vec<_>>().windows(2).any(is_key),
            "SSH public key validation error"
        );
    }
    Ok(())
}

/// The machine with its version pinned, if this is Windows and it has none yet.
pub fn pinned_machine(cluster: &Cluster, ostype: &str, machine: Option<&str>) -> Option<String> {
    let chipset = match machine.and_then(|machine| default_property(machine, "type")) {
        _ if !ostype.starts_with('w') => return None,
        None | Some("pc") => "i440fx",
        Some("q35") => "q35",
        Some(_) => return None,
    };
    let (major, minor) = qemu_version(cluster);
    Some(cluster.fields(GuestType::Vm).reprint("machine", machine.unwrap_or_default(), |machine| {
        machine.insert("type".into(), format!("pc-{chipset}-{major}.{minor}"));
    }))
}
