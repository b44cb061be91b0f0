//! What the resources of the bpg and Telmate providers stand for.

use serde_json::Value as Json;

use crate::engine::import::{Meaning, Piece};
use crate::kinds;
use crate::model::Key;
use crate::resource::compare::MASKED_PASSWORD;

struct TerraformAttributes<'a>(&'a Json);

impl TerraformAttributes<'_> {
    /// The first of these that has a value. A name may be a path, as in `initialization/0/hostname`.
    fn first(&self, names: &[&str]) -> Option<String> {
        let text = |name: &&str| match self.0.pointer(&format!("/{name}"))? {
            Json::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            other => other.as_u64().filter(|number| *number > 0).map(|number| number.to_string()),
        };
        names.iter().find_map(text)
    }

    fn joined(&self, names: &[&str]) -> Option<String> {
        Some(names.iter().map(|name| self.first(&[name])).collect::<Option<Vec<_>>>()?.join("/"))
    }

    /// From a number, or from the end of an ID such as `pve1/qemu/104` or `vm:104`.
    fn vmid(&self, names: &[&str]) -> Option<String> {
        Some(self.first(names)?.rsplit(['/', ':']).next()?.to_owned())
    }
}

fn object(kind: &str, id: Option<String>, name: Option<String>) -> Option<Meaning> {
    let kind = kinds::by_name(kind)?;
    Some(Meaning::Object { kind, key: kind.key(&id?)?, name })
}

fn part(vmid: Option<String>) -> Option<Meaning> {
    Some(Meaning::Part(Key::guest(vmid?.parse().ok()?)))
}

/// The type without its prefixes, if it is a Proxmox provider's.
fn short_name(resource_type: &str) -> Option<&str> {
    Some(resource_type.strip_prefix("proxmox_")?.trim_start_matches("virtual_environment_"))
}

/// What an instance has that a manifest may declare in a block of its own.
pub fn pieces(resource_type: &str, attributes: &Json) -> Vec<Piece> {
    let has = TerraformAttributes(attributes);
    let grant = |entry: &Json, is_whole| {
        let (sort, subject) =
            ["user", "group", "token"].iter().find_map(|it| Some((it, has.first(&[&format!("{it}_id")])?)))?;
        let key = kinds::grant_key(entry["path"].as_str()?, entry["role_id"].as_str()?, sort, &subject);
        Some(Piece { kind: kinds::by_name("acl")?, key, is_whole })
    };
    let firewall = || {
        let key = kinds::guest_firewall_key(has.first(&["vm_id", "container_id"])?.parse().ok()?);
        Some(Piece { kind: kinds::by_name("firewall")?, key, is_whole: true })
    };
    match short_name(resource_type) {
        Some("acl") => Vec::from_iter(grant(attributes, true)),
        Some("user" | "group") => {
            attributes["acl"].as_array().into_iter().flatten().filter_map(|entry| grant(entry, false)).collect()
        }
        Some("firewall_rules" | "firewall_options") => Vec::from_iter(firewall()),
        _ => Vec::new(),
    }
}

/// The write-only attributes that an instance has set, by their paths in pxctl.
pub fn secrets(resource_type: &str, attributes: &Json) -> Vec<(&'static str, String)> {
    let places: &[(&str, &str)] = match short_name(resource_type) {
        Some("vm") => &[("cloud_init.password", "initialization/0/user_account/0/password")],
        Some("vm_qemu") => &[("cloud_init.password", "cipassword")],
        Some("user" | "storage_cifs") => &[("password", "password")],
        Some("storage_pbs") => &[("password", "password"), ("encryption_key", "encryption_key")],
        Some("realm_ldap") => &[("password", "bind_password")],
        Some("realm_openid") => &[("client_key", "client_key")],
        Some("metrics_server") => &[("token", "influx_token"), ("otel_headers", "opentelemetry_headers")],
        Some("acme_account") => &[("eab_hmac_key", "eab_hmac_key")],
        Some("cluster_options") => &[("http_proxy", "http_proxy")],
        _ => &[],
    };
    let has = TerraformAttributes(attributes);
    // Of a write-only twin the state has only the version, which says as much as a mask does.
    let masked = |theirs: &str| has.first(&[&format!("{theirs}_wo_version")]).map(|_| MASKED_PASSWORD.to_owned());
    places.iter().filter_map(|(ours, theirs)| Some((*ours, has.first(&[theirs]).or_else(|| masked(theirs))?))).collect()
}

