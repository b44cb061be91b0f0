//! A sandbox for one sequence, and snapshots of it. It does less than `support::Lab`, so that a sequence is cheap.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use serde::Deserialize;

use super::objects::Objects;
use crate::support::{Request, Value, json};

pub type Options = BTreeMap<String, String>;

pub fn pxctl() -> Command {
    let binary = std::env::var_os("PXCTL_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_pxctl").into());
    let mut command = Command::new(binary);
    command.env_clear().stdin(Stdio::null());
    command
}

/// A child process that does not outlive its sequence.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Guest {
    pub vmid: u32,
    #[serde(rename = "type")]
    pub api: String,
    pub node: String,
    pub status: String,
    pub pid: Option<u32>,
    pub config: Options,
    pub pending: Options,
    pub pending_delete: Vec<String>,
    pub snapshots: Vec<String>,
}

/// One key of a property string. The key "" is the part that has none.
pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    properties(text).remove(key)
}

pub fn properties(text: &str) -> BTreeMap<&str, &str> {
    text.split(',').map(|part| part.split_once('=').unwrap_or(("", part))).collect()
}

impl Guest {
    pub fn is_container(&self) -> bool {
        self.api == "lxc"
    }

    pub fn is_running(&self) -> bool {
        self.status == "running"
    }

    pub fn path(&self) -> String {
        format!("/nodes/{}/{}/{}", self.node, self.api, self.vmid)
    }

    /// Its options as they will be once nothing is pending.
    pub fn options(&self) -> Options {
        let mut options = self.config.clone();
        options.retain(|name, _| !self.pending_delete.contains(name));
        options.extend(self.pending.clone());
        options
    }

    pub fn awaiting_restart(&self) -> BTreeSet<&String> {
        self.pending.keys().chain(&self.pending_delete).collect()
    }

    /// The pending mount points that have no volume yet.
    pub fn unallocated(&self) -> impl Iterator<Item = &String> {
        let size = |text: &str| property(text, "")?.split_once(':')?.1.parse::<u32>().ok();
        self.pending
            .iter()
            .filter(move |(option, text)| option.starts_with("mp") && size(text).is_some())
            .map(|it| it.0)
    }

    pub fn description(&self) -> &str {
        self.config.get("description").map_or("", String::as_str)
    }

    /// The lines of its description that people wrote.
    pub fn notes(&self) -> Vec<&str> {
        self.description().lines().filter(|line| !line.is_empty() && !line.starts_with("<!-- pxctl ")).collect()
    }

    /// A field of the marker in its description, whichever VMID that was issued for.
    pub fn marker(&self, field: &str) -> Option<&str> {
        let marker = self.description().lines().find(|line| line.starts_with("<!-- pxctl "))?;
        marker.split(' ').find_map(|word| word.strip_prefix(field)?.strip_prefix('='))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Volume {
    pub volid: String,
    pub node: Option<String>,
    pub vmid: u32,
    pub size: u64,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct Snapshot {
    pub guests: BTreeMap<u32, Guest>,
    pub volumes: Vec<Volume>,
    #[serde(skip)]
    pub objects: Objects,
}

impl Snapshot {
    /// The volumes of a guest that hold data.
    pub fn disks(&self, vmid: u32) -> Vec<&Volume> {
        self.volumes.iter().filter(|volume| volume.vmid == vmid && !volume.volid.contains("cloudinit")).collect()
    }

    /// Those of them that are in a slot.
    pub fn attached(&self, guest: &Guest) -> Vec<String> {
        let slots = || guest.config.iter().filter(|(option, _)| !option.starts_with("unused"));
        let volids = self.disks(guest.vmid).into_iter().map(|volume| volume.volid.clone());
        volids.filter(|volid| slots().any(|(_, text)| property(text, "") == Some(volid))).collect()
    }
}

#[derive(Debug, Deserialize)]
pub struct Event {
    pub event: String,
    pub vmid: u32,
}

#[derive(Deserialize)]
pub struct Access {
    pub endpoint: String,
    pub token: String,
    pub fingerprint: String,
}

pub struct Sandbox<'a> {
    pub access: Access,
    client: &'a Client,
    log: File,
    events_seen: usize,
    _server: Process,
}

impl<'a> Sandbox<'a> {
    pub fn start(client: &'a Client, major: u8, log: &Path) -> Self {
        let mut command = pxctl();
        command.args(["sandbox", "serve", "--nodes", "2", "--pve", &major.to_string(), "--log"]).arg(log);
        let mut server = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let access = serde_json::from_str(&line).unwrap_or_else(|_| panic!("the sandbox printed {line:?}"));
        Self { access, client, log: File::open(log).unwrap(), events_seen: 0, _server: server }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.access.endpoint));
        request.header("Authorization", format!("PVEAPIToken={}", self.access.token))
    }

    /// Calls the real API, and says whether it agreed. Any task is over by then, since tasks take no time here.
    pub fn call(&self, method: &str, path: &str, params: &[(&str, &str)]) -> bool {
        let reply = self.request(method, &format!("/api2/json{path}")).query(params).send().unwrap();
        let agreed = reply.status() == 200;
        reply.bytes().unwrap();
        agreed
    }

    pub fn hook(&self, path: &str, body: Value) -> Value {
        self.request("POST", &format!("/sandbox/{path}")).json(&body).send().unwrap().json().unwrap_or_default()
    }

    /// Whether a fault rule has struck, or does within that time.
    pub fn strikes_within(&self, rule: &Value, millis: u64) -> bool {
        !self.hook(&format!("faults/{}/wait", rule["id"]), json!({ "timeout_ms": millis }))["reached"].is_null()
    }

    pub fn clear_faults(&self) {
        self.request("DELETE", "/sandbox/faults").send().unwrap().bytes().unwrap();
    }

    pub fn snapshot(&self) -> Snapshot {
        let dump: Value = self.request("GET", "/sandbox/dump").send().unwrap().json().unwrap();
        Snapshot { objects: Objects::of(&dump), ..Snapshot::deserialize(&dump).unwrap() }
    }

    pub fn new_events(&mut self) -> Vec<Event> {
        let mut events: Vec<Event> = self.request("GET", "/sandbox/events").send().unwrap().json().unwrap();
        let first = std::mem::replace(&mut self.events_seen, events.len());
        events.split_off(first)
    }

    /// The lines of the request log since the last call.
    pub fn new_log(&mut self) -> String {
        let mut text = String::new();
        self.log.read_to_string(&mut text).unwrap();
        text
    }
}

pub fn writes_in(log: &str) -> Vec<Request> {
    let lines = log.lines().filter(|line| !line.contains(r#""method":"GET""#));
    lines.map(|line| serde_json::from_str(line).unwrap()).filter(Request::is_write).collect()
}

/// The guest that a write is about.
pub fn subject(write: &Request) -> Option<u32> {
    write.path.split('/').nth(4).or(write.param("vmid"))?.parse().ok()
}
