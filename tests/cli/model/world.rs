//! One sequence at work: a cluster, two stacks in a folder, and the model of them.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use reqwest::blocking::Client;
use tempfile::TempDir;
use walkdir::WalkDir;

use super::audit::{Mandate, Stretch};
use super::cluster::{Process, Sandbox, Snapshot, pxctl, writes_in};
use super::manifest::{Manifest, SECRETS};
use super::objects::{Claims, SECRET_FILE};
use super::owners::Owners;
use super::script::{Round, STACKS, Script, Stack, Step};
use super::tally::Tally;
use super::{Promise, Verdict, ensure};
use crate::support::Value;

/// Only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct World<'a> {
    pub sandbox: Sandbox<'a>,
    /// The cluster as it was last seen.
    pub cluster: Snapshot,
    pub owners: Owners,
    pub claims: Claims,
    pub manifests: [Manifest; 2],
    pub has_ostemplate: bool,
    /// The stacks whose last apply was cut short.
    pub unfinished: [bool; 2],
    pub tally: Tally,
    /// All that was done, for a person to repeat.
    pub transcript: String,
    /// What the latest run printed and sent.
    pub evidence: String,
    files: [String; 2],
    has_secret: bool,
    folder: TempDir,
}

pub struct Outcome {
    /// `None` if it was killed.
    pub code: Option<i32>,
    pub stdout: String,
}

impl<'a> World<'a> {
    pub fn new(client: &'a Client, major: u8) -> Self {
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        for name in STACKS {
            fs::create_dir(folder.path().join(name)).unwrap();
            fs::write(folder.path().join(name).join("decoy.yaml"), "pool: { decoy: {} }").unwrap();
        }
        Self {
            sandbox: Sandbox::start(client, major, &folder.path().join("requests")),
            cluster: Snapshot::default(),
            owners: Owners::default(),
            claims: Claims::default(),
            manifests: Default::default(),
            has_ostemplate: false,
            unfinished: [false; 2],
            tally: Tally::default(),
            transcript: format!("$ pxctl sandbox serve --nodes 2 --pve {major}\n"),
            evidence: String::new(),
            files: Default::default(),
            has_secret: false,
            folder,
        }
    }

    pub fn play(&mut self, script: &Script) -> Verdict {
        self.tally.count("in all", "sequences");
        for step in &script.steps {
            self.tally.count("in all", "steps");
            self.tally.add("steps", step);
            self.take(step)?;
        }
        for stack in 0..2 {
            if self.unfinished[stack] {
                self.round(stack, &Round::default())?;
            }
        }
        Ok(())
    }

    fn take(&mut self, step: &Step) -> Verdict {
        match *step {
            Step::Edit(stack, ref edit) => {
                self.tally.add("edits", edit);
                let other = self.manifests[1 - stack].clone();
                self.manifests[stack].edit(edit, &other);
            }
            Step::Admin(position, ref deed) => {
                self.administer(self.guest_at(position).map_or(100, |guest| guest.vmid), deed);
            }
            Step::Meddle(object, meddling) => self.meddle(object, meddling),
            Step::Apply(stack) => self.apply_unplanned(stack)?,
            Step::ApplyAfterDestroyPlan(stack) => self.apply_after_destroy_plan(stack)?,
            Step::Round(stack, ref round) => self.round(stack, round)?,
            Step::Release(stack, position) => self.release(stack, position)?,
            Step::LoseState(stack) => {
                if fs::remove_dir_all(self.folder.path().join(STACKS[stack]).join(".pxctl")).is_ok() {
                    self.say(format!("{}$ rm -r .pxctl", STACKS[stack]));
                    self.owners.lose_state(stack);
                    self.claims.lose_state(stack);
                }
            }
        }
        Ok(())
    }

    pub fn say(&mut self, line: impl AsRef<str>) {
        self.transcript += &format!("{}\n", line.as_ref());
    }

