//! The firewalls of the cluster, its nodes, its guests and its vnets. The same handlers serve all, and the path picks one.

mod addresses;
mod lists;
mod macros;
mod rules;
mod verify;

use std::sync::Arc;

use serde_json::{Value, json};

use super::call::{Answer, Call, data, list, merged, nothing};
use super::router::{Route, get, put};
use super::sections::{check_digest, digest};
use crate::sandbox::error::{Result, refuse_if};
use crate::sandbox::schema::Fields;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::firewall::{CLUSTER, Firewall, of_guest};
use crate::sandbox::state::sdn;

const NAME: &str = r"re([A-Za-z][\w-]{1,63})";

pub fn routes() -> Vec<Route> {
    let guest = ("guest", "/vms/{vmid}", "VM.Audit", "VM.Config.Network");
    let scopes = [
        ("/cluster", ("cluster", "/", "Sys.Audit", "Sys.Modify")),
        ("/nodes/{node}", ("node", "/nodes/{node}", "Sys.Audit", "Sys.Modify")),
        ("/nodes/{node}/qemu/{vmid}", guest),
        ("/nodes/{node}/lxc/{vmid}", guest),
    ];
    let routes = scopes.into_iter().flat_map(|(owner, (level, path, reading, writing))| {
        let base = format!("{owner}/firewall");
        let mut routes = rules::routes(&format!("{base}/rules"));
        routes.push(get(&format!("{base}/options"), options));
        routes.push(put(&format!("{base}/options"), set_options).takes(&format!("+{level}-firewall +edit")));
        if level != "node" {
            routes.extend(addresses::routes(&base).into_iter().chain(lists::set_routes(&base)));
        }
        if level == "cluster" {
            routes.extend(
                lists::group_routes(&base).into_iter().chain(rules::routes(&format!("{base}/groups/{{group}}"))),
            );
        }
        routes.into_iter().map(move |route| route.needs_by_method(path, reading, writing))
    });
    let base = "/cluster/sdn/vnets/{vnet}/firewall";
    let mut of_vnet = rules::routes(&format!("{base}/rules"));
    of_vnet.push(get(&format!("{base}/options"), options));
    of_vnet.push(put(&format!("{base}/options"), set_options).takes("+vnet-firewall +edit"));
    let of_vnet = of_vnet.into_iter().map(|route| route.guarded_by(check_vnet));
    routes.chain(of_vnet).chain([get("/cluster/firewall/macros", macros)]).collect()
}

/// Only a vnet that is in force has a firewall. Its file outlasts it.
fn check_vnet(cluster: &Cluster, call: &Call) -> Result<()> {
    let vnet = call.text("vnet");
    refuse_if!(!cluster.sdn.running.contains_key(&sdn::key("vnets", vnet)), "invalid vnet specified");
    let privileges = if call.method == "GET" { "SDN.Audit|SDN.Allocate" } else { "SDN.Allocate" };
    cluster.require(&call.caller, &cluster.bridge_path(vnet), privileges)
}

fn macros(_: &mut Cluster, _: &Call) -> Result<Answer> {
    list(macros::names().map(|name| json!({ "macro": name, "descr": name })))
}

/// The key of the firewall that a call is about.
fn firewall_key(call: &Call) -> String {
    match (call.get("vmid"), call.get("node")) {
        (Some(_), _) => of_guest(call.vmid()),
        (_, Some(node)) => format!("nodes/{node}"),
        _ => call.get("vnet").map_or(CLUSTER.into(), |vnet| format!("vnets/{vnet}")),
    }
}

/// The options of the firewall that a call is about.
fn option_fields(cluster: &Cluster, call: &Call) -> Arc<Fields> {
    cluster.option_group(match (call.get("vmid"), call.get("node")) {
        (Some(_), _) => "guest-firewall",
        (_, Some(_)) => "node-firewall",
        _ if call.get("vnet").is_some() => "vnet-firewall",
        _ => "cluster-firewall",
    })
}

fn load(cluster: &Cluster, call: &Call) -> Firewall {
    cluster.firewalls.get(&firewall_key(call)).cloned().unwrap_or_default()
}

/// Edits a copy, so that a refusal changes nothing.
fn change(
    cluster: &mut Cluster,
    call: &Call,
    edit: impl FnOnce(&Cluster, &mut Firewall) -> Result<()>,
) -> Result<Answer> {
    let mut firewall = load(cluster, call);
    let key = firewall_key(call);
    edit(cluster, &mut firewall)?;
    if firewall.is_empty() {
        cluster.firewalls.remove(&key);
    } else {
        cluster.firewalls.insert(key, firewall);
    }
    nothing()
}

/// Gives each row the digest of the whole list. An empty list therefore offers none.
fn with_digest(rows: impl IntoIterator<Item = Value>, content: Value) -> Vec<Value> {
    let stamp = json!({ "digest": digest(content) });
    rows.into_iter().map(|row| merged(row, stamp.clone())).collect()
}

fn options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let options = load(cluster, call).options;
    data(merged(option_fields(cluster, call).row(&options), json!({ "digest": digest(json!(options)) })))
}

fn set_options(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    change(cluster, call, |cluster, firewall| {
        let fields = option_fields(cluster, call);
        check_digest(call, &digest(json!(firewall.options)))?;
        for key in call.list("delete") {
            refuse_if!(!fields.contains(key), "no such option '{key}'");
            firewall.options.remove(key);
        }
        firewall.options.extend(call.among(&fields));
        Ok(())
    })
}
