//! One go at a scenario, and what must hold after it however it was disturbed.

use std::ops::Deref;
use std::sync::LazyLock;

use regex::Regex;
use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};

use super::operations::is_repeated;
use super::scenarios::Scenario;
use crate::support::*;

/// Other people's guests. The first two have the VMIDs that pxctl would otherwise choose.
const FOREIGN: [u32; 3] = [100, 101, 9000];

/// What differs between two runs that did the same: MACs, UUIDs, tokens, creation times, process IDs, and the names
/// of archives and snapshots.
static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
    let names = [r"\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d", r"pxctl-\d{8}-\d{4}-\w{4}"].join("|");
    let patterns = [&names, r"(\w\w:){5}\w\w", r"\w{8}(-\w{4}){3}-\w{12}", "[0-9a-f]{8,}", r#""pid": \d+"#];
    Regex::new(&patterns.join("|")).unwrap()
});

/// How a scenario goes when nothing disturbs it.
pub struct Reference {
    pub scenario: Scenario,
    pub run: Run,
    outcome: String,
}

impl Reference {
    pub fn of(scenario: Scenario) -> Self {
        let trial = Trial::new(scenario);
        let run = trial.start().finish();
        run.succeeds().check(!run.writes().is_empty(), "the scenario does nothing");
        trial.assert_settled();
        Self { scenario, run, outcome: trial.outcome(&trial.dump()) }
    }
}

pub struct Trial {
    lab: Lab,
    command: String,
    foreign: Value,
    earlier_events: usize,
}

impl Deref for Trial {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.lab
    }
}

fn foreign(dump: &Value) -> Value {
    let of = |vmid: u32| {
        let volumes = dump["volumes"].as_array().unwrap().iter().filter(|volume| volume["vmid"] == vmid);
        json!([dump["guests"][vmid.to_string()], volumes.collect::<Vec<_>>()])
    };
    FOREIGN.map(of).into()
}

impl Trial {
    pub fn new(scenario: Scenario) -> Self {
        let lab = Lab::on(scenario.major());
        lab.add_ostemplate();
        lab.create_vm(100, "name=web scsi0=local-lvm:4 scsi1=shared:4 net0=virtio,bridge=vmbr0 start=1");
        lab.create_container(101, "hostname=dns");
        let command = scenario.prepare(&lab);
        Self { command, foreign: foreign(&lab.dump()), earlier_events: lab.events().len(), lab }
    }

    pub fn command(&self) -> String {
        format!("{} -f cluster.yaml", self.command)
    }

    pub fn start(&self) -> Running<'_> {
        self.spawn(&self.command())
    }

    /// The first column of a query of the state.
    pub fn query(&self, sql: &str) -> Vec<String> {
        let state =
            Connection::open_with_flags(self.path(".pxctl/cluster.db"), OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        state.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// The whole cluster, and what the state owns and owes.
    fn outcome(&self, dump: &Value) -> String {
        let records = self.query("SELECT body FROM objects ORDER BY key");
        let records: Vec<Value> = records.iter().map(|body| serde_json::from_str(body).unwrap()).collect();
        let unfinished = self.query("SELECT step FROM journal WHERE outcome IS NULL");
        let mut all = json!({ "cluster": dump, "records": records, "unfinished": unfinished });
        if !is_repeated(&self.command) {
            return RANDOM.replace_all(&format!("{all:#}"), "…").into_owned();
        }
        // Archives are counted apart, and each restore gives a container's volumes other numbers.
        all["cluster"]["files"]
            .as_array_mut()
            .unwrap()
            .dedup_by_key(|file| (file["content"].clone(), file["vmid"].clone()));
        let text = RANDOM.replace_all(&format!("{all:#}"), "…").into_owned();
        text.replace("vm-110-disk-1", "vm-110-disk-0")
    }

    /// Repeats the command once, unless `disturbed` claims success, and then asserts that all is as in `reference`.
    #[track_caller]
    pub fn recover_from(&self, disturbed: &Run, reference: &Reference) {
        disturbed.check(disturbed.code != Some(3), "a fault is no reason to ask for a decision");
        if disturbed.code != Some(0) {
            self.start().finish().succeeds();
        }
        // A run that fails puts a guest back in service, so the next one may have to take it down again.
        let restored =
            disturbed.code.is_some_and(|code| code != 0) && disturbed.events.iter().any(|e| e.event == "start");
        let repeated = disturbed.code != Some(0) && is_repeated(&self.command);
        self.assert_outcome(reference, usize::from(restored || repeated));
    }

    /// The same after a run that was killed, and one more that has succeeded.
    #[track_caller]
    pub fn assert_recovered_like(&self, reference: &Reference) {
        self.assert_outcome(reference, usize::from(is_repeated(&self.command)));
    }

    #[track_caller]
    pub fn assert_ends_like(&self, reference: &Reference) {
        self.assert_outcome(reference, 0);
    }

    /// Being like the reference rules out orphans, duplicates, extra disks, locks, staged edits and stopped guests.
    #[track_caller]
    fn assert_outcome(&self, reference: &Reference, repeats: usize) {
        let dump = self.dump();
        assert_eq!(foreign(&dump), self.foreign, "someone else's guest has changed");
        let outcome = self.outcome(&dump);
        if outcome != reference.outcome {
            let difference = similar::TextDiff::from_lines(&reference.outcome, &outcome);
            panic!("it ends unlike an undisturbed run\n{}", difference.unified_diff());
        }
        let (mut events, expected) = (self.events().split_off(self.earlier_events), &reference.run.events);
        // A restore of a new VM that fails leaves one without disks, which has to go before the next try.
        let begins_with = |events: &[Event], kind: &str| events.first().is_some_and(|first| first.event == kind);
        if self.command.starts_with("apply") && begins_with(expected, "restore") && begins_with(&events, "destroy") {
            events.remove(0);
        }
        for kind in ["destroy", "migrate", "snapshot", "backup", "shutdown", "stop"] {
            let count = |events: &[Event]| events.iter().filter(|event| event.event == kind).count();
            let further = if ["backup", "shutdown", "stop"].contains(&kind) { repeats.min(count(expected)) } else { 0 };
            let allowed = count(expected)..=count(expected) + further;
            assert!(allowed.contains(&count(&events)), "its guests went through {events:?}, and not {expected:?}");
        }
        self.assert_secret_is_delivered(&dump);
        self.assert_settled();
    }

    /// If the run made the sample's token, its file holds the secret that the cluster now takes.
    #[track_caller]
    fn assert_secret_is_delivered(&self, dump: &Value) {
        let Some(sealed) = dump["access"]["users"]["root@pam"]["tokens"]["it"]["sealed_secret"].as_str() else {
            return;
        };
        let ((salt, hash), file) = (sealed.split_once('$').unwrap(), self.read("it.token"));
        let secret = file.trim().split_once('=').unwrap().1;
        assert_eq!(hex::encode(Sha256::digest([salt, secret].concat())), hash, "it.token holds another secret");
    }
}
