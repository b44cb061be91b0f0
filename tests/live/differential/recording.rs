//! A scenario's exchanges, and their file in `tests/recordings`. The README there describes the format.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::facts::{Facts, differences};
use super::setup::Setup;
use crate::cluster::Cluster;

pub struct Exchange {
    pub method: String,
    /// As it was sent, without `/api2/json`.
    pub path: String,
    /// Each is `name=value`.
    pub params: Vec<String>,
    /// It came from `root@pam` with a password, and not from the token.
    pub as_root: bool,
    pub reply: Facts,
}

pub struct Recording {
    pub setup: Setup,
    pub exchanges: Vec<Exchange>,
}

#[derive(Deserialize, Serialize)]
struct Line {
    call: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    with: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    root: bool,
    /// For a read, only what has changed since the same read before it. `None` is a fact that has gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    reply: BTreeMap<String, Option<String>>,
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

fn number_digests(text: &str) -> String {
    let mut numbers = HashMap::new();
    let number = |found: &Captures| {
        let next = numbers.len() + 1;
        format!("<digest{}>", numbers.entry(found[0].to_owned()).or_insert(next))
    };
    Regex::new(r"\b[0-9a-f]{40}\b").unwrap().replace_all(text, number).into_owned()
}

impl Recording {
    /// A read that shows nothing new is left out, unless it is the first to give its digest since a write.
    fn lines(&self) -> Vec<Line> {
        let (mut lines, mut latest, mut read_since_write) = (Vec::new(), HashMap::new(), HashSet::new());
        let nothing = Facts::new();
        for exchange in &self.exchanges {
            let call = format!("{} {}", exchange.method, exchange.path);
            let mut before = None;
            if exchange.method == "GET" {
                let read = (&exchange.path, &exchange.params);
                before = latest.insert(read, &exchange.reply);
                let gives_digest =
                    read_since_write.insert(read) && exchange.reply.keys().any(|it| it.contains("digest"));
                if before == Some(&exchange.reply) && !gives_digest {
                    continue;
                }
            } else {
                read_since_write.clear();
            }
            let changes = differences(before.unwrap_or(&nothing), &exchange.reply).into_iter();
            let reply = changes.map(|(name, _, now)| (name.clone(), now.cloned())).collect();
            lines.push(Line { call, with: exchange.params.clone(), root: exchange.as_root, reply });
        }
        lines
    }

    pub fn save(&self, scenario: &str, cluster: &Cluster) {
        let mut text = serde_json::to_string(&self.setup).unwrap() + "\n";
        text.extend(self.lines().iter().map(|line| serde_json::to_string(line).unwrap() + "\n"));
        for name in ["TOKEN", "ROOT_PASSWORD", "FINGERPRINT", "ENDPOINT"] {
            let secret = cluster.setting(name).and_then(|value| value.rsplit('=').next());
            assert!(!secret.is_some_and(|secret| text.contains(secret)), "the recording holds PXCTL_LIVE_{name}");
        }
        let path = folder().join(format!("{scenario}.jsonl"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, number_digests(&text)).unwrap();
    }

    pub fn load(path: &Path) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let mut lines = text.lines();
        let setup = serde_json::from_str(lines.next().unwrap()).unwrap();
        let (mut exchanges, mut latest) = (Vec::new(), HashMap::<_, Facts>::new());
        for line in lines.map(|line| serde_json::from_str::<Line>(line).unwrap()) {
            let (method, path) = line.call.split_once(' ').unwrap();
            let reply = latest.entry((line.call.clone(), line.with.clone())).or_default();
            if method != "GET" {
                reply.clear();
            }
            for (name, value) in line.reply {
                match value {
                    Some(value) => reply.insert(name, value),
                    None => reply.remove(&name),
                };
            }
            let (method, path) = (method.to_owned(), path.to_owned());
            exchanges.push(Exchange { method, path, params: line.with, as_root: line.root, reply: reply.clone() });
        }
        Self { setup, exchanges }
    }
}
