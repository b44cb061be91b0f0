//! Reading what belongs to the whole cluster.

use serde_json::Value;

use super::{Recorder, Result, edit_rows, for_each};
use crate::sandbox::api::{SECTIONS, Shape};
use crate::sandbox::capture::Read;
use crate::sandbox::capture::rows::{rows, text};

/// The sections whose listing lacks options.
const WITH_DETAILS: [&str; 2] = ["/access/domains", "/cluster/metrics/server"];

/// Records what the other reads depend on, and returns the cluster's listing.
pub async fn overview(recorder: &Recorder<'_>) -> Result<Value> {
    recorder.columns(Read::of("/version"), &["version", "repoid"]).await?;
    recorder.get("/storage").await?;
    recorder.trimmed(Read::of("/cluster/resources"), trim_resources).await
}

fn trim_resources(listing: &mut Value) {
    edit_rows(listing, |row| {
        let kept: &[&str] = match row.get("type").and_then(Value::as_str) {
            Some("qemu" | "lxc") => &["vmid", "pool", "hastate", "name", "template", "lock", "tags"],
            Some("node") => &["maxcpu", "maxmem", "mem"],
            Some("storage") => &["storage", "maxdisk", "disk"],
            _ => &["id"],
        };
        row.retain(|column, _| {
            kept.contains(&column.as_str()) || matches!(column.as_str(), "type" | "node" | "status")
        });
    });
}

pub async fn record(recorder: &Recorder<'_>) -> Result {
    let plain = [
        "/access/acl",
        "/access/permissions",
        "/cluster/ha/resources",
        "/cluster/nextid",
        "/cluster/replication",
        "/cluster/status",
        "/cluster/notifications/matchers",
        "/cluster/notifications/endpoints/gotify",
        "/cluster/notifications/endpoints/sendmail",
        "/cluster/notifications/endpoints/smtp",
        "/cluster/notifications/endpoints/webhook",
    ];
    for_each(plain, async |path| recorder.get(path).await.map(drop)).await?;
    recorder.read(Read::of("/access/users").with("full", 1)).await?;
    recorder.columns(Read::of("/cluster/acme/challenge-schema"), &["id"]).await?;
    let node_status = |status: &mut Value| *status = status["manager_status"]["node_status"].clone();
    recorder.trimmed(Read::of("/cluster/ha/status/manager_status"), node_status).await?;
    sections(recorder).await?;
    pools(recorder).await?;
    acme_accounts(recorder).await?;
    recorder.firewall_with_names("/cluster").await?;
    recorder.with_details("/cluster/firewall/groups", "group").await?;
    sdn(recorder).await
}

/// A section that is added to the sandbox is read here too.
async fn sections(recorder: &Recorder<'_>) -> Result {
    let major = recorder.recording().major();
    let of_cluster = SECTIONS.iter().filter(|section| !section.path.starts_with("/nodes/"));
    let unread = of_cluster.filter(|section| section.since <= major && section.path != "/storage");
    for_each(unread, async |section| match section.shape {
        Shape::Collection { id } if WITH_DETAILS.contains(&section.path) => {
            recorder.with_details(section.path, id).await
        }
        _ => recorder.get(section.path).await.map(drop),
    })
    .await
}

async fn pools(recorder: &Recorder<'_>) -> Result {
    let trim = |details: &mut Value| {
        for members in details.as_array_mut().into_iter().flatten().filter_map(|pool| pool.get_mut("members")) {
            edit_rows(members, |row| row.retain(|column, _| matches!(column.as_str(), "type" | "vmid" | "storage")));
            members.as_array_mut().into_iter().for_each(|rows| rows.sort_by_cached_key(Value::to_string));
        }
    };
    for_each(rows(&recorder.get("/pools").await?), async |pool| {
        recorder.trimmed(Read::of("/pools").with("poolid", text(pool, "poolid")), trim).await.map(drop)
    })
    .await
}

async fn acme_accounts(recorder: &Recorder<'_>) -> Result {
    let trim = |details: &mut Value| {
        *details = serde_json::json!({
            "contact": details["account"]["contact"], "directory": details["directory"], "tos": details["tos"],
        });
    };
    for_each(rows(&recorder.get("/cluster/acme/account").await?), async |account| {
        recorder.trimmed(Read::of(format!("/cluster/acme/account/{}", text(account, "name"))), trim).await.map(drop)
    })
    .await
}

/// Records a listing as it is staged, and as it differs from what runs. Returns the latter.
async fn staged_and_pending(recorder: &Recorder<'_>, path: &str) -> Result<Value> {
    recorder.get(path).await?;
    recorder.read(Read::of(path).with("pending", 1)).await
}

async fn sdn(recorder: &Recorder<'_>) -> Result {
    staged_and_pending(recorder, "/cluster/sdn/zones").await?;
    staged_and_pending(recorder, "/cluster/sdn/controllers").await?;
    if recorder.recording().major() >= 9 {
        staged_and_pending(recorder, "/cluster/sdn/fabrics/all").await?;
    }
    recorder.get("/cluster/sdn/ipams/pve/status").await?;
    for_each(rows(&staged_and_pending(recorder, "/cluster/sdn/vnets").await?), async |vnet| {
        let (path, state) = (format!("/cluster/sdn/vnets/{}", text(vnet, "vnet")), text(vnet, "state"));
        if state != "deleted" {
            staged_and_pending(recorder, &format!("{path}/subnets")).await?;
        }
        if state != "new" {
            recorder.firewall(&path).await?;
        }
        Ok(())
    })
    .await
}
