//! Guests as a dynamic inventory of Ansible.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Map, Value as Json, json};

use crate::resource::Host;

/// Names that mean something else to Ansible.
const RESERVED: [&str; 3] = ["all", "ungrouped", "localhost"];

/// Hosts by the names that Ansible knows them by.
pub struct Inventory<'a>(BTreeMap<String, &'a Host>);

/// Ansible takes only letters, digits and `_` in the name of a group.
fn group(family: &str, name: &str) -> String {
    format!("{family}_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// The guest's name, if Proxmox's API would have accepted it. Ansible reads a `:`, `[` or `{` in one as syntax.
fn plain_name(host: &Host) -> Option<&str> {
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
    host.name.as_deref().filter(|name| !name.is_empty()).filter(is_plain)
}

fn variables(host: &Host) -> Json {
    let mut variables = json!({
        "pxctl_vmid": host.vmid,
        "pxctl_kind": host.kind,
        "pxctl_node": host.node,
        "pxctl_running": host.is_running,
    });
    if let Some(address) = host.address {
        variables["ansible_host"] = address.to_string().into();
    }
    variables
}

impl<'a> Inventory<'a> {
    /// A name that would not stand for one guest alone gets `_VMID` added, which no name of a guest has.
    pub fn new(hosts: &'a [Host]) -> Self {
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for name in hosts.iter().filter_map(plain_name).chain(RESERVED) {
            *uses.entry(name).or_default() += 1;
        }
        let name = |host: &Host| match plain_name(host) {
            Some(name) if uses.get(name) == Some(&1) => name.to_owned(),
            name => format!("{}_{}", name.unwrap_or(host.kind), host.vmid),
        };
        Self(hosts.iter().map(|host| (name(host), host)).collect())
    }

    /// The answer to `--list`.
    pub fn list(&self) -> Json {
        let mut groups: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
        let mut hostvars = Map::new();
        for (name, host) in &self.0 {
            let tags = host.tags.iter().map(|tag| group("tag", tag));
            let pool = host.pool.iter().map(|pool| group("pool", pool));
            for group in tags.chain(pool).chain([group("node", &host.node)]) {
                groups.entry(group).or_default().insert(name);
            }
            hostvars.insert(name.clone(), variables(host));
        }
        let mut list =
            json!({ "_meta": { "hostvars": hostvars }, "all": { "children": Vec::from_iter(groups.keys()) } });
        for (group, hosts) in groups {
            list[group] = json!({ "hosts": hosts });
        }
        list
    }

    /// The answer to `--host`, which for an unknown name is empty.
    pub fn host(&self, name: &str) -> Json {
        self.0.get(name).map_or_else(|| json!({}), |host| variables(host))
    }
}
