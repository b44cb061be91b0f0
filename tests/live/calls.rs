//! Scenarios without pxctl: scripts of API calls, whose recordings hold the sandbox to what Proxmox does.
//!
//! A line is `METHOD PATH key=value …`, after a `!` if the call or its task has to fail. `\n` is a line feed, and
//! `%ARCHIVE` the newest archive in the last listing that had one.

use serde_json::Value;

use crate::suite::{Outcome, Scenario};
use crate::trial::{Skip, Trial};

const SCRIPTS: [(&str, &str); 3] = [
    ("snapshots", include_str!("calls/snapshots.txt")),
    ("vm_backups", include_str!("calls/vm_backups.txt")),
    ("container_backups", include_str!("calls/container_backups.txt")),
];

pub fn scenarios() -> impl Iterator<Item = Scenario> {
    SCRIPTS.into_iter().map(|(name, script)| Scenario::new(format!("calls/{name}"), move |trial| play(trial, script)))
}

/// The scripts keep disks and archives on one storage of files, and restore on a second node.
fn check_fitness(trial: &Trial) -> Outcome {
    let storage = trial.call("GET /nodes/%NODE/storage/%FILES/status");
    let takes = |content| storage["content"].as_str().unwrap().contains(content);
    if trial.nodes.len() < 2 || storage["shared"] != 1 || !["images", "rootdir", "backup"].into_iter().all(takes) {
        return Err(Skip("it takes two nodes, and PXCTL_LIVE_FILES shared and open to disks and backups".into()));
    }
    Ok(())
}

fn newest_archive(listing: &Value) -> Option<String> {
    let archives = listing.as_array()?.iter().filter(|row| row["content"] == "backup");
    Some(archives.max_by_key(|row| row["ctime"].as_u64())?["volid"].as_str()?.to_owned())
}

fn play(trial: &Trial, script: &str) -> Outcome {
    trial.needs_all_in(script)?;
    check_fitness(trial)?;
    trial.will_back_up()?;
    let mut archive = String::new();
    for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let call = trial.fill(&line.trim_start_matches("! ").replace("%ARCHIVE", &archive));
        let words: Vec<String> = call.split(' ').map(|word| word.replace(r"\n", "\n")).collect();
        let params: Vec<_> = words[2..].iter().map(|pair| pair.split_once('=').unwrap()).collect();
        match (trial.cluster.send(&words[0], &words[1], &params), line.starts_with('!')) {
            (Ok(reply), false) => archive = newest_archive(&reply).unwrap_or(archive),
            (Err(_), true) => {}
            (Ok(_), true) => trial.fail(format!("{call} succeeded")),
            (Err(error), false) => trial.fail(error),
        }
    }
    trial.note_made_by_hand();
    Ok(())
}
