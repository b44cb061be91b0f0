//! Secrets from this machine. No message here quotes what was read.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::duration;
use crate::model::{Value, decode_text};
use crate::schema::{Attributes, Problem};

const MOST_BYTES: u64 = 16 << 20;

fn text(bytes: Vec<u8>, path: &str) -> Result<Value, Problem> {
    let text = decode_text(&bytes).map_err(|error| Problem::new(path, format!("the secret is not text: {error}")))?;
    let text = text.as_str();
    Ok(text.strip_suffix('\n').map_or(text, |line| line.strip_suffix('\r').unwrap_or(line)).into())
}

pub fn variable(attributes: &Attributes, environment: &HashMap<String, String>) -> Result<Value, Problem> {
    let value = attributes.text("name").and_then(|name| environment.get(name));
    value
        .map(|text| text.as_str().into())
        .ok_or_else(|| Problem::new("name", format!("the environment has no variable {}", attributes.value("name"))))
}

pub fn file(attributes: &Attributes, folder: &Path) -> Result<Value, Problem> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(folder.join(attributes.text("path").unwrap_or_default()));
    match file.and_then(|file| std::io::Read::read_to_end(&mut std::io::Read::take(file, MOST_BYTES + 1), &mut bytes)) {
        Ok(length) if length as u64 > MOST_BYTES => Err(Problem::new("path", "a secret can be 16 MiB at most")),
        Ok(_) => text(bytes, "path"),
        Err(error) => Err(Problem::new("path", format!("cannot read {}: {error}", attributes.value("path")))),
    }
}

pub fn arguments(attributes: &Attributes) -> Result<Vec<String>, Problem> {
    let arguments: Option<Vec<String>> =
        attributes.value("args").as_items().and_then(|items| items.iter().map(Value::to_text).collect());
    let arguments = arguments.filter(|arguments| !arguments.is_empty());
    arguments.ok_or_else(|| Problem::new("args", "`args`: expected a list of strings, the program first"))
}

pub async fn command(attributes: &Attributes, folder: &Path, withheld: &[&str]) -> Result<Value, Problem> {
    let arguments = arguments(attributes)?;
    // What an arbitrary program writes to stderr might be the secret.
    let output = run(&arguments, folder, withheld, duration(attributes, "timeout", 30)?).await;
    text(
        output.map_err(|(why, _)| {
            Problem::new("args", format!("the command {why}")).hint("run it by hand to see its messages")
        })?,
        "args",
    )
}

pub async fn sops(attributes: &Attributes, folder: &Path, withheld: &[&str]) -> Result<Value, Problem> {
    let path = Path::new(".").join(attributes.text("path").unwrap_or_default());
    let arguments = ["sops", "--decrypt", "--output-type", "json", &path.to_string_lossy()].map(str::to_owned);
    let failed = |(why, said): (String, String)| Problem {
        hint: Some(said).filter(|said| !said.is_empty()),
        ..Problem::new("path", format!("sops {why}"))
    };
    let output = run(&arguments, folder, withheld, duration(attributes, "timeout", 30)?).await.map_err(failed)?;
    let document = serde_json::from_slice(&output).map_err(|_| Problem::new("path", "sops did not print JSON"))?;
    Ok(Value::from_json(&document))
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe
        && pipe.take(MOST_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MOST_BYTES
    {
        return Err(std::io::Error::other("it printed more than 16 MiB"));
    }
    Ok(bytes)
}

/// A program's output, or else what went wrong and the start of what it wrote to stderr. It gets pxctl's
/// environment without the `withheld` variables.
async fn run(
    arguments: &[String],
    folder: &Path,
    withheld: &[&str],
    limit: Duration,
) -> Result<Vec<u8>, (String, String)> {
    let folder = std::path::absolute(Path::new(".").join(folder)).unwrap_or_else(|_| folder.to_owned());
    let program = if arguments[0].contains('/') { folder.join(&arguments[0]) } else { arguments[0].clone().into() };
    let finish = async {
        let mut command = tokio::process::Command::new(program);
        command.args(&arguments[1..]).current_dir(&folder).kill_on_drop(true);
        for name in withheld {
            command.env_remove(name);
        }
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (output, said) = tokio::try_join!(drain(child.stdout.take()), drain(child.stderr.take()))?;
        std::io::Result::Ok((child.wait().await?, output, said))
    };
    match tokio::time::timeout(limit, finish).await {
        Ok(Ok((status, output, _))) if status.success() => Ok(output),
        Ok(Ok((status, _, said))) => {
            Err((format!("failed with {status}"), String::from_utf8_lossy(&said).trim().chars().take(600).collect()))
        }
        Ok(Err(error)) => Err((format!("could not be run: {error}"), String::new())),
        Err(_) => Err((format!("did not finish within {}", humantime::format_duration(limit)), String::new())),
    }
}
