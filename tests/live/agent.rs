//! Holds the sandbox's guest agent to what a real one answered, in `tests/recordings/agent.json`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::Settings;
use crate::sandbox::Sandbox;

#[derive(Deserialize)]
struct Recording {
    /// The hook that gives a simulated guest the files and the programs of the real one.
    guest: Value,
    exchanges: Vec<Exchange>,
}

#[derive(Deserialize)]
struct Exchange {
    call: String,
    #[serde(default)]
    with: Vec<String>,
    reply: Value,
}

/// A reply as it was recorded: with `PID` for a process, and with the length of a long file in place of its text.
fn recorded(status: u16, mut body: Value) -> Value {
    if status != 200 {
        let mut refusal = json!({ "status": status });
        for name in ["message", "errors"].into_iter().filter(|name| !body[name].is_null()) {
            refusal[name] = body[name].clone();
        }
        return refusal;
    }
    let mut data = body["data"].take();
    if let Some(pid) = data.get_mut("pid") {
        *pid = json!("PID");
    }
    if let Some(length) = data["content"].as_str().map(str::len).filter(|length| *length > 1000) {
        data["content"] = json!(length);
    }
    data
}

#[test]
fn the_sandboxs_agent_answers_as_a_real_one_did_in_a_replay() {
    let recording: Recording = serde_json::from_str(include_str!("../recordings/agent.json")).unwrap();
    let settings = [("VMIDS", "9200-9209"), ("PREFIX", "pxt"), ("STORAGE", "local")];
    let sandbox = Sandbox::start(9, 1, Settings::from(settings.map(|(name, value)| (name.into(), value.into()))));
    let cluster = &sandbox.cluster;
    cluster.try_call("POST /nodes/pve1/qemu vmid=9202 agent=1 scsi0=local:1 ide2=local:cloudinit start=1").unwrap();
    sandbox.hook("guests/9202", &recording.guest);
    let mut pid = String::new();
    for Exchange { call, with, reply } in &recording.exchanges {
        let (method, path) = call.split_once(' ').unwrap();
        let with: Vec<String> = with.iter().map(|param| param.replace("PID", &pid)).collect();
        let params: Vec<_> = with.iter().map(|param| param.split_once('=').unwrap()).collect();
        let request = cluster.api_request(method, &format!("/nodes/pve1/qemu/9202/{path}"), &params);
        let answer = cluster.with_token(request).send().unwrap();
        let (status, body) = (answer.status().as_u16(), answer.json::<Value>().unwrap_or_default());
        if let Some(started) = body["data"].get("pid") {
            pid = started.to_string();
        }
        assert_eq!(&recorded(status, body), reply, "{call} {with:?}");
    }
}
