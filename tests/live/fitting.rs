//! Fits the samples, which are written for an empty sandbox, to a cluster that is in use.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::trial::{Skip, Trial};

/// What stands for each name of the samples. Of two that begin alike, the longer comes first.
const NAMES: &[(&str, &str)] = &[
    ("shared:vztmpl/debian.tar.zst", "%TEMPLATE"),
    ("shared:vztmpl/a.tar.zst", "%TEMPLATE"),
    ("shared, size", "%STORAGE, size"),
    ("local-lvm", "%STORAGE"),
    ("local", "%FILES"),
    ("shared", "%FILES"),
    ("pve1", "%NODE"),
    ("pve2", "%OTHER"),
    ("vmbr0", "%BRIDGE"),
    ("vmbr7", "%P7"),
    ("bond0", "bond%A"),
    ("eno2", "%SPARE_NIC"),
    ("vmid=300", "vmid=%B name=%P-given"),
    ("104", "%A"),
    ("110", "%A"),
    ("300", "%B"),
    ("301", "%C"),
    ("9999", "%D"),
    ("vms", "vms/%A"),
    ("root@pam", "%Powner@pve"),
    ("it", "%Pit"),
    ("ops", "%Pops"),
    ("lan", "%Plan"),
    ("dmz", "%Pdmz"),
    ("a-word", "%P-word"),
    ("a.iso", "%P.iso"),
    ("first", "%Pfirst"),
    ("second", "%Psecond"),
    ("192.0.2.19", "%ROUTING"),
    ("192.0.2.9", "127.0.0.1"),
    ("https://sdn.example", "%SDN_SERVER"),
    ("influx.example", "127.0.0.1"),
];

/// Replaces the samples' names by the placeholders of [`Trial::fill`].
pub fn fit(text: &str) -> String {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let names: Vec<String> = NAMES.iter().map(|(name, _)| regex::escape(name)).collect();
        Regex::new(&format!(r"\b(5/second|{})\b", names.join("|"))).unwrap()
    });
    let stand_in = |found: &Captures| {
        let entry = NAMES.iter().find(|(name, _)| *name == &found[0]);
        entry.map_or(&found[0], |(_, stand_in)| stand_in).to_owned()
    };
    PATTERN.replace_all(text, stand_in).into_owned()
}

/// The kinds that change a node itself or call on an outside authority. `settings.rs` has their scenarios.
pub const OF_A_NODE: [&str; 4] = ["node", "apt_repository", "acme_account", "certificate"];

/// The attribute that keeps an object of this kind from running a job, contacting a server or needing KVM.
pub fn safeguard(kind: &str) -> Option<&'static str> {
    match kind {
        "vm" => Some("kvm: false"),
        "backup_job" | "realm_sync" => Some("enabled: false"),
        "notification_target" | "notification_matcher" => Some("disable: true"),
        "storage" | "metric_server" => Some("disable: true"),
        _ => None,
    }
}

pub fn with_safeguard(kind: &str, body: &str) -> String {
    safeguard(kind).map_or(body.to_owned(), |safeguard| format!("{safeguard}, {body}"))
}

/// Checks that the cluster has this kind and the user allows it, and makes what every object of it needs.
pub fn prepare(trial: &Trial, kind: &str) -> Result<(), Skip> {
    let consent = match kind {
        "ha_rule" | "ha_group" => Some("HA"),
        "interface" | "sdn_zone" | "sdn_vnet" | "sdn_subnet" => Some("NETWORK"),
        "sdn_controller" | "sdn_fabric" => Some("ROUTING"),
        "sdn_ipam" | "sdn_dns" => Some("SDN_SERVER"),
        "firewall_group" | "firewall_alias" | "firewall_ipset" => Some("NETWORK"),
        "firewall" | "datacenter" => Some("OPTIONS"),
        "ceph_pool" => Some("CEPH"),
        "realm" | "realm_sync" => Some("REALMS"),
        _ => None,
    };
    consent.map(|setting| trial.needs(setting)).transpose()?;
    match kind {
        "ha_rule" if trial.cluster.major() < 9 => return Err(Skip("HA rules came with version 9".into())),
        "ha_group" if trial.cluster.major() > 8 => return Err(Skip("HA groups ended with version 8".into())),
        "sdn_fabric" if trial.cluster.major() < 9 => return Err(Skip("fabrics came with version 9".into())),
        "disk_pool" | "replication" => return Err(Skip("the suite is given no disks and no ZFS pool".into())),
        "cpu_model" if trial.cluster.try_call("GET /cluster/qemu/custom-cpu-models").is_err() => {
            return Err(Skip("the calls for CPU models came with version 9.2".into()));
        }
        "datacenter" => trial.save_options("/cluster/options")?,
        "firewall" => {
            trial.save_options("/cluster/firewall/options")?;
            trial.save_options("/nodes/%NODE/firewall/options")?;
        }
        "api_token" => trial.provide(&["POST /access/users userid=%Powner@pve".into()]),
        _ => {}
    }
    Ok(())
}
