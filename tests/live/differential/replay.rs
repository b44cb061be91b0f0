//! Sends a recording's requests to a new sandbox, and compares the replies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use reqwest::blocking::RequestBuilder;
use reqwest::blocking::multipart::{Form, Part};
use serde_json::Value;
use walkdir::WalkDir;

use super::facts::{self, Facts, GENERATED};
use super::recorder::{contents, receive};
use super::recording::{Exchange, Recording, folder};
use crate::bounds::Bounds;
use crate::cluster::{Cluster, Settings, upid};

/// What the sandbox has generated in place of each digest, UUID, MAC and archive name of the real server.
#[derive(Default)]
struct Counterparts(HashMap<String, String>);

impl Counterparts {
    fn translate(&self, text: &str) -> String {
        let counterpart = |found: &Captures| self.0.get(&found[0]).map_or(&found[0], String::as_str).to_owned();
        GENERATED.replace_all(text, counterpart).into_owned()
    }

    /// A value that the client chose is the same on both.
    fn note_chosen(&mut self, param: &str) {
        for value in GENERATED.find_iter(param).map(|found| found.as_str()) {
            self.0.entry(value.to_owned()).or_insert_with(|| value.to_owned());
        }
    }

    /// Pairs the archives that two listings show for the first time, in the order of their names.
    fn learn_archives(&mut self, real: &Facts, simulated: &Facts) {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(facts::ARCHIVE).unwrap());
        let [mut real, mut simulated] = [real, simulated].map(|facts| {
            BTreeSet::from_iter(facts.keys().filter_map(|name| Some(NAME.find(name)?.as_str().to_owned())))
        });
        real.retain(|name| !self.0.contains_key(name));
        simulated.retain(|name| self.0.values().all(|known| known != name));
        self.0.extend(real.into_iter().zip(simulated));
    }

    /// A UUID or a MAC keeps its counterpart. A digest may get another, since it covers other people's objects too.
    fn learn(&mut self, real: &str, simulated: &str) {
        for (real, simulated) in GENERATED.find_iter(real).zip(GENERATED.find_iter(simulated)) {
            let is_digest = !real.as_str().contains(['-', ':']);
            if is_digest || !self.0.contains_key(real.as_str()) {
                self.0.insert(real.as_str().to_owned(), simulated.as_str().to_owned());
            }
        }
    }
}

fn upload(cluster: &Cluster, path: &str, params: &[(&str, &str)]) -> RequestBuilder {
    let params: HashMap<&str, &str> = params.iter().copied().collect();
    let bytes = match params.get("hex") {
        Some(digits) => hex::decode(digits).unwrap(),
        None => vec![0; params["size"].parse().unwrap()],
    };
    let file = Part::bytes(bytes).file_name(params["filename"].to_owned());
    let form = Form::new().text("content", params["content"].to_owned()).part("filename", file);
    cluster.request("POST", &format!("/api2/json{path}")).multipart(form)
}

fn log_in(cluster: &Cluster) -> Value {
    let request = cluster.api_request("POST", "/access/ticket", &[("username", "root@pam"), ("password", "sandbox")]);
    request.send().unwrap().json::<Value>().unwrap()["data"].take()
}

fn send(cluster: &Cluster, exchange: &Exchange, path: &str, params: &[String], login: &Value) -> Facts {
    let params: Vec<(&str, &str)> = params.iter().map(|param| param.split_once('=').unwrap()).collect();
    let request = if exchange.path.ends_with("/upload") {
        upload(cluster, &exchange.path, &params)
    } else {
        cluster.api_request(&exchange.method, path, &params)
    };
    let request = if exchange.as_root {
        let request = request.header("Cookie", format!("PVEAuthCookie={}", login["ticket"].as_str().unwrap()));
        request.header("CSRFPreventionToken", login["CSRFPreventionToken"].as_str().unwrap())
    } else {
        cluster.with_token(request)
    };
    let reply = receive(request.send().unwrap()).unwrap();
    let (reason, body) = contents(&reply);
    let mut facts = facts::of_reply(&exchange.path, reply.status().as_u16(), &reason, &body, &cluster.bounds);
    facts.extend(upid(&body["data"]).map(|upid| facts::of_task(cluster, upid)));
    facts
}