/// What an instance of this type of resource, with these attributes, stands for.
pub fn meaning(resource_type: &str, attributes: &Json) -> Meaning {
    let Some(name) = short_name(resource_type) else {
        return Meaning::Nothing("it is not of a Proxmox provider");
    };
    let has = TerraformAttributes(attributes);
    let named = |kind: &str, names: &[&str]| object(kind, has.first(names), None);
    let owner = has.first(&["vm_id", "container_id"]);
    let node = has.first(&["node_name"]);
    let meaning = match name {
        "vm" | "vm2" | "cloned_vm" | "vm_qemu" => {
            object("vm", has.vmid(&["id", "vm_id", "vmid"]), attributes["name"].as_str().map(str::to_owned))
        }
        "container" | "lxc" | "lxc_guest" => {
            let hostname = has.first(&["initialization/0/hostname", "hostname", "name"]);
            object("container", has.vmid(&["id", "vm_id", "vmid", "guest_id"]), hostname)
        }
        "haresource" => part(has.vmid(&["resource_id"])),
        "lxc_disk" => part(has.vmid(&["container"])),
        "pool_membership" | "firewall_rules" | "firewall_options" if owner.is_some() => part(owner),
        "pool_membership" => {
            has.first(&["pool_id"]).map(|pool| Meaning::Part(Key::new(crate::kinds::names::POOL, pool)))
        }
        "firewall_alias" | "firewall_ipset" if owner.is_some() => part(owner),
        "firewall_alias" | "firewall_ipset" => named(name, &["name"]),
        "cluster_firewall_security_group" => named("firewall_group", &["name"]),
        "cluster_firewall" | "node_firewall" | "firewall_rules" => {
            object("firewall", node.or(Some("cluster".into())), None)
        }
        "pool" => named("pool", &["pool_id", "poolid"]),
        "role" | "group" | "user" => named(name, &[&format!("{name}_id")]),
        "user_token" => named("api_token", &["id"]),
        "acl" => {
            let here = if attributes["propagate"] == false { ":here" } else { "" };
            let id =
                has.first(&["path"]).zip(has.first(&["role_id"])).map(|(path, role)| format!("{path}:{role}{here}"));
            object("acl", id, None)
        }
        "dns" | "time" | "hosts" | "node_config" => object("node", node, None),
        "certificate" | "acme_certificate" => object("certificate", node, None),
        "apt_standard_repository" => object("apt_repository", has.joined(&["node", "handle"]), None),
        "apt_repository" => {
            Some(Meaning::Nothing("pxctl takes a repository by its handle, as `apt_repository NODE/HANDLE`"))
        }
        "acme_account" => object(name, has.first(&["name"]).or(Some("default".into())), None),
        "acme_dns_plugin" => named("acme_plugin", &["plugin"]),
        "hagroup" => named("ha_group", &["group"]),
        "harule" => named("ha_rule", &["rule"]),
        "download_file" | "file"
            if has.first(&["content_type"]).is_some_and(|it| ["snippets", "backup"].contains(&&*it)) =>
        {
            Some(Meaning::Nothing("Proxmox's API cannot upload snippets or backups; it stays where it is"))
        }
        "download_file" | "file" => {
            object("file", has.joined(&["node_name", "datastore_id", "content_type", "file_name"]), None)
        }
        "oci_image" => {
            let id = has.joined(&["node_name", "datastore_id"]).zip(has.first(&["file_name"]));
            object("file", id.map(|(place, name)| format!("{place}/vztmpl/{name}")), None)
        }
        "storage_iso" => {
            let id = has.joined(&["pve_node", "storage"]).zip(has.first(&["filename"]));
            object("file", id.map(|(place, name)| format!("{place}/iso/{name}")), None)
        }
        "network_linux_bridge" | "network_linux_bond" | "network_linux_vlan" => {
            object("interface", has.joined(&["node_name", "name"]), None)
        }
        "sdn_zone_simple" | "sdn_zone_vlan" | "sdn_zone_qinq" | "sdn_zone_vxlan" | "sdn_zone_evpn" => {
            named("sdn_zone", &["id"])
        }
        "sdn_controller_evpn" => named("sdn_controller", &["id"]),
        "sdn_fabric_openfabric" | "sdn_fabric_ospf" => named("sdn_fabric", &["id"]),
        "sdn_fabric_node_openfabric" | "sdn_fabric_node_ospf" => {
            has.first(&["fabric_id"]).map(|fabric| Meaning::Part(Key::new(kinds::names::SDN_FABRIC, fabric)))
        }
        "sdn_vnet" | "backup_job" => named(name, &["id"]),
        "sdn_subnet" => object(name, has.joined(&["vnet", "cidr"]), None),
        "metrics_server" => named("metric_server", &["name"]),
        "realm_ldap" | "realm_openid" => named("realm", &["realm"]),
        "realm_sync" => Some(Meaning::Nothing("it is a single sync, and pxctl's `realm_sync` is a scheduled job")),
        "replication" => object(name, has.first(&["id"]).and_then(|id| Some(id.split_once('-')?.0.to_owned())), None),
        "node_disk_zfs" => {
            object("disk_pool", node.zip(has.first(&["name"])).map(|(node, name)| format!("{node}/zfs/{name}")), None)
        }
        "ceph_pool" => named(name, &["name"]),
        "cluster_options" => object("datacenter", Some("cluster".into()), None),
        "sdn_applier" => Some(Meaning::Nothing("pxctl applies SDN by itself")),
        _ if name.starts_with("storage_") => named("storage", &["id"]),
        _ if let Some(kind) = name.strip_prefix("hardware_mapping_") => {
            object("mapping", has.first(&["name"]).map(|name| format!("{kind}/{name}")), None)
        }
        _ => Some(Meaning::Nothing("pxctl has no such kind")),
    };
    meaning.unwrap_or(Meaning::Nothing("the state does not say which object it is"))
}
