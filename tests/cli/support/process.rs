//! One run of the binary, and what can be asserted of it.

use std::fmt;
use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

use super::cluster::Event;
use super::{Fault, Lab, Request};

/// The binary under test. `PXCTL_TEST_BINARY` names another, such as a release build for a long run.
pub fn binary() -> String {
    std::env::var("PXCTL_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_pxctl").to_owned())
}
/// Only turns a hang into a failure; no test depends on it.
const PATIENCE: Duration = Duration::from_secs(240);

/// Repeats a probe until it has an answer, or patience runs out.
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(answer) = probe() {
            return Some(answer);
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(4), Duration::from_millis(200)));
    }
    None
}

/// Maps many items at once, for work that mostly waits.
pub fn in_parallel<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < items.len());
    let worker = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..items.len().min(16)).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Whether a test that needs this program can run. In CI a missing one is a failure.
pub fn is_installed(program: &str) -> bool {
    let found = Command::new(program).arg("--version").stdin(Stdio::null()).output().is_ok();
    if !found {
        assert!(std::env::var_os("PXCTL_TEST_STRICT").is_none(), "{program} is not installed");
        eprintln!("skipped: {program} is not installed");
    }
    found
}

/// A child process that does not outlive its test.
pub struct Guard(pub Child);

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Running<'a> {
    lab: &'a Lab,
    arguments: String,
    pub(super) child: Guard,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    first_request: usize,
    first_event: usize,
}

impl<'a> Running<'a> {
    pub(super) fn start(lab: &'a Lab, arguments: &str, mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let (first_request, first_event) = (lab.log_length(), lab.events().len());
        let child = Guard(command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap());
        Self { lab, arguments: arguments.to_owned(), child, stdout, stderr, first_request, first_event }
    }

    /// Waits until the process has run into a hold.
    #[track_caller]
    pub fn until(mut self, hold: &Fault) -> Self {
        poll(|| (hold.has_struck() || self.child.0.try_wait().unwrap().is_some()).then_some(()));
        if !hold.has_struck() {
            panic!("it never reached the hold\n{}", self.kill());
        }
        self
    }

    /// Waits until it has written this to stderr.
    #[track_caller]
    pub fn wait_for(&self, phrase: &str) {
        let said = poll(|| fs::read_to_string(self.stderr.path()).ok().filter(|text| text.contains(phrase)));
        assert!(said.is_some(), "it never said {phrase:?}");
    }

    /// The most memory that it has held so far, in MiB.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.0.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
    }

    pub fn stderr_so_far(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    pub fn stdout_so_far(&self) -> String {
        fs::read_to_string(self.stdout.path()).unwrap()
    }

    /// Presses Ctrl-C.
    pub fn interrupt(&self) {
        self.signal("INT");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[track_caller]
    pub fn kill(mut self) -> Run {
        self.child.0.kill().unwrap();
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Run {
        let status = poll(|| self.child.0.try_wait().unwrap());
        let read = |file: &NamedTempFile| String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        let run = Run {
            arguments: self.arguments,
            code: status.and_then(|status| status.code()),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            requests: self.lab.requests_from(self.first_request),
            events: self.lab.events().split_off(self.first_event),
        };
        self.lab.transcript.borrow_mut().push(run.to_string());
        run.check(status.is_some(), "it hangs");
        run.keeps_the_rules();
        run
    }
}

#[derive(Clone)]
pub struct Run {
    arguments: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub requests: Vec<Request>,
    pub events: Vec<Event>,
}

impl Run {
    #[track_caller]
    pub fn check(&self, holds: bool, complaint: impl fmt::Display) -> &Self {
        assert!(holds, "{complaint}\n{self}");
        self
    }

    /// What must hold of every run, in every test.
    #[track_caller]
    fn keeps_the_rules(&self) {
        self.check(!self.stderr.contains("panicked at"), "it panicked");
        for write in self.writes().iter().filter(|write| write.path.contains("/qemu") || write.path.contains("/lxc")) {
            // Proxmox restores over a guest only with `force`, and no other command may ask for that.
            let names_archive = write.param("archive").or(write.param("restore")).is_some();
            let restores = names_archive && self.arguments.rsplit("pxctl ").next().unwrap().starts_with("restore ");
            // On an IP set, `force` only says that its entries go with it.
            let is_set = write.path.contains("/firewall/ipset/");
            let forbidden = ["force", "forceStop", "skiplock", "destroy-unreferenced-disks"];
            for name in forbidden.into_iter().filter(|name| !((restores || is_set) && *name == "force")) {
                self.check(write.param(name).is_none_or(|value| value == "0"), format!("`{name}` in {write:?}"));
            }
            let lacks_digest = write.path.ends_with("/config") && write.param("digest").is_none();
            self.check(!lacks_digest, format!("no digest in {write:?}"));
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.check(self.code == Some(code), format!("expected exit code {code}"))
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0).check(!self.stderr.to_lowercase().contains("error"), "a successful run logged an error")
    }

    fn mentions(&self, phrase: &str) -> bool {
        [&self.stdout, &self.stderr].iter().any(|text| text.to_lowercase().contains(&phrase.to_lowercase()))
    }

    /// On either stream, in any case.
    #[track_caller]
    pub fn says(&self, phrase: &str) -> &Self {
        self.check(self.mentions(phrase), format!("expected it to say {phrase:?}"))
    }

    #[track_caller]
    pub fn never_says(&self, phrase: &str) -> &Self {
        self.check(!self.mentions(phrase), format!("expected it not to say {phrase:?}"))
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not JSON: {error}\n{self}"))
    }

    pub fn writes(&self) -> Vec<&Request> {
        self.requests.iter().filter(|request| request.is_write()).collect()
    }

    /// The writes whose path ends like this.
    pub fn writes_to(&self, suffix: &str) -> Vec<&Request> {
        self.writes().into_iter().filter(|request| request.path.ends_with(suffix)).collect()
    }

    /// The names of the options that its config writes carried.
    pub fn options_written(&self) -> Vec<String> {
        let names = self.writes_to("/config").into_iter().flat_map(|write| write.params.keys().cloned());
        let mut names: Vec<_> = names.filter(|name| !["digest", "node", "vmid"].contains(&name.as_str())).collect();
        names.sort();
        names.dedup();
        names
    }

    #[track_caller]
    pub fn writes_nothing(&self) -> &Self {
        self.check(self.writes().is_empty(), "expected no write")
    }

    #[track_caller]
    pub fn leaves_alone(&self, vmid: u32) -> &Self {
        let concerns = |write: &&Request| write.path.split('/').any(|segment| segment == vmid.to_string());
        self.check(!self.writes().iter().any(concerns), format!("expected no write to {vmid}"))
    }

    /// No guest was stopped, destroyed or made anew.
    #[track_caller]
    pub fn disturbs_nothing(&self) -> &Self {
        self.check(self.events.is_empty(), format!("expected no event, but got {:?}", self.events))
    }

    pub fn events_of(&self, vmid: u32) -> Vec<&str> {
        self.events.iter().filter(|event| event.vmid == vmid).map(|event| event.event.as_str()).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = |text: &str| text.chars().take(6000).collect::<String>();
        writeln!(f, "$ pxctl {}\n--- exit code: {:?}", self.arguments, self.code)?;
        writeln!(f, "--- stdout:\n{}--- stderr:\n{}--- writes:", start(&self.stdout), start(&self.stderr))?;
        for write in self.writes().iter().take(30) {
            writeln!(f, "{} {} {} {}", write.status, write.method, write.path, Value::from(write.params.clone()))?;
        }
        Ok(())
    }
}
