//! Running a command in a VM, through its guest agent.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::command::{Command, Ended, failed};
use crate::pve::{ApiErrorKind, Error, Json, JsonExt, Request, Result};
use crate::resource::Reader;

pub const LONGEST_INPUT: usize = 64 << 10;

pub const NOT_ON_WINDOWS: &str = "Proxmox cannot pass Windows `env`, or `args` beyond ASCII; put those in `stdin`";

/// Proxmox loses the agent's report that a program is missing, and with it the proof that nothing ran. A shell's is an
/// exit code.
const DIRECTLY: [&str; 4] = ["/bin/sh", "-c", "exec \"$@\"", "sh"];
const WITH_PRELUDE: [&str; 4] = ["/bin/sh", "-c", "nl='\n'; IFS= read -r line; eval \"$line\"; exec \"$@\"", "sh"];

/// The VM that a command runs in.
#[derive(Clone)]
pub struct Vm {
    /// In the API.
    pub path: String,
    pub is_windows: bool,
}

/// The first line of input, with what cannot go on the command line. Returns `None` if there is no such thing.
///
/// Proxmox passes no environment, and the agent logs each command line. Proxmox also cuts short a command line that is
/// not ASCII, after which the agent no longer answers.
pub fn prelude(words: &[&str], env: &BTreeMap<String, String>) -> Option<String> {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''").replace('\n', "'\"$nl\"'"));
    let mut statements = Vec::new();
    if !is_ascii(words) {
        statements.push(format!("set -- {}", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")));
    }
    if !env.is_empty() {
        let assignments: Vec<String> = env.iter().map(|(name, value)| format!("{name}={}", quoted(value))).collect();
        statements.push(format!("export {}", assignments.join(" ")));
    }
    (!statements.is_empty()).then(|| statements.join("; ") + "\n")
}

fn is_ascii(words: &[&str]) -> bool {
    words.iter().all(|word| word.is_ascii())
}

/// What the agent is asked to start.
struct Invocation<'a> {
    words: Vec<&'a str>,
    input: Option<String>,
}

fn through_shell<'a>(words: &[&'a str], env: &BTreeMap<String, String>, stdin: Option<&str>) -> Invocation<'a> {
    let Some(prelude) = prelude(words, env) else {
        return Invocation { words: [&DIRECTLY, words].concat(), input: stdin.map(str::to_owned) };
    };
    let on_command_line = if is_ascii(words) { words } else { &[] };
    Invocation { words: [&WITH_PRELUDE, on_command_line].concat(), input: Some(prelude + stdin.unwrap_or_default()) }
}

/// Proxmox takes each character of input and output for one byte.
fn as_bytes(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

fn stream(status: &Json, name: &str) -> Vec<u8> {
    status.get(name).and_then(JsonExt::as_text).unwrap_or_default().chars().map(|byte| byte as u8).collect()
}

async fn start(reader: &Reader, vm: &Vm, command: &Command) -> Result<u64> {
    let words: Vec<&str> = [&command.program].into_iter().chain(&command.arguments).map(String::as_str).collect();
    let invocation = if !vm.is_windows {
        through_shell(&words, &command.env, command.stdin.as_deref())
    } else if prelude(&words, &command.env).is_none() {
        Invocation { words, input: command.stdin.clone() }
    } else {
        return Err(failed(NOT_ON_WINDOWS));
    };
    let request = Request::post(format!("{}/agent/exec", vm.path))
        .with_all(invocation.words.into_iter().map(|word| ("command".to_owned(), word.to_owned())))
        .with_some("input-data", invocation.input.as_deref().map(as_bytes));
    match reader.envelope(&request).await {
        Ok(reply) => reply["data"].integer("pid").ok_or_else(|| Error::other("the agent named no process")),
        // The agent may have got a request that went unanswered, so that must not be sent again.
        Err(error) if matches!(error.kind(), None | Some(ApiErrorKind::TimedOut)) => {
            Err(Error::other(format!("it may or may not have started: {error}")))
        }
        Err(error) => Err(failed(format!("it could not be started: {error}"))),
    }
}

pub async fn run(reader: &Reader, vm: &Vm, command: &Command) -> Result<Ended> {
    let (pid, began) = (start(reader, vm, command).await?, Instant::now());
    let status = loop {
        // An agent that is busy fails to answer now and then.
        let trouble = match reader.query(format!("{}/agent/exec-status", vm.path), "pid", pid).await {
            Ok(status) if status.flag("exited") => break status,
            Ok(_) => String::new(),
            Err(error) if error.is_missing() || error.is_forbidden() => {
                return Err(Error::other(format!("its end could not be seen: {error}")));
            }
            Err(error) => format!(" ({error})"),
        };
        if began.elapsed() >= command.timeout {
            let limit = humantime::format_duration(command.timeout);
            return Err(Error::other(format!("it did not finish within {limit}, and may still be running{trouble}")));
        }
        tokio::time::sleep((began.elapsed() / 5).clamp(Duration::from_millis(50), Duration::from_secs(3))).await;
    };
    let failure = match (status.integer("exitcode"), status.integer("signal")) {
        (Some(0), _) => None,
        (Some(code), _) => Some(format!("exited with {code}")),
        (None, Some(signal)) => return Err(Error::other(format!("signal {signal} ended it"))),
        (None, None) => Some("failed".to_owned()),
    };
    let (stdout, stderr) = (stream(&status, "out-data"), stream(&status, "err-data"));
    Ok(Ended { failure, stdout, stderr, is_cut: status.flag("out-truncated") })
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Stdio;

    use super::*;

    #[test]
    fn arguments_variables_and_input_reach_the_program_as_text() {
        let value = " it's $(id) `id` \\n \"ü\"\nsecond\n";
        let env = BTreeMap::from([("nl".to_owned(), "own".to_owned()), ("value".to_owned(), value.to_owned())]);
        for (argument, env) in [("a; b", &env), (value, &env), (value, &BTreeMap::new()), ("", &BTreeMap::new())] {
            let words = ["sh", "-c", r#"printf '%s|%s|' "$value" "$1"; cat"#, "sh", argument];
            let Invocation { words, input } = through_shell(&words, env, Some("rest\n"));
            assert!(is_ascii(&words));
            let mut shell = std::process::Command::new(words[0]);
            let mut child = shell.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            child.stdin.take().unwrap().write_all(input.unwrap().as_bytes()).unwrap();
            assert_eq!(
                String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
                format!("{}|{argument}|rest\n", env.get("value").map_or("", String::as_str))
            );
        }
    }
}
