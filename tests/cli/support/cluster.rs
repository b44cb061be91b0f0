//! A `pxctl sandbox serve` process, as its administrator sees it.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use reqwest::blocking::{Client, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::process::{Guard, binary, poll};

/// A line of the sandbox's request log.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub params: serde_json::Map<String, Value>,
    pub status: u16,
    /// The length of the reply's body.
    #[serde(skip_serializing)]
    pub bytes: usize,
    /// The node at whose own port it arrived.
    #[serde(skip_serializing)]
    pub via: Option<String>,
}

impl Request {
    /// Logging in and pinging an agent are POSTs, but change nothing.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path != "/access/ticket" && !self.path.contains("/agent/")
    }

    pub fn param(&self, name: &str) -> Option<&str> {
        self.params.get(name)?.as_str()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Event {
    pub event: String,
    pub vmid: u32,
    pub node: String,
}

#[derive(Deserialize)]
pub struct Access {
    pub endpoint: String,
    pub token: String,
    pub fingerprint: String,
}

pub struct Cluster {
    pub access: Access,
    major: u8,
    client: Client,
    log: NamedTempFile,
    /// The lines of the log that the test caused, and not pxctl.
    own_lines: RefCell<HashSet<usize>>,
    traffic_is_valid: Cell<bool>,
    _server: Guard,
}

impl Cluster {
    pub fn start(major: u8) -> Self {
        Self::start_from(major, None)
    }

    /// The cluster that a sandbox has left in this folder, or else a new one in memory.
    pub fn start_from(major: u8, folder: Option<&Path>) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(binary());
        command.args(["sandbox", "serve", "--pve", &major.to_string(), "--log"]).arg(log.path());
        if let Some(folder) = folder {
            command.arg("--folder").arg(folder);
        }
        let mut server = Guard(command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self {
            access: serde_json::from_str(&line).unwrap_or_else(|_| panic!("the sandbox printed {line:?}")),
            major,
            client: Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap(),
            log,
            own_lines: RefCell::default(),
            traffic_is_valid: Cell::new(true),
            _server: server,
        }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.access.endpoint));
        request.header("Authorization", format!("PVEAPIToken={}", self.access.token))
    }

    /// The same with root's password.
    fn request_as_root(&self, method: &str, path: &str) -> RequestBuilder {
        let login = self.call("POST", "/access/ticket", &[("username", "root@pam"), ("password", "sandbox")]);
        let request = self.client.request(method.parse().unwrap(), format!("{}{path}", self.access.endpoint));
        let request = request.header("Cookie", format!("PVEAuthCookie={}", login["ticket"].as_str().unwrap()));
        request.header("CSRFPreventionToken", login["CSRFPreventionToken"].as_str().unwrap())
    }

    fn call(&self, method: &str, path: &str, params: &[(&str, &str)]) -> Value {
        let request = if path.starts_with("/cluster/acme/account") { Self::request_as_root } else { Self::request };
        let request = request(self, method, &format!("/api2/json{path}"));
        let start = self.log_length();
        let reply = request.query(params).send().unwrap();
        let (status, body) = (reply.status(), reply.text().unwrap());
        assert_eq!(status, 200, "{method} {path} {params:?}: {body}");
        let own = self.log_from(start).into_iter().rfind(|(_, line)| line.method == method && line.path == path);
        self.own_lines.borrow_mut().extend(own.map(|(number, _)| number));
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    /// Sends `METHOD PATH key=value …` through the real API, and waits for its task.
    pub fn admin(&self, line: &str) -> Value {
        self.admin_with(line, &[])
    }

    /// The same, with further parameters that may hold spaces.
    pub fn admin_with(&self, line: &str, more: &[(&str, &str)]) -> Value {
        let words: Vec<_> = line.split_whitespace().collect();
        let params: Vec<_> = words[2..].iter().map(|pair| pair.split_once('=').unwrap()).collect();
        let data = self.call(words[0], words[1], &[&params, more].concat());
        if let Some(upid) = data.as_str().filter(|text| text.starts_with("UPID:")) {
            let path = format!("/nodes/{}/tasks/{upid}/status", upid.split(':').nth(1).unwrap());
            let outcome = poll(|| self.call("GET", &path, &[]).get("exitstatus").cloned());
            assert_eq!(outcome, Some(json!("OK")), "{line}");
        }
        data
    }

    /// Creates a VM on pve1 by hand.
    pub fn create_vm(&self, vmid: u32, options: &str) {
        self.admin(&format!("POST /nodes/pve1/qemu vmid={vmid} {options}"));
    }

    /// Creates a container on pve1 by hand, after `add_ostemplate`.
    pub fn create_container(&self, vmid: u32, options: &str) {
        let base = format!("ostemplate={} rootfs=local-lvm:4 unprivileged=1", super::OSTEMPLATE);
        self.admin(&format!("POST /nodes/pve1/lxc vmid={vmid} {base} {options}"));
    }

    /// Makes the template 9000, `golden`, on pve1. It has an 8G disk on that storage.
    pub fn add_template(&self, storage: &str, options: &str) {
        let base = format!("name=golden scsi0={storage}:8,discard=on net0=e1000,bridge=vmbr0,firewall=1");
        self.create_vm(9000, &format!("{base} {options}"));
        self.admin("POST /nodes/pve1/qemu/9000/template");
    }

    pub fn add_ostemplate(&self) {
        self.add_file("vztmpl", "debian.tar.zst");
    }

    /// Puts a file on `shared`. The sandbox only pretends to download it.
    pub fn add_file(&self, content: &str, name: &str) {
        let file = format!("content={content} filename={name} url=https://files.example/{name}");
        self.admin(&format!("POST /nodes/pve1/storage/shared/download-url {file}"));
    }

    fn guest_path(&self, vmid: u32) -> String {
        format!("/nodes/{}/{}/{vmid}", self.node(vmid), self.guest(vmid)["type"].as_str().unwrap())
    }

    /// Changes a guest's options by hand.
    pub fn configure(&self, vmid: u32, options: &str) {
        self.admin(&format!("PUT {}/config {options}", self.guest_path(vmid)));
    }

    pub fn describe(&self, vmid: u32, description: &str) {
        self.admin_with(&format!("PUT {}/config", self.guest_path(vmid)), &[("description", description)]);
    }

    /// `start`, `stop` or `reboot`, by hand.
    pub fn power(&self, vmid: u32, action: &str) {
        self.admin(&format!("POST {}/status/{action}", self.guest_path(vmid)));
    }

    /// Deletes a guest by hand.
    pub fn delete(&self, vmid: u32) {
        if self.status(vmid) == "running" {
            self.power(vmid, "stop");
        }
        self.admin(&format!("DELETE {}", self.guest_path(vmid)));
    }

    /// Makes a token with only these `(path, role)` grants, and returns it as `PXCTL_TOKEN` takes it.
    pub fn token_with(&self, grants: &[(&str, &str)]) -> String {
        let token = self.admin("POST /access/users/root@pam/token/limited privsep=1");
        for (path, role) in grants {
            self.admin(&format!("PUT /access/acl path={path} roles={role} tokens=root@pam!limited"));
        }
        format!("root@pam!limited={}", token["value"].as_str().unwrap())
    }

    /// Calls `POST /sandbox/PATH`; docs/contributing/sandbox-hooks.md lists the hooks.
    pub fn hook(&self, path: &str, body: Value) -> Value {
        let reply = self.request("POST", &format!("/sandbox/{path}")).json(&body).send().unwrap();
        assert_eq!(reply.status(), 200, "/sandbox/{path} {body}");
        reply.json().unwrap()
    }

    fn inspect(&self, path: &str) -> Value {
        self.request("GET", &format!("/sandbox/{path}")).send().unwrap().json().unwrap()
    }

    /// Strikes the next request that matches `METHOD REGEX`. The method `*` matches any.
    pub fn fault(&self, target: &str, mut rule: Value) -> Fault<'_> {
        let (method, path) = target.split_once(' ').unwrap();
        rule["path"] = path.into();
        if method != "*" {
            rule["method"] = method.into();
        }
        Fault { cluster: self, path: format!("faults/{}", self.hook("faults", rule)["id"]) }
    }

    /// Holds the next such request `before` or `after` it is handled, or in its `task`.
    pub fn hold(&self, target: &str, at: &str) -> Fault<'_> {
        self.fault(target, json!({ "effect": "hold", "at": at }))
    }

    pub fn set_online(&self, node: &str, online: bool) {
        self.hook("cluster", json!({ "online": { node: online } }));
    }

    pub fn dump(&self) -> Value {
        self.inspect("dump")
    }

    /// Null if there is no such guest.
    pub fn guest(&self, vmid: u32) -> Value {
        self.dump()["guests"][vmid.to_string()].take()
    }

    pub fn vmids(&self) -> Vec<u32> {
        let mut vmids: Vec<u32> =
            self.dump()["guests"].as_object().unwrap().keys().map(|vmid| vmid.parse().unwrap()).collect();
        vmids.sort_unstable();
        vmids
    }

    #[track_caller]
    fn guest_text(&self, vmid: u32, pointer: &str) -> String {
        let guest = self.guest(vmid);
        assert!(!guest.is_null(), "there is no guest {vmid}");
        guest.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
    }

    /// An option in effect, or "" if it is not set.
    #[track_caller]
    pub fn config(&self, vmid: u32, option: &str) -> String {
        self.guest_text(vmid, &format!("/config/{option}"))
    }

    /// One key of a property string, or "" if it is not set. The key "" is the part that has none.
    #[track_caller]
    pub fn property(&self, vmid: u32, option: &str, key: &str) -> String {
        let text = self.config(vmid, option);
        let mut pairs = text.split(',').map(|part| part.split_once('=').unwrap_or(("", part)));
        pairs.find(|(name, _)| *name == key).map(|(_, value)| value.to_owned()).unwrap_or_default()
    }

    /// The volume in a disk slot.
    #[track_caller]
    pub fn volume(&self, vmid: u32, slot: &str) -> String {
        self.property(vmid, slot, "")
    }

    #[track_caller]
    pub fn pending(&self, vmid: u32, option: &str) -> String {
        self.guest_text(vmid, &format!("/pending/{option}"))
    }

    #[track_caller]
    pub fn status(&self, vmid: u32) -> String {
        self.guest_text(vmid, "/status")
    }

    #[track_caller]
    pub fn node(&self, vmid: u32) -> String {
        self.guest_text(vmid, "/node")
    }

    /// A field of the guest's marker, or `None` if it bears none.
    #[track_caller]
    pub fn marker(&self, vmid: u32, field: &str) -> Option<String> {
        let description = self.config(vmid, "description");
        let marker = description.lines().find(|line| line.starts_with("<!-- pxctl "))?;
        marker.split(' ').find_map(|word| word.strip_prefix(field)?.strip_prefix('=')).map(str::to_owned)
    }

    fn volids(&self, list: &str) -> Vec<String> {
        let dump = self.dump();
        let rows = dump[list].as_array().unwrap().iter();
        let mut volids: Vec<_> = rows.map(|row| row["volid"].as_str().unwrap().to_owned()).collect();
        volids.sort();
        volids
    }

    pub fn volumes(&self) -> Vec<String> {
        self.volids("volumes")
    }

    pub fn files(&self) -> Vec<String> {
        self.volids("files")
    }

    pub fn iso(&self, node: &str, volid: &str) -> Vec<u8> {
        let reply = self.request("GET", "/sandbox/file").query(&[("node", node), ("volid", volid)]).send().unwrap();
        assert_eq!(reply.status(), 200, "there is no {volid} on {node}");
        reply.bytes().unwrap().to_vec()
    }

    pub fn events(&self) -> Vec<Event> {
        serde_json::from_value(self.inspect("events")).unwrap()
    }

    pub fn log_length(&self) -> usize {
        fs::read_to_string(self.log.path()).unwrap().matches('\n').count()
    }

    fn log_from(&self, start: usize) -> Vec<(usize, Request)> {
        let text = fs::read_to_string(self.log.path()).unwrap();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n')).enumerate().skip(start);
        lines.map(|(number, line)| (number, serde_json::from_str(line).unwrap())).collect()
    }

    /// What pxctl has sent since that line of the log.
    pub(super) fn requests_from(&self, start: usize) -> Vec<Request> {
        let own = self.own_lines.borrow();
        self.log_from(start).into_iter().filter(|(number, _)| !own.contains(number)).map(|(_, line)| line).collect()
    }

    /// Keeps this test's requests out of `PXCTL_TEST_TRAFFIC`, because it has pxctl send something invalid.
    pub fn expect_invalid_traffic(&self) {
        self.traffic_is_valid.set(false);
    }

    fn save_traffic(&self, folder: &Path) {
        let lines: String = self.requests_from(0).iter().map(|request| format!("{}\n", json!(request))).collect();
        fs::create_dir_all(folder).unwrap();
        let path = folder.join(format!("pve{}.jsonl", self.major));
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        file.lock().unwrap();
        file.write_all(lines.as_bytes()).unwrap();
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(folder) = std::env::var_os("PXCTL_TEST_TRAFFIC").filter(|_| self.traffic_is_valid.get()) {
            self.save_traffic(Path::new(&folder));
        }
    }
}

/// A fault rule in the sandbox.
pub struct Fault<'a> {
    cluster: &'a Cluster,
    path: String,
}

impl Fault<'_> {
    pub fn has_struck(&self) -> bool {
        self.cluster.inspect(&self.path)["reached"] != 0
    }

    pub fn release(&self) {
        self.cluster.hook(&format!("{}/release", self.path), json!({}));
    }
}
