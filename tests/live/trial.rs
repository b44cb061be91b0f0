//! One scenario's folder. It holds the scenario to the range and the prefix, and cleans up after it.

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::Cluster;

/// Why a scenario cannot run on this cluster.
pub struct Skip(pub String);

pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub nodes: Vec<String>,
    folder: TempDir,
    /// The paths of the guests that were made without pxctl.
    made_by_hand: RefCell<Vec<String>>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            nodes: cluster.online_nodes(),
            folder: TempDir::new().unwrap(),
            made_by_hand: RefCell::default(),
        }
    }

    pub fn needs(&self, setting: &str) -> Result<&str, Skip> {
        self.cluster.settings.get(setting).map(String::as_str).ok_or(Skip(format!("PXCTL_LIVE_{setting} is not set")))
    }

    /// Fills in `%A` to `%D` (VMIDs), `%P` (the prefix), `%NODE`, `%OTHER` (nodes), and each setting by its name.
    pub fn fill(&self, text: &str) -> String {
        let mut text = text.replace("%NODE", &self.nodes[0]).replace("%OTHER", self.nodes.last().unwrap());
        for name in ["SECOND_STORAGE", "STORAGE", "FILES", "IMAGE", "TEMPLATE", "URL"] {
            text = text.replace(&format!("%{name}"), self.cluster.settings.get(name).map_or("", String::as_str));
        }
        let vmids = ["%A", "%B", "%C", "%D"].into_iter().zip(self.cluster.vmids.clone());
        vmids.fold(text.replace("%P", &self.cluster.prefix), |text, (name, vmid)| text.replace(name, &vmid.to_string()))
    }

    #[track_caller]
    pub fn call(&self, line: &str) -> Value {
        self.cluster.try_call(&self.fill(line)).unwrap()
    }

    /// Asserts that the reply to `GET path` holds `text`.
    #[track_caller]
    pub fn shows(&self, path: &str, text: &str) {
        let reply = self.call(&format!("GET {path}")).to_string();
        assert!(reply.contains(&self.fill(text)), "{path} lacks {text}: {reply}");
    }

    pub fn make_vm_by_hand(&self, vmid: &str, options: &str) {
        self.call(&format!("POST /nodes/%NODE/qemu vmid={vmid} name=%P-by-hand {options}"));
        self.made_by_hand.borrow_mut().push(self.fill(&format!("/nodes/%NODE/qemu/{vmid}")));
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn manifest(&self, text: &str) {
        let (vmids, prefix) = (&self.cluster.vmids, &self.cluster.prefix);
        let head = format!("stack: {prefix}\ncluster: {{ vmid_range: {}-{} }}\n", vmids.start(), vmids.end());
        std::fs::write(self.folder.path().join("cluster.yaml"), head + &self.fill(text) + "\n").unwrap();
    }

    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let (text, old) = (self.read("cluster.yaml"), self.fill(old));
        assert!(text.contains(&old), "{old} is not in {text}");
        std::fs::write(self.folder.path().join("cluster.yaml"), text.replace(&old, &self.fill(new))).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pxctl"));
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        command.envs(
            ["ENDPOINT", "TOKEN", "FINGERPRINT"].map(|name| (format!("PXCTL_{name}"), &self.cluster.settings[name])),
        );
        command.args(self.fill(arguments).split_whitespace()).args(["-f", "cluster.yaml"]);
        command
    }

    /// Gives its standard output.
    #[track_caller]
    pub fn exits(&self, arguments: &str, code: i32) -> String {
        let output = self.command(arguments).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(code), "pxctl {arguments}\n{out}\n{err}");
        out
    }

    /// Applies a plan that stays within bounds, and asserts that the next is empty.
    #[track_caller]
    pub fn converge(&self, flags: &str) {
        let plan: Value = serde_json::from_str(&self.exits(&format!("plan --format json {flags}"), 0)).unwrap();
        for change in plan["changes"].as_array().unwrap() {
            let is_outside = |vmid: u64| !self.cluster.vmids.contains(&vmid.try_into().unwrap());
            assert!(!change["vmid"].as_u64().is_some_and(is_outside), "outside the range: {change}");
        }
        self.exits(&format!("apply --yes {flags}"), 0);
        self.exits("plan --detailed-exitcode", 0);
    }

    /// Starts an apply, and kills it once it has reported a step that holds `text`.
    pub fn kill_at(&self, text: &str) {
        let mut child = self.command("apply --yes").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let reached = lines.any(|line| line.unwrap().contains(text));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(reached, "the apply never said {text}");
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        if self.folder.path().join(".pxctl").exists() {
            let output = self.command("destroy --yes").output().unwrap();
            if !output.status.success() {
                self.folder.disable_cleanup(true);
                eprintln!("could not clean up {:?}: {}", self.folder.path(), String::from_utf8_lossy(&output.stderr));
            }
        }
        for path in self.made_by_hand.take() {
            let name = self.cluster.try_call(&format!("GET {path}/config")).map(|config| config["name"].clone());
            if name.is_ok_and(|name| name == self.fill("%P-by-hand")) {
                _ = self.cluster.try_call(&format!("DELETE {path}"));
            }
        }
    }
}
