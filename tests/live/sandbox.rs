//! A `pxctl sandbox serve` process, as a cluster under test.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::cluster::{Cluster, Settings};
use crate::trial::binary;

/// A process that does not outlive its test.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Sandbox {
    pub cluster: Cluster,
    _server: Server,
}

impl Sandbox {
    /// The sandbox's own address and token replace those of the settings.
    pub fn start(major: u8, nodes: usize, mut settings: Settings) -> Self {
        let mut command = Command::new(binary());
        command.args(["sandbox", "serve", "--pve", &major.to_string(), "--nodes", &nodes.to_string()]);
        let mut server = Server(command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap());
        let greeting = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let access = serde_json::from_str::<Settings>(&greeting).unwrap();
        settings.extend(access.into_iter().map(|(name, value)| (name.to_uppercase(), value)));
        settings.entry("ROOT_PASSWORD".into()).and_modify(|password| *password = "sandbox".into());
        Self { cluster: Cluster::new(settings), _server: server }
    }

    /// Calls `POST /sandbox/PATH`; docs/contributing/sandbox-hooks.md lists the hooks.
    pub fn hook(&self, path: &str, body: &Value) {
        let request = self.cluster.with_token(self.cluster.request("POST", &format!("/sandbox/{path}")));
        assert_eq!(request.json(body).send().unwrap().status(), 200, "/sandbox/{path} {body}");
    }
}

/// The call that gives a sandbox this file. It only pretends to download it.
pub fn download_of(volid: &str) -> String {
    let (storage, path) = volid.split_once(':').unwrap();
    let (content, name) = path.split_once('/').unwrap();
    format!(
        "POST /nodes/pve1/storage/{storage}/download-url content={content} filename={name} url=https://example.net/{name}"
    )
}
