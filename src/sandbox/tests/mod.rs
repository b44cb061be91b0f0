//! Tests that drive the sandbox over HTTPS, as a client does.

mod agent;
mod archives;
mod definitions;
mod faults;
mod guests;
mod ha;
mod networks;
mod power;
mod sections;
mod serving;
mod storages;

use std::time::Duration;

use serde_json::{Value, json};

use super::{Options, Server, start};

struct Sandbox {
    server: Server,
    client: reqwest::Client,
}

impl Sandbox {
    async fn with(options: Options) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { server: start(options).await.unwrap(), client }
    }

    async fn new() -> Self {
        Self::with(Options::default()).await
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.server.endpoint));
        request.header("Authorization", format!("PVEAPIToken={}", self.server.token))
    }

    /// Sends `METHOD PATH key=value …`, and returns the data or else the status and message.
    async fn send(&self, line: &str) -> Result<Value, String> {
        let words: Vec<_> = line.split(' ').collect();
        let params: Vec<_> = words[2..].iter().filter_map(|pair| pair.split_once('=')).collect();
        let request = self.request(words[0], &format!("/api2/json{}", words[1])).query(&params);
        let reply = request.send().await.map_err(|_| "no reply")?;
        let status = reply.status().as_u16();
        let body = reply.json::<Value>().await.unwrap_or_default();
        let message = body["message"].as_str().unwrap_or_default().trim();
        if status == 200 { Ok(body["data"].clone()) } else { Err(format!("{status} {message}")) }
    }

    async fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}")).await.unwrap()
    }

    /// How a write ends, following its task if it has one.
    async fn outcome(&self, line: &str) -> String {
        match self.send(line).await {
            Ok(Value::String(upid)) => self.exit_status(&upid).await,
            Ok(_) => "OK".into(),
            Err(error) => error,
        }
    }

    async fn exit_status(&self, upid: &str) -> String {
        let path = format!("/nodes/{}/tasks/{upid}/status", upid.split(':').nth(1).unwrap());
        loop {
            if let Some(status) = self.get(&path).await["exitstatus"].as_str() {
                return status.to_owned();
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn ok(&self, line: &str) {
        assert_eq!(self.outcome(line).await, "OK", "{line}");
    }

    async fn fails(&self, line: &str, expected: &str) {
        let outcome = self.outcome(line).await;
        assert!(outcome.contains(expected), "{line}: {outcome}");
    }

    /// Asserts that a task fails, and that its log says why.
    async fn logs(&self, line: &str, expected: &str) {
        let upid = self.send(line).await.unwrap().as_str().unwrap().to_owned();
        assert_ne!(self.exit_status(&upid).await, "OK", "{line}");
        let log = self.get(&format!("/nodes/{}/tasks/{upid}/log", upid.split(':').nth(1).unwrap())).await.to_string();
        assert!(log.contains(expected), "{line}: {log}");
    }

    /// A sandbox whose HA manager has acted by the time of the next request.
    async fn with_prompt_ha(major: u8) -> Self {
        let sandbox = Self::with(Options { major, ..Options::default() }).await;
        sandbox.hook("cluster", json!({ "ha_delay_ms": 0 })).await;
        sandbox
    }

    async fn hook(&self, path: &str, body: Value) -> Value {
        let reply = self.request("POST", &format!("/sandbox/{path}")).json(&body).send().await.unwrap();
        assert_eq!(reply.status(), 200, "{path} {body}");
        reply.json().await.unwrap()
    }

    async fn inspect(&self, what: &str) -> Value {
        self.request("GET", &format!("/sandbox/{what}")).send().await.unwrap().json().await.unwrap()
    }

    async fn guest(&self, vmid: u32) -> Value {
        self.inspect("dump").await["guests"][vmid.to_string()].clone()
    }

    /// Each volume as `NODE VOLID`.
    async fn volumes(&self) -> Vec<String> {
        let dump = self.inspect("dump").await;
        let name = |row: &Value| format!("{} {}", row["node"].as_str().unwrap_or("*"), row["volid"].as_str().unwrap());
        dump["volumes"].as_array().unwrap().iter().map(name).collect()
    }

    /// Sends a request whose task stays running, and returns its UPID and the path that releases it.
    async fn hold(&self, line: &str) -> (String, String) {
        let id = self.hook("faults", json!({ "path": "", "effect": "hold", "at": "task" })).await["id"].clone();
        let upid = self.send(line).await.unwrap().as_str().unwrap().to_owned();
        self.hook(&format!("faults/{id}/wait"), json!({})).await;
        (upid, format!("faults/{id}/release"))
    }

    async fn create_container(&self, vmid: u32) {
        let file = "content=vztmpl filename=debian.tar.zst url=https://example.invalid/d";
        self.ok(&format!("POST /nodes/pve1/storage/local/download-url {file}")).await;
        let options = "ostemplate=local:vztmpl/debian.tar.zst rootfs=local-lvm:1 net0=name=eth0,bridge=vmbr0,ip=dhcp";
        self.ok(&format!("POST /nodes/pve1/lxc vmid={vmid} {options}")).await;
    }
}
