//! A node's time zone, hosts and options.

use std::net::IpAddr;

use serde_json::json;

use super::acme;
use super::call::{Answer, Call, data, merged, nothing};
use super::router::{Route, get, post, put};
use super::sections::{check_digest, digest};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::schema::check_format;
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{Map, written_unencoded};

const UTC: &str = "Etc/UTC";

pub fn routes() -> Vec<Route> {
    vec![
        get("/nodes/{node}/time", time).needs("/nodes/{node}", "Sys.Audit"),
        put("/nodes/{node}/time", set_time).takes("!timezone").needs("/nodes/{node}", "Sys.Modify").without_quorum(),
        get("/nodes/{node}/hosts", hosts).needs("/", "Sys.Audit"),
        post("/nodes/{node}/hosts", set_hosts)
            .takes("!data digest:text(..64)")
            .needs("/nodes/{node}", "Sys.Modify")
            .without_quorum(),
        get("/nodes/{node}/config", options).needs("/", "Sys.Audit"),
        put("/nodes/{node}/config", set_options)
            .takes("+node-config delete:list(id) digest:text(..40)")
            .needs("/", "Sys.Modify"),
    ]
}

/// The local time is UTC's, whatever the zone.
fn time(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let zone = cluster.reach(call.node())?.settings.timezone.as_deref().unwrap_or(UTC);
    data(json!({ "timezone": zone, "time": now(), "localtime": now() }))
}

fn set_time(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let zone = call.text("timezone");
    if zone == "host" || zone != UTC && check_format("time-zone", zone).is_err() {
        return Err(Error::parameter("timezone", "No such timezone"));
    }
    cluster.settings_mut(call.node())?.timezone = Some(zone.to_owned()).filter(|zone| zone != UTC);
    nothing()
}

fn hosts_of(cluster: &Cluster, name: &str) -> Result<String> {
    let node = cluster.reach(name)?;
    let installed =
        || format!("127.0.0.1 localhost.localdomain localhost\n{} {name}.sandbox.example {name}\n", node.address());
    Ok(node.settings.hosts.clone().unwrap_or_else(installed))
}

fn hosts(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let text = hosts_of(cluster, call.node())?;
    data(json!({ "digest": digest(json!(text)), "data": text }))
}

fn set_hosts(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    check_digest(call, &digest(json!(hosts_of(cluster, call.node())?)))?;
    for line in call.text("data").lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
        let (address, names) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if address.parse::<IpAddr>().is_err() {
            return Err(Error::parameter("data", format!("Invalid IP '{address}'")));
        }
        let is_foreign = |c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '-';
        if let Some(name) = names.split_whitespace().find(|name| name.contains(is_foreign)) {
            return Err(Error::parameter("data", format!("Invalid Hostname '{name}'")));
        }
    }
    cluster.settings_mut(call.node())?.hosts = Some(call.text("data").to_owned());
    nothing()
}

/// An empty file has no digest.
fn digest_of(options: &Map) -> Option<String> {
    (!options.is_empty()).then(|| digest(json!(options)))
}

fn options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let options = &cluster.reach(call.node())?.settings.options;
    let always = digest_of(options).map_or(json!({}), |digest| json!({ "digest": digest, "description": "" }));
    data(merged(always, cluster.option_group("node-config").row(options)))
}

/// A deletion beats a new value.
fn set_options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let mut options = cluster.reach(call.node())?.settings.options.clone();
    if let Some(current) = digest_of(&options) {
        check_digest(call, &current)?;
    }
    for (name, value) in call.among(&cluster.option_group("node-config")) {
        let stored = match name.as_str() {
            "description" if value == "0" => String::new(),
            "description" => value.trim_end_matches('\n').lines().map(|line| format!("{line}\n")).collect(),
            _ => {
                refuse_if!(value.contains('\n'), "detected invalid newline inside property '{name}'");
                written_unencoded(&value)
            }
        };
        options.insert(name, stored);
    }
    options.retain(|name, value| !value.is_empty() && call.list("delete").all(|deleted| deleted != name));
    acme::Order::of(cluster, &options)?;
    cluster.settings_mut(call.node())?.options = options;
    nothing()
}
