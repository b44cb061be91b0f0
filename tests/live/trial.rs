//! One scenario's folder. It holds the scenario to the range and the prefix, and cleans up after it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::options::SavedOptions;

/// The settings that a scenario can name as `%NAME`.
const PLACEHOLDERS: [&str; 11] = [
    "SECOND_STORAGE",
    "STORAGE",
    "FILES",
    "IMAGE",
    "TEMPLATE",
    "OCI",
    "URL",
    "BRIDGE",
    "SPARE_NIC",
    "SDN_SERVER",
    "ROUTING",
];
/// Every consent for what the scenario's own stack holds.
pub const ALL_CONSENTS: &str = "--allow-destroy %P --restart %P";

/// The binary under test. `PXCTL_TEST_BINARY` names another.
pub fn binary() -> String {
    std::env::var("PXCTL_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_pxctl").to_owned())
}

/// Why a scenario cannot run on this cluster.
pub struct Skip(pub String);

#[derive(Clone, Copy)]
enum Login {
    Token,
    Root,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub nodes: Vec<String>,
    /// What went wrong without ending the scenario.
    pub failures: RefCell<Vec<String>>,
    /// What became of each edit, for the differential mode to compare.
    pub outcomes: RefCell<BTreeMap<String, String>>,
    folder: TempDir,
    /// The paths of the objects that were made without pxctl.
    made_by_hand: RefCell<Vec<String>>,
    /// The archives of the VMIDs are the scenario's own, and go at its end.
    backs_up: Cell<bool>,
    saved_options: RefCell<Vec<SavedOptions>>,
}

