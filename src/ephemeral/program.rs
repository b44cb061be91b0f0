//! Running a program that prints a secret.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Environment, MOST_BYTES, duration};
use crate::resource::machine;
use crate::schema::{Attributes, Field, Problem, Type};

/// Why a program gave no output.
pub struct Failure {
    /// Completes "the program …".
    pub what: String,
    /// The start of what it wrote to stderr, if anything.
    pub stderr: Option<String>,
}

pub fn timeout_field() -> Field {
    Field::new("timeout", Type::TEXT, "How long it may take.").default("30s")
}

pub fn timeout(attributes: &Attributes) -> Result<Duration, Problem> {
    duration(attributes, "timeout", Duration::from_secs(30))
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

/// Runs a program in `folder`, and returns its output. It gets pxctl's environment without the withheld variables.
pub async fn run(
    arguments: &[String],
    folder: &Path,
    environment: &Environment,
    limit: Duration,
) -> Result<Vec<u8>, Failure> {
    let finish = async {
        let mut command = machine::program(&arguments[0], &arguments[1..], folder, environment.withheld_variables);
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (output, stderr) = tokio::try_join!(drain(child.stdout.take()), drain(child.stderr.take()))?;
        std::io::Result::Ok((child.wait().await?, output, stderr))
    };
    let (what, stderr) = match tokio::time::timeout(limit, finish).await {
        Ok(Ok((status, output, _))) if status.success() => return Ok(output),
        Ok(Ok((status, _, stderr))) => (format!("failed with {status}"), stderr),
        Ok(Err(error)) => (format!("could not be run: {error}"), Vec::new()),
        Err(_) => (format!("did not finish within {}", humantime::format_duration(limit)), Vec::new()),
    };
    let stderr: String = String::from_utf8_lossy(&stderr).trim().chars().take(600).collect();
    Err(Failure { what, stderr: Some(stderr).filter(|text| !text.is_empty()) })
}
