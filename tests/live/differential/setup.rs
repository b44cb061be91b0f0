//! How a sandbox is made to look like the cluster under test.

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bounds::Bounds;
use crate::cluster::{Cluster, Settings};
use crate::sandbox::{Sandbox, download_of};

/// The first line of a recording.
#[derive(Deserialize, Serialize)]
pub struct Setup {
    /// That of Proxmox VE, such as 9.2.11.
    version: String,
    nodes: usize,
    pub bounds: Bounds,
    /// What gives a new sandbox the cluster's storages and files.
    calls: Vec<String>,
}

fn definition_of(storage: &str, real: &Value) -> String {
    let (kind, content) = (real["type"].as_str().unwrap(), real["content"].as_str().unwrap());
    let location = match kind {
        "dir" => format!("path=/srv/{storage} shared={}", u8::from(real["shared"] == 1)),
        "lvm" => format!("vgname={storage} shared={}", u8::from(real["shared"] == 1)),
        "lvmthin" => format!("vgname={storage} thinpool=data"),
        "zfspool" | "rbd" => format!("pool={storage}"),
        "nfs" => format!("server=192.0.2.9 export=/{storage}"),
        "cifs" => format!("server=192.0.2.9 share={storage}"),
        _ => String::new(),
    };
    let mut content: Vec<&str> = content.split(',').collect();
    content.sort_unstable();
    match storage {
        "local" => format!("PUT /storage/local content={}", content.join(",")),
        _ => format!("POST /storage storage={storage} type={kind} content={} {location}", content.join(",")),
    }
}

impl Setup {
    pub fn of(cluster: &Cluster) -> Self {
        let mut calls = vec!["DELETE /storage/local-lvm".to_owned(), "DELETE /storage/shared".to_owned()];
        for storage in cluster.storages() {
            calls.push(definition_of(storage, &cluster.try_call(&format!("GET /storage/{storage}")).unwrap()));
        }
        calls.extend(["IMAGE", "TEMPLATE"].into_iter().filter_map(|name| cluster.setting(name)).map(download_of));
        let version = cluster.try_call("GET /version").unwrap()["version"].as_str().unwrap().to_owned();
        Self { version, nodes: cluster.online_nodes().len(), bounds: cluster.bounds.clone(), calls }
    }

    pub fn sandbox(&self, mut settings: Settings) -> Sandbox {
        let Bounds { vmids, prefix } = &self.bounds;
        settings.insert("VMIDS".into(), format!("{}-{}", vmids.start(), vmids.end()));
        settings.insert("PREFIX".into(), prefix.clone());
        settings.entry("STORAGE".into()).or_insert("local".into());
        let sandbox = Sandbox::start(self.version.split('.').next().unwrap().parse().unwrap(), self.nodes, settings);
        sandbox.hook("cluster", &json!({ "ha_delay_ms": 0 }));
        self.calls.iter().for_each(|call| _ = sandbox.cluster.try_call(call).unwrap());
        sandbox
    }
}

/// The sandbox's names for the cluster's nodes, interfaces and directories, and for the URL to download.
#[derive(Clone, Default)]
pub struct Renames {
    pairs: Vec<(String, String)>,
    pattern: Option<Regex>,
}

impl Renames {
    pub fn of(cluster: &Cluster) -> Self {
        let nodes = cluster.online_nodes().into_iter().zip(1..);
        let mut pairs: Vec<_> = nodes.map(|(node, number)| (node, format!("pve{number}"))).collect();
        for (setting, name) in [("BRIDGE", "vmbr0"), ("SPARE_NIC", "eno2"), ("URL", "https://example.net/a.iso")] {
            pairs.extend(cluster.setting(setting).map(|real| (real.to_owned(), name.to_owned())));
        }
        pairs.extend(cluster.setting("ROUTING").map(|real| (real.to_owned(), "192.0.2.19".to_owned())));
        pairs.extend(cluster.setting("SDN_SERVER").map(|real| (real.to_owned(), "https://sdn.example".to_owned())));
        for storage in cluster.storages().into_iter().filter(|storage| *storage != "local") {
            let definition = cluster.try_call(&format!("GET /storage/{storage}")).unwrap();
            pairs.extend(definition["path"].as_str().map(|path| (path.to_owned(), format!("/srv/{storage}"))));
        }
        let names: Vec<String> = pairs.iter().map(|(real, _)| regex::escape(real)).collect();
        let pattern = Regex::new(&format!(r"\b{{start-half}}({})\b{{end-half}}", names.join("|"))).unwrap();
        Self { pairs, pattern: Some(pattern) }
    }

    pub fn apply(&self, text: &str) -> String {
        let rename = |found: &Captures| self.pairs.iter().find(|(real, _)| *real == found[0]).unwrap().1.clone();
        self.pattern.as_ref().map_or(text.to_owned(), |pattern| pattern.replace_all(text, rename).into_owned())
    }

    pub fn apply_to_json(&self, value: &Value) -> Value {
        serde_json::from_str(&self.apply(&value.to_string())).unwrap()
    }

    pub fn settings(&self, cluster: &Cluster) -> Settings {
        cluster.settings.iter().map(|(name, value)| (name.clone(), self.apply(value))).collect()
    }
}
