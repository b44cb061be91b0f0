//! Container images in OCI registries. Only a registry on this machine is ever contacted, and over plain HTTP.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::download::{Download, Reach};
use super::error::{Result, failure};
use super::text::{Map, is_slot, property};

/// A repository's name, after an optional registry.
pub const REPOSITORY: &str = r"([a-zA-Z\d][a-zA-Z\d.-]*(:\d+)?/)?[a-z\d]+(([._/]|__|-+)[a-z\d]+)*";

/// What an image says about the containers that are made from it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    env: Option<Vec<String>>,
}

impl ImageConfig {
    pub fn simulated() -> Self {
        let path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        Self { entrypoint: Some(vec!["/docker-entrypoint.sh".into()]), cmd: None, env: Some(vec![path.into()]) }
    }

    /// Writes it into a new container's config, over whatever the request had.
    pub fn impose(&self, config: &mut Map) {
        let command: Vec<&String> = self.entrypoint.iter().chain(&self.cmd).flatten().collect();
        if command.first().is_some_and(|program| *program != "/sbin/init") {
            let words: Vec<String> = command.into_iter().map(|word| shell_word(word)).collect();
            config.insert("entrypoint".into(), words.join(" "));
            config.insert("cmode".into(), "console".into());
            for (key, nic) in config.iter_mut() {
                if is_slot(key, "net") && property(nic, "host-managed").is_none() {
                    nic.push_str(",host-managed=1");
                }
            }
        }
        if let Some(variables) = &self.env {
            config.insert("env".into(), variables.join("\0"));
        }
    }
}

fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_!%+,-./:@^".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The images that share a name.
pub struct Repository {
    name: String,
    /// Where the registry's API has it.
    url: String,
    reach: Reach,
}

impl Repository {
    pub fn new(name: &str, reach: Reach) -> Self {
        let has_registry = |(host, _): &(&str, &str)| host.contains(['.', ':']) || *host == "localhost";
        let (registry, path) = name.split_once('/').filter(has_registry).unwrap_or(("docker.io", name));
        Self { name: name.to_owned(), url: format!("http://{registry}/v2/{path}"), reach }
    }

    /// Returns `None` if the registry is on another machine. `command` is the one that Proxmox would run.
    async fn get(&self, path: &str, command: &str) -> Result<Option<Value>> {
        let failed = || failure!("command 'skopeo {command}' failed: exit code 1");
        let download = Download { url: format!("{}/{path}", self.url), reach: self.reach, ..Download::default() };
        let Some(response) = download.follow(Method::GET).await.map_err(|_| failed())? else { return Ok(None) };
        let body = response.error_for_status().map_err(|_| failed())?.bytes().await.map_err(|_| failed())?;
        serde_json::from_slice(&body).map(Some).map_err(|_| failed())
    }

    pub async fn tags(&self) -> Result<Value> {
        let list = self.get("tags/list", &format!("list-tags docker://{}", self.name)).await?;
        Ok(list.map_or(json!(["latest"]), |list| list["tags"].clone()))
    }

    pub async fn image(&self, tag: &str) -> Result<ImageConfig> {
        let command = format!("copy docker://{}:{tag}", self.name);
        let Some(manifest) = self.get(&format!("manifests/{tag}"), &command).await? else {
            return Ok(ImageConfig::simulated());
        };
        let digest = manifest["config"]["digest"].as_str().unwrap_or_default();
        let blob = self.get(&format!("blobs/{digest}"), &command).await?.unwrap_or_default();
        Ok(ImageConfig::deserialize(&blob["config"]).unwrap_or_default())
    }
}
