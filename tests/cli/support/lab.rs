//! A cluster, a folder, and the commands that a user would type there.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use walkdir::WalkDir;

use super::cluster::Cluster;
use super::plan::Plan;
use super::process::{Run, Running, binary};
use super::store::SuiteStore;
use super::{Value, dedent};

pub struct Lab {
    cluster: Cluster,
    root: TempDir,
    folder: RefCell<PathBuf>,
    environment: RefCell<BTreeMap<String, String>>,
    selection: RefCell<String>,
    /// When the suite runs against PostgreSQL or S3: the store of each folder, unless the test is about files.
    stores: RefCell<Option<BTreeMap<PathBuf, Option<SuiteStore>>>>,
    /// Every run so far, printed if the test fails.
    pub(super) transcript: RefCell<Vec<String>>,
}

impl Deref for Lab {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Lab {
    pub fn new() -> Self {
        Self::on(9)
    }

    pub fn on(major: u8) -> Self {
        Self::around(Cluster::start(major), TempDir::new().unwrap())
    }

    /// A lab whose cluster starts from a copy of a sandbox's `cluster.jsonl`.
    pub fn restored(major: u8, saved: &Path) -> Self {
        let root = TempDir::new().unwrap();
        let folder = root.path().join("served");
        fs::create_dir(&folder).unwrap();
        fs::copy(saved, folder.join("cluster.jsonl")).unwrap();
        Self::around(Cluster::start_from(major, Some(&folder)), root)
    }

    fn around(cluster: Cluster, root: TempDir) -> Self {
        let lab = Self {
            cluster,
            root,
            folder: RefCell::default(),
            environment: RefCell::default(),
            selection: RefCell::new("-f cluster.yaml".into()),
            stores: RefCell::new(Some(BTreeMap::new())),
            transcript: RefCell::default(),
        };
        lab.cd("project");
        lab.connect_to(&lab);
        lab
    }

    /// A lab with this `cluster.yaml`, and the container template if the manifest names it.
    pub fn with(manifest: impl AsRef<str>) -> Self {
        let lab = Self::new();
        if manifest.as_ref().contains(super::OSTEMPLATE) {
            lab.add_ostemplate();
        }
        lab.manifest(manifest);
        lab
    }

    /// The same, already applied.
    #[track_caller]
    pub fn applied(manifest: impl AsRef<str>) -> Self {
        let lab = Self::with(manifest);
        lab.converge();
        lab
    }

    /// Keeps its states in files, whichever store the suite is running against.
    pub fn on_files(self) -> Self {
        self.stores.take();
        self
    }

    /// The same as `applied`, on files.
    #[track_caller]
    pub fn applied_on_files(manifest: impl AsRef<str>) -> Self {
        let lab = Self::with(manifest).on_files();
        lab.converge();
        lab
    }

    fn store(&self) -> Option<SuiteStore> {
        self.stores.borrow_mut().as_mut()?.entry(self.path("")).or_insert_with(SuiteStore::new).clone()
    }

    pub fn lose_state(&self) {
        fs::remove_dir_all(self.path(".pxctl")).unwrap();
        self.stores.borrow_mut().iter_mut().for_each(BTreeMap::clear);
    }

    pub fn connect_to(&self, cluster: &Cluster) {
        self.set_env("PXCTL_ENDPOINT", &cluster.access.endpoint);
        self.set_env("PXCTL_TOKEN", &cluster.access.token);
        self.set_env("PXCTL_FINGERPRINT", &cluster.access.fingerprint);
    }

    /// Logs in with root's password, which some options take.
    pub fn log_in_as_root(&self) {
        self.unset_env("PXCTL_TOKEN");
        self.set_env("PXCTL_USERNAME", "root@pam");
        self.set_env("PXCTL_PASSWORD", "sandbox");
    }

    pub fn set_env(&self, name: &str, value: &str) {
        self.environment.borrow_mut().insert(name.into(), value.into());
    }

    pub fn unset_env(&self, name: &str) {
        self.environment.borrow_mut().remove(name);
    }

    /// Works in another folder from now on. The first is `project`.
    pub fn cd(&self, name: &str) {
        let folder = self.root.path().join(name);
        fs::create_dir_all(&folder).unwrap();
        self.folder.replace(folder);
    }

