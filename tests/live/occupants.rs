//! What there is within the bounds, and how to remove it without pxctl.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::Value;

use crate::cluster::{Cluster, poll};

/// Each with the field that names a row. Users come before what they use.
const AFTER_GUESTS: &[(&str, &str)] = &[
    ("/cluster/ha/groups", "group"),
    ("/pools", "poolid"),
    ("/cluster/acme/account", "name"),
    ("/cluster/acme/plugins", "plugin"),
    ("/access/users", "userid"),
    ("/access/groups", "groupid"),
    ("/access/roles", "roleid"),
    ("/cluster/jobs/realm-sync", "id"),
    ("/access/domains", "realm"),
    ("/cluster/qemu/custom-cpu-models", "cputype"),
    ("/cluster/notifications/matchers", "name"),
    ("/cluster/notifications/endpoints/sendmail", "name"),
    ("/cluster/notifications/endpoints/smtp", "name"),
    ("/cluster/notifications/endpoints/gotify", "name"),
    ("/cluster/notifications/endpoints/webhook", "name"),
    ("/storage", "storage"),
    ("/cluster/mapping/pci", "id"),
    ("/cluster/mapping/usb", "id"),
    ("/cluster/mapping/dir", "id"),
    ("/cluster/metrics/server", "id"),
    ("/cluster/firewall/groups", "group"),
    ("/cluster/firewall/ipset", "name"),
    ("/cluster/firewall/aliases", "name"),
];
/// Not every version has these.
const OPTIONAL: &[&str] = &[
    "/cluster/qemu/custom-cpu-models",
    "/cluster/notifications/endpoints/webhook",
    "/cluster/ha/rules",
    "/cluster/ha/groups",
    "/cluster/mapping/dir",
];

pub fn is_guest(path: &str) -> bool {
    path.contains("/qemu/") || path.contains("/lxc/")
}

/// The path of a row of a listing. Proxmox reads the escapes of a path as Latin-1.
pub fn path_of(listing: &str, id: &str) -> String {
    const RESERVED: percent_encoding::AsciiSet =
        NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':').remove(b'@');
    let bytes: Vec<u8> = id.chars().map(u8::try_from).collect::<Result<_, _>>().unwrap_or(id.into());
    format!("{listing}/{}", percent_encode(&bytes, &RESERVED))
}

impl Cluster {
    fn occupants_of(&self, listing: &str, id: &str) -> Vec<String> {
        let rows = match self.send("GET", listing, &[]) {
            Err(_) if OPTIONAL.contains(&listing) => Value::Null,
            reply => reply.unwrap(),
        };
        // A backup of one of our guests was made by someone else's job.
        let rows = rows.as_array().into_iter().flatten().filter(|row| row["content"] != "backup");
        let names = rows.filter_map(|row| row[id].as_str());
        let is_ours = |name: &&str| match id {
            "volid" | "sid" | "cputype" => self.bounds.cover(name),
            "iface" => self.is_our_interface(name),
            _ => name.starts_with(&self.bounds.prefix),
        };
        names.filter(is_ours).map(|name| path_of(listing, name)).collect()
    }

    fn is_our_interface(&self, name: &str) -> bool {
        name.starts_with(&self.bounds.prefix)
            || name == format!("bond{}", self.bounds.vmids.start())
            || self.setting("SPARE_NIC").is_some_and(|nic| name == format!("{nic}.7"))
    }

    /// Version 8 has none.
    fn fabrics(&self) -> Vec<String> {
        let reply = self.try_call("GET /cluster/sdn/fabrics/all").unwrap_or_default();
        let names = reply["fabrics"].as_array().into_iter().flatten().filter_map(|fabric| fabric["id"].as_str());
        let ours = names.filter(|name| name.starts_with(&self.bounds.prefix));
        ours.map(|name| path_of("/cluster/sdn/fabrics/fabric", name)).collect()
    }

    fn guests(&self) -> Vec<String> {
        let is_ours = |guest: &Value| self.bounds.cover(&guest["vmid"].to_string());
        let guests = self.rows("GET /cluster/resources type=vm").into_iter().filter(is_ours);
        guests.map(|it| format!("/nodes/{}/{}", it["node"].as_str().unwrap(), it["id"].as_str().unwrap())).collect()
    }