/// Words a difference so that it is the same on any node, for any guest and under any prefix.
fn generalise(name: &str, bounds: &Bounds) -> String {
    let word = |found: &Captures| match &found[0] {
        word if word.starts_with(&bounds.prefix) => "NAME".to_owned(),
        word if bounds.cover(word) => "VMID".to_owned(),
        word if word.strip_prefix("pve").is_some_and(|number| number.parse::<u8>().is_ok()) => "NODE".to_owned(),
        word => word.to_owned(),
    };
    let name = facts::masked(&percent_encoding::percent_decode_str(name).decode_utf8_lossy());
    Regex::new("[[:alnum:]]+").unwrap().replace_all(&name, word).into_owned()
}

fn is_refusal(reply: &Facts) -> bool {
    reply.contains_key("status") && reply.contains_key("message")
}

/// By the call and the fact that differs, the first example of each.
pub fn differences(recording: &Recording) -> BTreeMap<String, String> {
    let sandbox = recording.setup.sandbox(Settings::new());
    let login = log_in(&sandbox.cluster);
    let (mut counterparts, mut found, mut last_write) = (Counterparts::default(), BTreeMap::new(), String::new());
    for exchange in &recording.exchanges {
        let call = format!("{} {}", exchange.method, exchange.path);
        if exchange.method != "GET" {
            last_write = format!("{call} {:?}", exchange.params);
        }
        exchange.params.iter().for_each(|param| counterparts.note_chosen(param));
        let params: Vec<String> = exchange.params.iter().map(|param| counterparts.translate(param)).collect();
        let simulated = send(&sandbox.cluster, exchange, &counterparts.translate(&exchange.path), &params, &login);
        counterparts.learn_archives(&exchange.reply, &simulated);
        let mut expected = Facts::new();
        for (name, real) in &exchange.reply {
            simulated.get(name).inspect(|simulated| counterparts.learn(real, simulated));
            expected.insert(counterparts.translate(name), counterparts.translate(real));
        }
        let mut note = |name: &str, example: String| {
            found.entry(generalise(&format!("{call}: {name}"), &recording.setup.bounds)).or_insert(example);
        };
        if is_refusal(&expected) != is_refusal(&simulated) {
            // All else follows from that.
            note("status", format!("{expected:?}, and {simulated:?} in the sandbox, at {last_write}"));
            continue;
        }
        for (name, real, simulated) in facts::differences(&expected, &simulated) {
            note(name, format!("{real:?}, and {simulated:?} in the sandbox, after {last_write}"));
        }
    }
    found
}

#[test]
fn the_sandbox_answers_as_proxmox_did() {
    let mut found = BTreeMap::new();
    let files = WalkDir::new(folder()).into_iter().map(|entry| entry.unwrap().into_path());
    let recordings: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect();
    assert!(!recordings.is_empty(), "there is no recording");
    for path in recordings {
        let scenario = path.strip_prefix(folder()).unwrap().with_extension("");
        let differences = differences(&Recording::load(&path)).into_iter();
        found.extend(differences.map(|(name, example)| (format!("{}: {name}", scenario.display()), example)));
    }

    let list = folder().join("known-differences.txt");
    if std::env::var_os("PXCTL_BLESS").is_some() {
        found.iter().for_each(|(name, example)| eprintln!("{name}: {example}"));
        std::fs::write(&list, found.keys().map(|name| format!("{name}\n")).collect::<String>()).unwrap();
    }
    let known = std::fs::read_to_string(list).unwrap();
    let known: BTreeSet<&str> = known.lines().collect();
    let new = found.iter().filter(|(name, _)| !known.contains(name.as_str()));
    let mut complaints: Vec<String> = new.map(|(name, example)| format!("{name}: {example}")).collect();
    let gone = known.iter().filter(|name| !found.contains_key(**name));
    complaints.extend(gone.map(|name| format!("{name}: differs no longer, so take it out of known-differences.txt")));
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}
