//! The options of the datacenter or of a firewall, which are always there, and so are put back rather than removed.

use serde_json::{Map, Value};

use crate::cluster::Cluster;
use crate::trial::Skip;

pub struct SavedOptions {
    path: String,
    options: Map<String, Value>,
}

fn read(cluster: &Cluster, path: &str) -> Result<Map<String, Value>, String> {
    let mut options = cluster.send("GET", path, &[])?.as_object().unwrap().clone();
    options.retain(|name, _| !["digest", "allowed-tags"].contains(&name.as_str()));
    Ok(options)
}

fn rules_beside(path: &str) -> Option<String> {
    path.strip_suffix("/firewall/options").map(|owner| format!("{owner}/firewall/rules"))
}

impl SavedOptions {
    /// It skips where it could not put back what is there.
    pub fn save(cluster: &Cluster, path: &str) -> Result<Self, Skip> {
        let options = read(cluster, path).unwrap();
        if let Some((name, _)) = options.iter().find(|(_, value)| value.is_object() || value.is_array()) {
            return Err(Skip(format!("{path} has `{name}` set")));
        }
        if let Some(rules) = rules_beside(path) {
            if !cluster.rows(&format!("GET {rules}")).is_empty() {
                return Err(Skip(format!("{rules} is not empty")));
            }
            if read(cluster, "/cluster/firewall/options").unwrap().get("enable").is_some_and(|enable| enable != 0) {
                return Err(Skip("the cluster's firewall is on".into()));
            }
        }
        Ok(Self { path: path.to_owned(), options })
    }

    pub fn restore(&self, cluster: &Cluster) -> Result<(), String> {
        if read(cluster, &self.path).is_err() {
            // Proxmox stores some lists of tags that it then cannot read.
            for name in ["user-tag-access", "registered-tags"] {
                cluster.send("PUT", &self.path, &[("delete", name)])?;
            }
        }
        let now = read(cluster, &self.path)?;
        for name in now.keys().filter(|name| !self.options.contains_key(*name)) {
            cluster.send("PUT", &self.path, &[("delete", name)])?;
        }
        for (name, value) in self.options.iter().filter(|(name, value)| now.get(*name) != Some(value)) {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            let param = if text.is_empty() { ("delete", name.as_str()) } else { (name.as_str(), text.as_str()) };
            cluster.send("PUT", &self.path, &[param])?;
        }
        if let Some(rules) = rules_beside(&self.path) {
            for _ in cluster.rows(&format!("GET {rules}")) {
                cluster.try_call(&format!("DELETE {rules}/0"))?;
            }
        }
        Ok(())
    }
}