    fn volumes(&self, nodes: &[String]) -> Vec<String> {
        let mut found = Vec::new();
        for storage in self.storages() {
            let is_shared = self.try_call(&format!("GET /storage/{storage}")).unwrap()["shared"] == 1;
            for node in &nodes[..if is_shared { 1 } else { nodes.len() }] {
                found.extend(self.occupants_of(&format!("/nodes/{node}/storage/{storage}/content"), "volid"));
            }
        }
        found
    }

    /// The path of each object in the range of VMIDs or under the prefix, in an order in which they can be removed.
    pub fn occupants(&self) -> Vec<String> {
        let nodes = self.online_nodes();
        let mut found = self.occupants_of("/cluster/ha/rules", "rule");
        found.extend(self.occupants_of("/cluster/ha/resources", "sid"));
        found.extend(self.occupants_of("/cluster/backup", "id"));
        found.extend(self.guests());
        found.extend(self.volumes(&nodes));
        found.extend(AFTER_GUESTS.iter().flat_map(|(listing, id)| self.occupants_of(listing, id)));
        for vnet in self.occupants_of("/cluster/sdn/vnets", "vnet") {
            found.extend(self.occupants_of(&format!("{vnet}/subnets"), "subnet"));
            found.push(vnet);
        }
        found.extend(self.occupants_of("/cluster/sdn/zones", "zone"));
        found.extend(self.occupants_of("/cluster/sdn/controllers", "controller"));
        found.extend(self.fabrics());
        found.extend(self.occupants_of("/cluster/sdn/ipams", "ipam"));
        found.extend(self.occupants_of("/cluster/sdn/dns", "dns"));
        found.extend(nodes.iter().flat_map(|node| self.occupants_of(&format!("/nodes/{node}/network"), "iface")));
        if self.setting("CEPH").is_some() {
            found.extend(self.occupants_of(&format!("/nodes/{}/ceph/pool", nodes[0]), "pool_name"));
        }
        found
    }

    /// Removes what it can of these. The caller looks at what is left.
    pub fn remove(&self, occupants: &[String]) {
        let call = |line: String| _ = self.try_call(&line);
        for path in occupants {
            if is_guest(path) {
                self.remove_guest(path);
            } else if path.starts_with("/cluster/firewall/groups/") {
                while self.try_call(&format!("DELETE {path}/0")).is_ok() {}
                call(format!("DELETE {path}"));
            } else if path.starts_with("/cluster/firewall/ipset/") {
                call(format!("DELETE {path} force=1"));
            } else if let Some((network, _)) = path.split_once("/network/") {
                call(format!("DELETE {path}"));
                call(format!("PUT {network}/network"));
            } else {
                call(format!("DELETE {path}"));
            }
        }
        if occupants.iter().any(|path| path.starts_with("/cluster/sdn/")) {
            call("PUT /cluster/sdn".into());
        }
    }

    /// Someone else may have taken the VMID meanwhile, so its name or its marker has to bear the prefix.
    fn remove_guest(&self, path: &str) {
        let config = self.try_call(&format!("GET {path}/config")).unwrap_or_default();
        let prefix = &self.bounds.prefix;
        let is_named =
            ["name", "hostname"].iter().any(|key| config[key].as_str().is_some_and(|it| it.starts_with(prefix)));
        let is_marked = config["description"].as_str().is_some_and(|it| it.contains(&format!("stack={prefix} ")));
        if !is_named && !is_marked {
            return;
        }
        let status = || self.try_call(&format!("GET {path}/status/current")).unwrap_or_default();
        poll(|| (status()["ha"]["managed"] != 1).then_some(()));
        if status()["status"] == "running" {
            _ = self.try_call(&format!("POST {path}/status/stop"));
        }
        if config["protection"] == 1 {
            _ = self.try_call(&format!("PUT {path}/config protection=0"));
        }
        _ = self.try_call(&format!("DELETE {path} purge=1"));
    }
}
