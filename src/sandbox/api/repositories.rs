//! A node's APT repositories. No package is ever fetched from them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::call::{Answer, Call, data, nothing, sparse};
use super::router::{Route, get, post, put};
use super::sections::{check_digest, digest};
use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::node_settings::Repository;

const CHANNELS: [&str; 3] = ["enterprise", "no-subscription", "test"];

pub fn routes() -> Vec<Route> {
    let path = "/nodes/{node}/apt/repositories";
    let routes = [
        get(path, index),
        put(path, add).takes("!handle digest:text(..80)"),
        post(path, change).takes("!path !index:int enabled:bool digest:text(..80)"),
    ];
    routes.map(|route| route.needs_by_method("/nodes/{node}", "Sys.Audit", "Sys.Modify").without_quorum()).into()
}

fn suite(major: u8) -> &'static str {
    if major < 9 { "bookworm" } else { "trixie" }
}

/// Each standard repository by its handle, as adding it would write it.
fn standard(major: u8) -> Vec<(String, Repository)> {
    let releases: &[&str] = if major < 9 { &["quincy", "reef", "squid"] } else { &["squid", "tentacle"] };
    let file = |name: &str| format!("/etc/apt/sources.list.d/{name}.{}", if major < 9 { "list" } else { "sources" });
    let entry = |path: String, channel: &str, folder: &str, component: String| {
        let server = if channel == "enterprise" { "https://enterprise" } else { "http://download" };
        let uri = format!("{server}.proxmox.com/debian/{folder}");
        Repository { path, uri, components: vec![component], enabled: true }
    };
    let mut all = Vec::new();
    for channel in CHANNELS {
        let path = match channel {
            "enterprise" => file("pve-enterprise"),
            _ if major < 9 => "/etc/apt/sources.list".to_owned(),
            _ => file("proxmox"),
        };
        let component = if channel == "test" && major < 9 { "pvetest".to_owned() } else { format!("pve-{channel}") };
        all.push((channel.to_owned(), entry(path, channel, "pve", component)));
    }
    for (release, channel) in releases.iter().flat_map(|release| CHANNELS.map(|channel| (release, channel))) {
        let folder = format!("ceph-{release}");
        all.push((format!("{folder}-{channel}"), entry(file("ceph"), channel, &folder, channel.to_owned())));
    }
    all
}

fn provides(entry: &Repository, standard: &Repository) -> bool {
    entry.uri.trim_end_matches('/') == standard.uri
        && standard.components.iter().all(|it| entry.components.contains(it))
}

/// A new installation has the enterprise repositories.
fn entries(cluster: &Cluster, node: &str) -> Result<Vec<Repository>> {
    let ceph = if cluster.major < 9 { "ceph-quincy-enterprise" } else { "ceph-squid-enterprise" };
    let installed = standard(cluster.major).into_iter().filter(|(handle, _)| handle == "enterprise" || handle == ceph);
    let stored = cluster.reach(node)?.settings.repositories.clone();
    Ok(stored.unwrap_or_else(|| installed.map(|(_, entry)| entry).collect()))
}

fn index(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let entries = entries(cluster, call.node())?;
    let file_type = |path: &str| if path.ends_with(".list") { "list" } else { "sources" };
    let mut files: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for Repository { path, uri, components, enabled } in &entries {
        files.entry(path).or_default().push(json!({
            "Types": ["deb"], "URIs": [uri], "Suites": [suite(cluster.major)], "Components": components,
            "FileType": file_type(path), "Enabled": u8::from(*enabled),
        }));
    }
    let file =
        |(path, all): (&str, Vec<Value>)| json!({ "path": path, "file-type": file_type(path), "repositories": all });
    let status = |(handle, standard): (String, Repository)| {
        let status = entries.iter().filter(|it| provides(it, &standard)).map(|it| u8::from(it.enabled)).max();
        sparse(json!({ "handle": handle, "name": handle, "status": status }))
    };
    data(json!({
        "files": Value::from_iter(files.into_iter().map(file)),
        "standard-repos": Value::from_iter(standard(cluster.major).into_iter().map(status)),
        "errors": [], "infos": [], "digest": digest(json!(entries)),
    }))
}

fn edit(cluster: &mut Cluster, call: &Call, edit: impl FnOnce(&mut Vec<Repository>) -> Result<()>) -> Result<Answer> {
    let mut entries = entries(cluster, call.node())?;
    check_digest(call, &digest(json!(entries)))?;
    edit(&mut entries)?;
    cluster.settings_mut(call.node())?.repositories = Some(entries);
    nothing()
}

/// One that a file has already is switched on.
fn add(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (handle, major) = (call.text("handle"), cluster.major);
    edit(cluster, call, |entries| {
        let (_, wanted) = standard(major).into_iter().find(|(own, _)| own == handle).ok_or_else(|| {
            failure!("no standard repository for handle '{handle}' on host product 'pve' and suite '{}'", suite(major))
        })?;
        match entries.iter_mut().find(|entry| provides(entry, &wanted)) {
            Some(entry) => entry.enabled = true,
            None => entries.push(wanted),
        }
        Ok(())
    })
}

fn change(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let (path, index) = (call.text("path"), call.text("index"));
    edit(cluster, call, |entries| {
        refuse_if!(entries.iter().all(|entry| entry.path != path), "invalid path - {path}");
        let entry = call.number("index").and_then(|index| entries.iter_mut().filter(|it| it.path == path).nth(index));
        let entry = entry.ok_or_else(|| failure!("invalid index - {index}"))?;
        entry.enabled = call.optional_flag("enabled").unwrap_or(entry.enabled);
        Ok(())
    })
}
