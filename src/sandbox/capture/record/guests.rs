//! Reading each guest, and finding those that the caller cannot see.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::{Recorder, Result, for_each, nodes};
use crate::sandbox::capture::Read;
use crate::sandbox::capture::rows::{rows, spelled, text, vmid};

/// How many VMIDs are asked about for a caller that may not see every guest.
const PROBES: usize = 100;

pub async fn record(recorder: &Recorder<'_>, overview: &Value) -> Result {
    let online = nodes::online(overview);
    for_each(&online, async |node| {
        let kept = ["vmid", "status", "qmpstatus", "pid"];
        recorder.columns(Read::of(format!("/nodes/{node}/qemu")).with("full", 1), &kept).await?;
        recorder.columns(Read::of(format!("/nodes/{node}/lxc")), &kept).await.map(drop)
    })
    .await?;
    let listed = recorder.recording().listed_guests().cloned().collect::<Vec<_>>();
    let reachable = listed.iter().filter(|row| online.contains(&text(row, "node")));
    for_each(reachable, async |row| guest(recorder, &path_of(row)).await).await
}

pub fn path_of(listed: &Value) -> String {
    format!("/nodes/{}/{}/{}", text(listed, "node"), text(listed, "type"), text(listed, "vmid"))
}

/// Drops the rows whose `column` is `value`.
fn without(column: &'static str, value: &'static str) -> impl FnOnce(&mut Value) {
    move |data| data.as_array_mut().into_iter().for_each(|rows| rows.retain(|row| row[column] != value))
}

async fn guest(recorder: &Recorder<'_>, path: &str) -> Result {
    let config = format!("{path}/pending");
    if recorder.trimmed(Read::of(&config), without("key", "digest")).await?.is_null() {
        // Without its config, nothing else about the guest is known either.
        let refusals = &mut recorder.recording().refusals;
        if let Some(refusal) = refusals.remove(&config) {
            refusals.insert(path.to_owned(), refusal);
        }
        return Ok(());
    }
    let snapshots = recorder.trimmed(Read::of(format!("{path}/snapshot")), without("name", "current")).await?;
    for snapshot in rows(&snapshots) {
        recorder.get(format!("{path}/snapshot/{}/config", text(snapshot, "name"))).await?;
    }
    recorder.firewall_with_names(path).await
}

async fn probe(recorder: &Recorder<'_>, vmids: impl IntoIterator<Item = u32>, most: usize) -> Result {
    let listed: BTreeSet<u32> = recorder.recording().listed_guests().filter_map(vmid).collect();
    let unlisted = vmids.into_iter().filter(|vmid| !listed.contains(vmid)).take(most);
    for_each(unlisted, async |vmid| recorder.read(Read::of("/cluster/nextid").with("vmid", vmid)).await.map(drop)).await
}

/// An entry of the ACL can hide one guest from a caller that sees all others.
pub async fn find_hidden(recorder: &Recorder<'_>) -> Result {
    let named = |entry: &Value| text(entry, "path").strip_prefix("/vms/")?.parse().ok();
    let vmids: BTreeSet<u32> = recorder.recording().rows("/access/acl").iter().filter_map(named).collect();
    probe(recorder, vmids, usize::MAX).await
}

pub async fn probe_range(recorder: &Recorder<'_>, range: Option<RangeInclusive<u32>>) -> Result {
    let lowest = spelled(recorder.recording().get("/cluster/nextid")).parse().unwrap_or(100);
    probe(recorder, range.unwrap_or(lowest..=999_999_999), PROBES).await
}