impl<'a> Trial<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            nodes: cluster.online_nodes(),
            failures: RefCell::default(),
            outcomes: RefCell::default(),
            folder: TempDir::new().unwrap(),
            made_by_hand: RefCell::default(),
            backs_up: Cell::default(),
            saved_options: RefCell::default(),
        }
    }

    pub fn needs(&self, setting: &str) -> Result<&str, Skip> {
        self.cluster.setting(setting).ok_or(Skip(format!("PXCTL_LIVE_{setting} is not set")))
    }

    /// Needs each setting that this text names.
    pub fn needs_all_in(&self, text: &str) -> Result<(), Skip> {
        let mut named = PLACEHOLDERS.into_iter().filter(|name| text.contains(&format!("%{name}")));
        named.try_for_each(|name| self.needs(name).map(drop))
    }

    /// Fills in `%A` to `%D` (VMIDs), `%P` (the prefix), `%NODE`, `%OTHER` (nodes), and each setting by its name.
    pub fn fill(&self, text: &str) -> String {
        let mut text = text.replace("%NODE", &self.nodes[0]).replace("%OTHER", self.nodes.last().unwrap());
        for name in PLACEHOLDERS {
            text = text.replace(&format!("%{name}"), self.cluster.setting(name).unwrap_or_default());
        }
        let bounds = &self.cluster.bounds;
        let vmids = ["%A", "%B", "%C", "%D"].into_iter().zip(bounds.vmids.clone());
        vmids.fold(text.replace("%P", &bounds.prefix), |text, (name, vmid)| text.replace(name, &vmid.to_string()))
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

    /// Makes objects by hand, before pxctl has made any.
    pub fn provide(&self, calls: &[String]) {
        if !calls.is_empty() {
            calls.iter().for_each(|call| _ = self.call(call));
            self.note_made_by_hand();
        }
    }

    /// Takes all that is there now as made without pxctl.
    pub fn note_made_by_hand(&self) {
        self.made_by_hand.replace(self.cluster.occupants());
    }

    /// The volume IDs of the archives of the suite's VMIDs, oldest first.
    pub fn archives(&self) -> Vec<String> {
        let mut rows = self.cluster.rows(&self.fill("GET /nodes/%NODE/storage/%FILES/content content=backup"));
        rows.retain(|row| self.cluster.bounds.cover(&row["vmid"].to_string()));
        rows.sort_by_key(|row| row["ctime"].as_u64());
        rows.iter().map(|row| row["volid"].as_str().unwrap().to_owned()).collect()
    }

    /// Has the archives of the suite's VMIDs removed at the end. It skips if there are any already.
    pub fn will_back_up(&self) -> Result<(), Skip> {
        self.needs("FILES")?;
        if let Some(archive) = self.archives().first() {
            return Err(Skip(format!("{archive} is of one of the suite's VMIDs")));
        }
        self.backs_up.set(true);
        Ok(())
    }

    /// Has the options at this path put back at the end.
    pub fn save_options(&self, path: &str) -> Result<(), Skip> {
        self.saved_options.borrow_mut().push(SavedOptions::save(self.cluster, &self.fill(path))?);
        Ok(())
    }

    pub fn fail(&self, what: String) {
        eprintln!("         {what}");
        self.failures.borrow_mut().push(what);
    }

    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(self.fill(name)), content).unwrap();
    }

    pub fn manifest(&self, text: &str) {
        let (vmids, prefix) = (&self.cluster.bounds.vmids, &self.cluster.bounds.prefix);
        let head = format!("stack: {prefix}\ncluster: {{ vmid_range: {}-{} }}\n", vmids.start(), vmids.end());
        self.write("cluster.yaml", &(head + &self.fill(text) + "\n"));
    }

    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let (text, old) = (self.read("cluster.yaml"), self.fill(old));
        assert!(text.contains(&old), "{old} is not in {text}");
        self.write("cluster.yaml", &text.replace(&old, &self.fill(new)));
    }

    fn command(&self, arguments: &str, login: Login) -> Command {
        let settings = &self.cluster.settings;
        let mut command = Command::new(binary());
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        command.envs(["ENDPOINT", "FINGERPRINT"].map(|name| (format!("PXCTL_{name}"), &settings[name])));
        match login {
            Login::Token => command.env("PXCTL_TOKEN", &settings["TOKEN"]),
            Login::Root => command.env("PXCTL_USERNAME", "root@pam").env("PXCTL_PASSWORD", &settings["ROOT_PASSWORD"]),
        };
        command.args(self.fill(arguments).split_whitespace()).args(["-f", "cluster.yaml"]);
        command
    }

    fn run_as(&self, arguments: &str, login: Login) -> Run {
        let output = self.command(arguments, login).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Run { code: output.status.code(), stdout, stderr }
    }

    /// Runs pxctl with the token. If the plan says that it takes `root@pam`, and there is a password, runs it again so.
    pub fn run(&self, arguments: &str) -> Run {
        let run = self.run_as(arguments, Login::Token);
        let takes_root =
            run.code == Some(1) && run.stderr.contains("root@pam") && run.stderr.contains("--> cluster.yaml:");
        if takes_root && self.cluster.setting("ROOT_PASSWORD").is_some() {
            return self.run_as(arguments, Login::Root);
        }
        run
    }

    #[track_caller]
    pub fn succeeds_as_root(&self, arguments: &str) {
        let Run { code, stdout, stderr } = self.run_as(arguments, Login::Root);
        assert_eq!(code, Some(0), "pxctl {arguments}\n{stdout}\n{stderr}");
    }

    /// Gives its standard output.
    #[track_caller]
    pub fn exits(&self, arguments: &str, code: i32) -> String {
        let Run { code: actual, stdout, stderr } = self.run(arguments);
        assert_eq!(actual, Some(code), "pxctl {arguments}\n{stdout}\n{stderr}");
        stdout
    }

    /// Applies a plan that stays within bounds, and asserts that the next is empty. Gives the plan's changes.
    #[track_caller]
    pub fn converge(&self, flags: &str) -> Vec<Value> {
        let plan: Value = serde_json::from_str(&self.exits(&format!("plan --format json {flags}"), 0)).unwrap();
        let changes = plan["changes"].as_array().unwrap();
        for change in changes {
            let is_outside = |vmid: u64| !self.cluster.bounds.cover(&vmid.to_string());
            assert!(!change["vmid"].as_u64().is_some_and(is_outside), "outside the range: {change}");
        }
        self.exits(&format!("apply --yes {flags}"), 0);
        self.exits("plan --detailed-exitcode", 0);
        changes.clone()
    }

    /// Starts an apply, and kills it once it has reported a step that holds `text`.
    pub fn kill_at(&self, text: &str) {
        let mut command = self.command("apply --yes", Login::Token);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let reached = lines.any(|line| line.unwrap().contains(text));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(reached, "the apply never said {text}");
    }

    /// Removes what pxctl has made, by hand if need be, and forgets the state. Gives what pxctl failed to do.
    pub fn start_over(&self) -> Vec<String> {
        let (mut failures, state) = (Vec::new(), self.folder.path().join(".pxctl"));
        if state.exists() {
            self.manifest("");
            let run = self.run(&format!("destroy --yes {ALL_CONSENTS}"));
            if run.code != Some(0) {
                failures.push(format!("the destroy failed\n{}\n{}", run.stdout, run.stderr));
            }
            std::fs::remove_dir_all(state).unwrap();
        }
        let mut left = self.cluster.occupants();
        left.retain(|path| !self.made_by_hand.borrow().contains(path));
        if !left.is_empty() {
            failures.push(format!("the destroy left {}", left.join(", ")));
            self.cluster.remove(&left);
        }
        failures.extend(self.saved_options.borrow().iter().filter_map(|saved| saved.restore(self.cluster).err()));
        failures
    }

    pub fn clean_up(&self) {
        self.start_over().into_iter().for_each(|failure| self.fail(failure));
        self.cluster.remove(&self.made_by_hand.take());
        if self.backs_up.get() {
            for archive in self.archives() {
                let removal = self.fill(&format!("DELETE /nodes/%NODE/storage/%FILES/content/{archive}"));
                self.cluster.try_call(&removal).err().into_iter().for_each(|failure| self.fail(failure));
            }
        }
    }
}
