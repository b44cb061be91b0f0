//! The guest agent's commands and files.
//!
//! Proxmox takes and gives the bytes of input, output and files as the characters U+0000 to U+00FF.

use serde_json::json;

use crate::sandbox::api::call::{Answer, Call, data, sparse};
use crate::sandbox::api::router::{Route, get, post};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::agent::{Execution, GuestFile};
use crate::sandbox::state::guest::{Guest, is_cdrom, volume_of};

pub const AUDIT: &str = "VM.GuestAgent.Audit|VM.GuestAgent.Unrestricted";
const FILE_READ: &str = "VM.GuestAgent.FileRead|VM.GuestAgent.Unrestricted";
const UNRESTRICTED: &str = "VM.GuestAgent.Unrestricted";

const LONGEST_READ: usize = 16 << 20;
const FIRST_PID: u32 = 1000;

/// The file that cloud-init writes when it has finished, and what it holds after a success.
const CLOUD_INIT_RESULT: (&str, &str) = (
    "/run/cloud-init/result.json",
    "{\n \"v1\": {\n  \"datasource\": \"DataSourceNoCloud [seed=/dev/sr0]\",\n  \"errors\": []\n }\n}\n",
);

pub fn routes() -> Vec<Route> {
    let path = |call: &str| format!("/nodes/{{node}}/qemu/{{vmid}}/agent/{call}");
    vec![
        post(&path("ping"), ping).without_quorum(),
        post(&path("exec"), exec).takes("!command input-data:text(..65536)").without_quorum(),
        get(&path("exec-status"), exec_status).takes("!pid:int"),
        get(&path("file-read"), file_read).takes("!file"),
    ]
}

/// The VM, if its agent answers. Version 8 has one privilege for all that version 9 splits up.
pub fn reach<'a>(cluster: &'a Cluster, call: &Call, privileges: &str) -> Result<&'a Guest> {
    let privileges = if cluster.major == 8 { "VM.Monitor" } else { privileges };
    cluster.require(&call.caller, &format!("/vms/{}", call.vmid()), privileges)?;
    let vm = call.guest(cluster)?;
    refuse_if!(vm.get("agent").is_none(), "No QEMU guest agent configured");
    refuse_if!(!vm.is_running(), "{} is not running", vm.title());
    let is_stuck = cluster.conditions.agents.get(&vm.vmid).is_some_and(|agent| agent.is_stuck);
    let is_silent = is_stuck || cluster.conditions.silent_agents.contains(&vm.vmid);
    refuse_if!(
        !vm.has_agent() || !vm.has_operating_system() || vm.is_paused() || is_silent,
        "QEMU guest agent is not running"
    );
    Ok(vm)
}

fn as_characters(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

fn as_bytes(characters: &str) -> Result<Vec<u8>> {
    let byte = |character| u8::try_from(character).map_err(|_| failure!("Wide character in subroutine entry"));
    characters.chars().map(byte).collect()
}

/// Proxmox sends the agent as many bytes as its request has characters. One too few costs only the final line feed.
/// After more, the agent waits for the rest until it is restarted.
fn transmit(cluster: &mut Cluster, vmid: u32, name: &str, text: &str) -> Result<()> {
    if text.len() - text.chars().count() > 1 {
        cluster.conditions.agents.entry(vmid).or_default().is_stuck = true;
        return Err(failure!("VM {vmid} qga command '{name}' failed - got timeout"));
    }
    let is_blocked = cluster.conditions.agents.get(&vmid).is_some_and(|agent| agent.blocked_calls.contains(name));
    refuse_if!(is_blocked, "Agent error: Command {name} has been disabled");
    Ok(())
}

fn ping(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    reach(cluster, call, AUDIT)?;
    data(json!({ "result": {} }))
}

fn exec(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vmid = reach(cluster, call, UNRESTRICTED)?.vmid;
    let input = as_bytes(call.text("input-data"))?;
    let words: Vec<String> = call.text("command").split('\0').map(Into::into).collect();
    transmit(cluster, vmid, "guest-exec", call.text("command"))?;

    let agent = cluster.conditions.agents.entry(vmid).or_default();
    let mut behaviour = agent.behaviour(&words);
    if behaviour.missing && words.first() == Some(&behaviour.program) {
        // The agent's message has curly quotes, which Proxmox fails to put into its reply.
        return Err(Error::with_status(596, "Connection timed out"));
    } else if behaviour.missing {
        // Another program, such as a shell, was to start it.
        behaviour.exit = 127;
        behaviour.stderr = format!("sh: 1: exec: {}: not found\n", behaviour.program);
    }
    let pid = FIRST_PID + agent.executed.len() as u32;
    agent.executed.push(Execution { command: words, input: String::from_utf8_lossy(&input).into_owned() });
    agent.processes.insert(pid, behaviour);
    data(json!({ "pid": pid }))
}

/// The agent reports a command's end once, and then forgets it.
fn exec_status(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vmid = reach(cluster, call, UNRESTRICTED)?.vmid;
    transmit(cluster, vmid, "guest-exec-status", "")?;
    let processes = &mut cluster.conditions.agents.entry(vmid).or_default().processes;
    let pid = call.number("pid").unwrap_or(0);
    // QEMU prints `ld` where it means the number.
    let mut process = processes.remove(&pid).ok_or_else(|| failure!("Agent error: PID ld does not exist"))?;
    if process.polls > 0 {
        process.polls -= 1;
        processes.insert(pid, process);
        return data(json!({ "exited": 0 }));
    }
    data(sparse(json!({
        "exited": 1,
        "exitcode": process.signal.is_none().then_some(process.exit),
        "signal": process.signal,
        "out-data": as_characters(&process.stdout),
        "out-truncated": (!process.stdout.is_empty()).then_some(u8::from(process.truncated)),
        "err-data": as_characters(&process.stderr),
        "err-truncated": (!process.stderr.is_empty()).then_some(0),
    })))
}

fn file_read(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let vm = reach(cluster, call, FILE_READ)?;
    let (vmid, path) = (vm.vmid, call.text("file"));
    let has_seed = vm.drives().any(|(_, drive)| is_cdrom(drive) && volume_of(drive) != "none");
    transmit(cluster, vmid, "guest-file-open", path)?;
    let content = match cluster.conditions.agents.get(&vmid).and_then(|agent| agent.files.get(path)) {
        Some(GuestFile::Text(text)) => text.clone(),
        Some(GuestFile::Filler { size }) => "x".repeat(LONGEST_READ.min(*size as usize)),
        None if has_seed && path == CLOUD_INIT_RESULT.0 => CLOUD_INIT_RESULT.1.to_owned(),
        Some(GuestFile::Missing) | None => {
            return Err(failure!("Agent error: failed to open file '{path}' (mode: 'r'): No such file or directory"));
        }
    };
    let mut reply = json!({ "content": as_characters(&content), "bytes-read": content.len() });
    if content.len() == LONGEST_READ {
        reply["truncated"] = json!(1);
    }
    data(reply)
}