    /// Saves the manifest, and returns the `-f` that names it.
    pub fn save(&mut self, stack: Stack) -> String {
        let (name, text) = (STACKS[stack], self.manifests[stack].to_string());
        if self.files[stack] != text {
            fs::write(self.folder.path().join(format!("{name}/{name}.yaml")), &text).unwrap();
            self.say(format!("{name}.yaml:\n    {}", text.trim_end().replace('\n', "\n    ")));
            self.files[stack] = text;
            self.has_secret |= self.manifests[stack].has_secret();
        }
        if self.manifests[stack].blocks.iter().any(|block| block.container) {
            self.provide_ostemplate();
        }
        format!("-f {name}.yaml")
    }

    pub fn start(&mut self, stack: Stack, arguments: &str) -> Process {
        self.tally.count("in all", "runs of pxctl");
        self.say(format!("{}$ pxctl {}", STACKS[stack], arguments.trim_end()));
        self.evidence.clear();
        let (root, access, mut command) = (self.folder.path(), &self.sandbox.access, pxctl());
        // The user puts a token's secret somewhere safe, or no new token could be made.
        _ = fs::remove_file(root.join(STACKS[stack]).join(SECRET_FILE));
        command.args(arguments.split_whitespace()).current_dir(root.join(STACKS[stack]));
        command.env("PXCTL_ENDPOINT", &access.endpoint).env("PXCTL_FINGERPRINT", &access.fingerprint);
        command.env("PXCTL_TOKEN", &access.token);
        if self.manifests[stack].has_secret() {
            self.tally.count("in all", "runs with a secret");
            command.arg("-vv").env("PXCTL_VAR_secret0", SECRETS[0]).env("PXCTL_VAR_secret1", SECRETS[1]);
        }
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(root.join(name)).unwrap());
        Process(command.stdout(stdout).stderr(stderr).spawn().unwrap())
    }

    /// Whether the process runs into a hold before it ends.
    pub fn reaches(&self, process: &mut Process, hold: &Value) -> bool {
        let start = Instant::now();
        while process.0.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
            if self.sandbox.strikes_within(hold, 200) {
                return true;
            }
        }
        false
    }

    pub fn finish(&mut self, mut process: Process) -> Verdict<Outcome> {
        let start = Instant::now();
        while process.0.try_wait().unwrap().is_none() {
            ensure!(Promise::Conduct, start.elapsed() < PATIENCE, "it hangs");
            std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(100)));
        }
        let code = process.0.wait().unwrap().code();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| read(&self.folder.path().join(name)));
        self.say(format!("    {}", code.map_or("killed".to_owned(), |code| format!("exit {code}"))));
        self.evidence += &format!("{stdout}{stderr}");
        ensure!(Promise::Conduct, !stderr.contains("panicked at"), "it panicked");
        // The folder has both states, the remembered plans, both streams and the request log.
        let token = self.sandbox.access.token.split_once('=').unwrap().1;
        let files = WalkDir::new(self.folder.path()).into_iter().map(Result::unwrap).filter(|it| it.path().is_file());
        for file in files.take_while(|_| self.has_secret) {
            let text = read(file.path());
            let leak = SECRETS.iter().chain([&token]).find(|secret| text.contains(*secret));
            ensure!(Promise::NoSecret, leak.is_none(), "{leak:?} is in {:?}", file.file_name());
        }
        Ok(Outcome { code, stdout })
    }

    /// Audits what a run has done since the cluster was last seen, and returns how many writes it sent.
    pub fn audit(&mut self, mandate: &Mandate, overtaken: Option<u32>) -> Verdict<usize> {
        let writes = writes_in(&self.sandbox.new_log());
        if writes.is_empty() {
            return Ok(0);
        }
        for write in &writes {
            self.evidence += &format!("{} {} {} {:?}\n", write.status, write.method, write.path, write.params);
        }
        let (before, events) =
            (std::mem::replace(&mut self.cluster, self.sandbox.snapshot()), self.sandbox.new_events());
        events.iter().for_each(|event| self.tally.count("done by pxctl", &event.event));
        let stretch = Stretch { before: &before, after: &self.cluster, events: &events, writes: &writes, overtaken };
        mandate.audit_objects(&mut self.claims, &stretch, &mut self.tally)?;
        mandate.audit(&mut self.owners, &stretch, &mut self.tally).map(|()| writes.len())
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