    /// Replaces the `-f cluster.yaml` that `plan`, `apply` and the like pass.
    pub fn select(&self, arguments: &str) {
        self.selection.replace(arguments.into());
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.borrow().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Copies a folder's content into the present one.
    pub fn copy_from(&self, source: &Path) {
        for entry in WalkDir::new(source).into_iter().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            self.write(entry.path().strip_prefix(source).unwrap().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }

    /// Writes `cluster.yaml`.
    pub fn manifest(&self, text: impl AsRef<str>) {
        self.write("cluster.yaml", dedent(text.as_ref()));
    }

    /// Replaces text in `cluster.yaml`.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = self.read("cluster.yaml");
        assert!(text.contains(old), "{old:?} is not in\n{text}");
        self.write("cluster.yaml", text.replace(old, new));
    }

    /// `cluster.yaml:LINE` for the last line that holds this text.
    pub fn place_of(&self, text: &str) -> String {
        let manifest = self.read("cluster.yaml");
        format!("cluster.yaml:{}", manifest[..manifest.rfind(text).unwrap()].matches('\n').count() + 1)
    }

    /// Neither the screen nor any file in the folder has ever held this.
    #[track_caller]
    pub fn assert_never_leaked(&self, secret: &str) {
        assert!(!self.transcript.borrow().iter().any(|run| run.contains(secret)), "{secret} was printed");
        self.assert_not_stored(secret);
    }

    #[track_caller]
    pub fn assert_not_stored(&self, secret: &str) {
        assert!(self.store().is_none_or(|it| !it.content().contains(secret)), "{secret} is in the store");
        for entry in WalkDir::new(self.path("")).into_iter().map(Result::unwrap).filter(|e| e.path().is_file()) {
            let content = fs::read(entry.path()).unwrap();
            assert!(!String::from_utf8_lossy(&content).contains(secret), "{secret} is in {:?}", entry.path());
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.store().iter().flat_map(SuiteStore::variables));
        command.envs(&*self.environment.borrow()).current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    /// Starts `pxctl` with exactly these arguments, split at spaces.
    pub fn spawn(&self, arguments: &str) -> Running<'_> {
        let mut command = self.command(&binary());
        command.args(arguments.split_whitespace());
        Running::start(self, arguments, command)
    }

    /// The same through a shell script, in which `"$@"` is the command.
    pub fn spawn_through(&self, script: &str, arguments: &str) -> Running<'_> {
        let mut command = self.command("sh");
        command.args(["-c", script, "sh", &binary()]).args(arguments.split_whitespace());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        Running::start(self, &format!("{arguments} # {script}"), command)
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> Run {
        self.spawn(arguments).finish()
    }

    fn selected(&self, arguments: &str) -> String {
        format!("{arguments} {}", self.selection.borrow())
    }

    /// Runs a command on the selected manifests.
    #[track_caller]
    pub fn pxctl(&self, arguments: &str) -> Run {
        self.run(&self.selected(arguments))
    }

    /// The same at a terminal, typing one answer a line. Both streams arrive as stdout. Needs `script`.
    #[track_caller]
    pub fn at_terminal(&self, arguments: &str, answers: &[&str]) -> Run {
        self.type_line(&format!("exec pxctl {}", self.selected(arguments)), answers)
    }

    /// The same for any line of shell, with `pxctl` on the path.
    #[track_caller]
    pub fn type_line(&self, line: &str, answers: &[&str]) -> Run {
        let programs = self.root.path().join("bin");
        if fs::create_dir(&programs).is_ok() {
            std::os::unix::fs::symlink(binary(), programs.join("pxctl")).unwrap();
        }
        let mut command = self.command("script");
        command.args(["-qec", &format!("stty cols 120 rows 40; {line}"), "/dev/null"]);
        command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        command.env("TERM", "xterm").stdin(Stdio::piped());
        let mut running = Running::start(self, line, command);
        let typed: String = answers.iter().map(|answer| format!("{answer}\n")).collect();
        // A command that asks nothing may have ended already.
        if let Err(error) = running.child.0.stdin.take().unwrap().write_all(typed.as_bytes()) {
            assert_eq!(error.kind(), std::io::ErrorKind::BrokenPipe);
        }
        running.finish()
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        self.plan_with("")
    }

    #[track_caller]
    pub fn plan_with(&self, flags: &str) -> Plan {
        Plan::of(self.pxctl(&format!("plan --format json {flags}")))
    }

    pub fn start_apply(&self, flags: &str) -> Running<'_> {
        self.spawn(&self.selected(&format!("apply --yes {flags}")))
    }

    #[track_caller]
    pub fn apply(&self, flags: &str) -> Run {
        self.start_apply(flags).finish()
    }

    /// Asserts that the plan is empty.
    #[track_caller]
    pub fn assert_settled(&self) {
        self.pxctl("plan --detailed-exitcode").succeeds().writes_nothing();
    }

    /// Applies, and asserts that this succeeds and that the next plan is empty.
    #[track_caller]
    pub fn converge(&self) -> Run {
        self.converge_with("")
    }

    #[track_caller]
    pub fn converge_with(&self, flags: &str) -> Run {
        let run = self.apply(flags);
        run.succeeds();
        self.assert_settled();
        run
    }

    /// Asserts that `apply --yes` asks for a decision and changes nothing.
    #[track_caller]
    pub fn refuses(&self, flags: &str) -> Run {
        self.apply(flags).exits(3).writes_nothing().clone()
    }

    /// Asserts that `apply --yes` is refused, that exactly these consents are missing, and that they are enough.
    #[track_caller]
    pub fn needs_consent(&self, consents: &[&str]) -> Run {
        let refusal = self.refuses("");
        let plan = self.plan().json();
        let changes = plan["changes"].as_array().unwrap().iter();
        let needs: Vec<&Value> = changes.flat_map(|change| change["needs"].as_array().unwrap()).collect();
        assert_eq!(needs, consents, "{refusal}");
        self.converge_with(&consents.join(" "));
        refusal
    }

    /// Asserts that `apply --yes` reports an error at the line with this text, and changes nothing.
    #[track_caller]
    pub fn rejects_at(&self, text: &str) -> Run {
        self.apply("").exits(1).writes_nothing().says(&self.place_of(text)).clone()
    }

    #[track_caller]
    pub fn outputs(&self) -> Value {
        self.pxctl("output --format json").succeeds().json()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("=== every run of this test ===\n{}", self.transcript.borrow().join("\n"));
        }
    }
}
