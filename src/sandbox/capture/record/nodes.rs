//! Reading each node that is online, and what its storages hold.

use serde_json::Value;

use super::{Recorder, Result, for_each};
use crate::sandbox::capture::Read;
use crate::sandbox::capture::rows::{options, rows, text};
use crate::sandbox::state::storage::Storage;

/// Sorted, since Proxmox lists them in any order, and the same cluster should give the same file.
pub fn online(overview: &Value) -> Vec<String> {
    let nodes = rows(overview).iter().filter(|row| row["type"] == "node" && row["status"] != "offline");
    let mut names: Vec<String> = nodes.map(|row| text(row, "node")).collect();
    names.sort();
    names
}

pub async fn record(recorder: &Recorder<'_>, overview: &Value) -> Result {
    let nodes = online(overview);
    for_each(&nodes, async |node| settings(recorder, &format!("/nodes/{node}")).await).await?;
    for_each(&nodes, async |node| hardware(recorder, &format!("/nodes/{node}")).await).await?;
    let storages = recorder.recording().get("/storage").clone();
    for_each(rows(&storages), async |row| storage(recorder, row, &nodes).await).await?;
    // Ceph's pools are the cluster's, and any node that has Ceph lists them.
    for node in &nodes {
        let pools = recorder.get(format!("/nodes/{node}/ceph/pool")).await?;
        recorder.get(format!("/nodes/{node}/ceph/rules")).await?;
        if !pools.is_null() {
            break;
        }
    }
    Ok(())
}

async fn settings(recorder: &Recorder<'_>, node: &str) -> Result {
    let parts = ["certificates/info", "config", "dns", "hosts", "network", "time"];
    for_each(parts, async |part| recorder.get(format!("{node}/{part}")).await.map(drop)).await?;
    recorder.columns(Read::of(format!("{node}/apt/versions")), &["Package", "CurrentState"]).await?;
    recorder.columns(Read::of(format!("{node}/apt/repositories")), &["files"]).await?;
    recorder.firewall(node).await
}

async fn hardware(recorder: &Recorder<'_>, node: &str) -> Result {
    let parts =
        ["capabilities/qemu/cpu", "capabilities/qemu/machines", "disks/directory", "disks/lvm", "disks/lvmthin"];
    for_each(parts, async |part| recorder.get(format!("{node}/{part}")).await.map(drop)).await?;
    if recorder.recording().major() >= 9 {
        recorder.get(format!("{node}/capabilities/qemu/migration")).await?;
    }
    recorder.read(Read::of(format!("{node}/hardware/pci")).with("pci-class-blacklist", "")).await?;
    recorder.read(Read::of(format!("{node}/disks/list")).with("include-partitions", 1).with("skipsmart", 1)).await?;
    recorder.with_details(&format!("{node}/disks/zfs"), "name").await
}

/// A shared storage is read through the first node that can list it.
async fn storage(recorder: &Recorder<'_>, row: &Value, nodes: &[String]) -> Result {
    let definition = Storage { options: options(row, &[]), ..Storage::default() };
    for node in nodes.iter().filter(|node| definition.is_enabled() && definition.is_on(node)) {
        let base = format!("/nodes/{node}/storage/{}", text(row, "storage"));
        let kept = ["volid", "content", "format", "size", "ctime", "vmid", "notes", "protected", "subtype"];
        let content = recorder.columns(Read::of(format!("{base}/content")), &kept).await?;
        let images = rows(&content).iter().filter(|file| file["content"] == "import" && definition.has_files());
        for_each(images, async |file| image(recorder, &base, &text(file, "volid")).await).await?;
        if definition.is_shared() && !content.is_null() {
            break;
        }
    }
    Ok(())
}

/// What a disk that is imported from this file will be like.
async fn image(recorder: &Recorder<'_>, storage: &str, volid: &str) -> Result {
    let name = volid.split_once(':').map_or(volid, |(_, name)| name);
    if name.ends_with(".ova") {
        recorder.read(Read::of(format!("{storage}/import-metadata")).with("volume", name)).await?;
    } else if name.ends_with(".qcow2") || name.ends_with(".vmdk") {
        recorder.columns(Read::of(format!("{storage}/content/{volid}")), &["size"]).await?;
    }
    Ok(())
}
