//! Running a command on this machine.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use super::command::{Command, Ended, failed};
use crate::kinds::local::disk::LARGEST;
use crate::pve::{Error, Result};
use crate::resource::machine::{self, Machine};

/// The end of what was written to `file`, and whether there was more.
fn written(mut file: File) -> io::Result<(Vec<u8>, bool)> {
    let skipped = file.metadata()?.len().saturating_sub(LARGEST);
    file.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    file.take(LARGEST).read_to_end(&mut bytes)?;
    Ok((bytes, skipped > 0))
}

pub async fn run(machine: &Machine, command: &Command) -> Result<Ended> {
    // Its output goes to files without a name. A pipe would stay open for as long as any daemon that it starts.
    let start = || {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let child = machine::program(&command.program, &command.arguments, &command.folder, machine.withheld_variables)
            .envs(&command.env)
            .stdin(Stdio::piped())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        io::Result::Ok((child, stdout, stderr))
    };
    let (mut child, stdout, stderr) = start().map_err(|error| failed(format!("it could not be started: {error}")))?;
    if let Some((mut pipe, text)) = child.stdin.take().zip(command.stdin.clone()) {
        // A program is free to leave its input unread.
        tokio::spawn(async move { pipe.write_all(text.as_bytes()).await });
    }
    let lost = |error: io::Error| Error::other(format!("its end could not be seen: {error}"));
    let failure = match tokio::time::timeout(command.timeout, child.wait()).await {
        Ok(status) => match status.map_err(lost)?.code() {
            Some(0) => None,
            Some(code) => Some(format!("exited with {code}")),
            // Ctrl-C reaches the program too, and leaves as little known of it as a kill does.
            None => return Err(Error::other("a signal ended it")),
        },
        Err(_) => {
            child.kill().await.map_err(lost)?;
            Some(format!("did not finish within {}, and was stopped", humantime::format_duration(command.timeout)))
        }
    };
    let ((stdout, is_cut), (stderr, _)) = (written(stdout).map_err(lost)?, written(stderr).map_err(lost)?);
    Ok(Ended { failure, stdout, stderr, is_cut })
}
