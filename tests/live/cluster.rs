//! The cluster under test, as its administrator reaches it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use crate::bounds::Bounds;
use crate::tls::pinned_client;

/// The value of `PXCTL_LIVE_NAME`, by NAME.
pub type Settings = HashMap<String, String>;

/// Repeats a probe until it has an answer. The limit only turns a hang into a failure.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(600) {
        if let Some(answer) = probe() {
            return Some(answer);
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_secs(1)));
    }
    None
}

/// Whether the node that took a request has yet to learn the new certificate of the one that it was for.
fn awaits_certificate(reply: &reqwest::blocking::Response) -> bool {
    let reason = reply.extensions().get::<hyper::ext::ReasonPhrase>();
    reason.is_some_and(|reason| reason.as_bytes().ends_with(b"certificate verify failed"))
}

pub fn upid(data: &Value) -> Option<&str> {
    data.as_str().filter(|text| text.starts_with("UPID:"))
}

#[derive(Clone)]
pub struct Cluster {
    pub settings: Settings,
    pub bounds: Bounds,
    client: Client,
}

impl Cluster {
    pub fn new(mut settings: Settings) -> Self {
        settings.entry("BRIDGE".into()).or_insert("vmbr0".into());
        let need = |name: &str| settings.get(name).unwrap_or_else(|| panic!("PXCTL_LIVE_{name} is not set")).as_str();
        ["ENDPOINT", "TOKEN", "STORAGE"].into_iter().for_each(|name| _ = need(name));
        let (bounds, client) = (Bounds::parse(need("VMIDS"), need("PREFIX")), pinned_client(need("FINGERPRINT")));
        Self { settings, bounds, client }
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    /// A request without credentials, for a path from the server's root.
    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.settings["ENDPOINT"].trim_end_matches('/'));
        self.client.request(method.parse().unwrap(), url)
    }

    pub fn with_token(&self, request: RequestBuilder) -> RequestBuilder {
        request.header("Authorization", format!("PVEAPIToken={}", self.settings["TOKEN"]))
    }

    /// A call of the API without credentials.
    pub fn api_request(&self, method: &str, path: &str, params: &[(&str, &str)]) -> RequestBuilder {
        let request = self.request(method, &format!("/api2/json{path}"));
        if matches!(method, "POST" | "PUT") { request.form(params) } else { request.query(params) }
    }

    /// Sends a call, and waits for its task.
    pub fn send(&self, method: &str, path: &str, params: &[(&str, &str)]) -> Result<Value, String> {
        let failed = |why: String| format!("{method} {path} {params:?}: {why}");
        let send = || self.with_token(self.api_request(method, path, params)).send();
        let reply = poll(|| Some(send()).filter(|reply| !reply.as_ref().is_ok_and(awaits_certificate)));
        let reply = reply.ok_or_else(|| failed("the node's certificate stays unknown".into()))?;
        let reply = reply.map_err(|error| failed(format!("{error:?}")))?;
        if reply.status() != 200 {
            return Err(failed(format!("{} {}", reply.status(), reply.text().unwrap_or_default())));
        }
        let data = reply.json::<Value>().map_err(|error| failed(error.to_string()))?["data"].take();
        match upid(&data).map(|upid| self.await_task(upid)) {
            Some(status) if status != "OK" && !status.starts_with("WARNINGS") => Err(failed(status)),
            _ => Ok(data),
        }
    }

    /// The same for `METHOD PATH key=value …`.
    pub fn try_call(&self, line: &str) -> Result<Value, String> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let params: Vec<_> = words[2..].iter().map(|pair| pair.split_once('=').unwrap()).collect();
        self.send(words[0], words[1], &params)
    }

    /// The task's exit status, or else why there is none.
    pub fn await_task(&self, upid: &str) -> String {
        let path = format!("/nodes/{}/tasks/{upid}/status", upid.split(':').nth(1).unwrap());
        let status = poll(|| match self.send("GET", &path, &[]) {
            Ok(task) => task["exitstatus"].as_str().map(str::to_owned),
            Err(error) => Some(error),
        });
        status.unwrap_or("the task never ended".into())
    }

    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        self.try_call(line).unwrap().as_array().unwrap().clone()
    }

    pub fn online_nodes(&self) -> Vec<String> {
        let online = self.rows("GET /nodes").into_iter().filter(|node| node["status"] == "online");
        let mut nodes: Vec<String> = online.map(|node| node["node"].as_str().unwrap().to_owned()).collect();
        nodes.sort();
        nodes
    }

    /// The major version of Proxmox VE.
    pub fn major(&self) -> u8 {
        let version = self.try_call("GET /version").unwrap();
        version["version"].as_str().unwrap().split('.').next().unwrap().parse().unwrap()
    }

    /// The storages that the settings name.
    pub fn storages(&self) -> Vec<&str> {
        let named = ["STORAGE", "SECOND_STORAGE", "FILES", "IMAGE", "TEMPLATE"].map(|name| self.setting(name));
        let mut storages: Vec<_> = named.into_iter().flatten().filter_map(|value| value.split(':').next()).collect();
        storages.sort_unstable();
        storages.dedup();
        storages
    }
}
