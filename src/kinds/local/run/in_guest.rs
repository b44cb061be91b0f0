//! Running a command in a VM, through its guest agent.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::command::{Command, Ended, failed};
use crate::pve::{ApiErrorKind, Error, Json, JsonExt, Request, Result};
use crate::resource::Reader;

pub const LONGEST_INPUT: usize = 64 << 10;

/// Proxmox passes no environment, and the agent logs each command line. So the variables are the first line of input.
const WITH_ENV: [&str; 4] = ["/bin/sh", "-c", "nl='\n'; IFS= read -r line; eval \"$line\"; exec \"$@\"", "sh"];

/// What the command's first process reads.
pub fn input(env: &BTreeMap<String, String>, stdin: Option<&str>) -> Option<String> {
    if env.is_empty() {
        return stdin.map(str::to_owned);
    }
    let assignment = |(name, value): (&String, &String)| {
        format!(" {name}='{}'", value.replace('\'', r"'\''").replace('\n', "'\"$nl\"'"))
    };
    Some(format!("export{}\n{}", env.iter().map(assignment).collect::<String>(), stdin.unwrap_or_default()))
}

/// Proxmox takes each character for one byte, in both directions.
fn as_bytes(text: &str) -> String {
    text.bytes().map(char::from).collect()
}

fn stream(status: &Json, name: &str) -> Vec<u8> {
    status.get(name).and_then(JsonExt::as_text).unwrap_or_default().chars().map(|byte| byte as u8).collect()
}

async fn start(reader: &Reader, guest: &str, command: &Command) -> Result<u64> {
    let wrapper = WITH_ENV.into_iter().filter(|_| !command.env.is_empty());
    let words = wrapper.chain([&command.program].into_iter().chain(&command.arguments).map(String::as_str));
    let request = Request::post(format!("{guest}/agent/exec"))
        .with_all(words.map(|word| ("command".to_owned(), as_bytes(word))))
        .with_some("input-data", input(&command.env, command.stdin.as_deref()).as_deref().map(as_bytes));
    match reader.envelope(&request).await {
        Ok(reply) => reply["data"].integer("pid").ok_or_else(|| Error::other("the agent named no process")),
        // The agent may have got a request that went unanswered, so that must not be sent again.
        Err(error) if matches!(error.kind(), None | Some(ApiErrorKind::TimedOut)) => {
            Err(Error::other(format!("it may or may not have started: {error}")))
        }
        Err(error) => Err(failed(format!("it could not be started: {error}"))),
    }
}

pub async fn run(reader: &Reader, guest: &str, command: &Command) -> Result<Ended> {
    let (pid, began) = (start(reader, guest, command).await?, Instant::now());
    let status = loop {
        // An agent that is busy fails to answer now and then.
        let trouble = match reader.query(format!("{guest}/agent/exec-status"), "pid", pid).await {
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
    fn variables_and_input_reach_the_program_as_text() {
        let value = " it's $(id) `id` \\n \"ü\"\nsecond\n";
        let env = BTreeMap::from([("nl".to_owned(), "own".to_owned()), ("value".to_owned(), value.to_owned())]);
        let mut shell = std::process::Command::new(WITH_ENV[0]);
        shell.args(&WITH_ENV[1..]).args(["sh", "-c", r#"printf '%s|%s|' "$value" "$1"; cat"#, "sh", "a; b"]);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input(&env, Some("rest\n")).unwrap().as_bytes()).unwrap();
        assert_eq!(
            String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
            format!("{value}|a; b|rest\n")
        );
    }
}
