//! Staging zones, vnets, subnets and controllers. One set of handlers serves them all.

use serde_json::json;

use super::{check_lock, checks, views};
use crate::sandbox::api::call::{Answer, Call, nothing};
use crate::sandbox::api::router::{Route, delete, get, post, put};
use crate::sandbox::api::sections::{check_digest, digest, edited, failed, sort_lists};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sdn::{key, of_kind};
use crate::sandbox::text::{Map, value_of};

/// The types of SDN object that can be staged.
#[derive(Clone, Copy, PartialEq)]
pub enum SdnType {
    Zone,
    Vnet,
    Subnet,
    Controller,
}

impl SdnType {
    pub fn of(call: &Call) -> Self {
        match *call.path.split('/').skip(3).collect::<Vec<_>>() {
            ["zones", ..] => Self::Zone,
            ["controllers", ..] => Self::Controller,
            [_, _, "subnets", ..] => Self::Subnet,
            _ => Self::Vnet,
        }
    }

    /// Also the parameter that holds the ID.
    pub fn name(self) -> &'static str {
        self.plural().trim_end_matches('s')
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Zone => "zones",
            Self::Vnet => "vnets",
            Self::Subnet => "subnets",
            Self::Controller => "controllers",
        }
    }

    pub fn missing(self, id: &str) -> Error {
        if matches!(self, Self::Zone | Self::Controller) {
            failure!("sdn '{id}' does not exist")
        } else {
            failure!("sdn {} '{id}' does not exist", self.name())
        }
    }

    /// The ACL path that governs an object. A subnet has its vnet's.
    pub fn path(self, cluster: &Cluster, id: &str, options: &Map) -> String {
        let vnet = if self == Self::Subnet { value_of(options, "vnet") } else { id };
        let known =
            [&cluster.sdn.staged, &cluster.sdn.running].into_iter().find_map(|all| all.get(&key("vnets", vnet)));
        match self {
            Self::Zone => format!("/sdn/zones/{id}"),
            Self::Controller => format!("/sdn/controllers/{id}"),
            _ => format!("/sdn/zones/{}/{vnet}", value_of(known.unwrap_or(options), "zone")),
        }
    }
}

pub fn routes() -> Vec<Route> {
    let id = "re([a-zA-Z][a-zA-Z0-9]{1,7})";
    let (types, routers) = ("evpn|qinq|simple|vlan|vxlan", "bgp|evpn|isis");
    let controller = format!("!controller:re([a-zA-Z][a-zA-Z0-9_-]{{0,62}}[a-zA-Z0-9]) !type:{routers}");
    let kinds = [
        (SdnType::Controller, "/cluster/sdn/controllers", controller, format!("type:{routers}")),
        (SdnType::Zone, "/cluster/sdn/zones", format!("!zone:{id} !type:{types}"), format!("type:{types}")),
        (SdnType::Vnet, "/cluster/sdn/vnets", format!("!vnet:{id} !zone type:vnet|"), String::new()),
        (SdnType::Subnet, "/cluster/sdn/vnets/{vnet}/subnets", "!subnet:cidr !type:subnet|".into(), String::new()),
    ];
    let routes = kinds.into_iter().flat_map(|(kind, all, names, filter)| {
        let one = format!("{all}/{{{}}}", kind.name());
        let options = format!("+{} lock-token@9", kind.plural());
        [
            get(all, views::index).takes("pending:bool running:bool").takes(&filter),
            get(&one, views::read).takes("pending:bool running:bool"),
            post(all, |cluster, call| write(cluster, call, "create", create)).takes(&options).takes(&names),
            put(&one, |cluster, call| write(cluster, call, "update", update)).takes(&options).takes("+edit"),
            delete(&one, |cluster, call| write(cluster, call, "delete", remove)).takes("lock-token@9"),
        ]
    });
    routes.collect()
}

pub fn file_digest(cluster: &Cluster, kind: SdnType) -> String {
    digest(json!(of_kind(&cluster.sdn.staged, kind.plural())))
}

type Write = fn(&mut Cluster, &Call, SdnType) -> Result<()>;

fn write(cluster: &mut Cluster, call: &Call, verb: &str, change: Write) -> Result<Answer> {
    let kind = SdnType::of(call);
    let path = match (kind, verb) {
        (SdnType::Zone, "create") => "/sdn/zones".to_owned(),
        (SdnType::Controller, _) => "/sdn/controllers".to_owned(),
        (SdnType::Vnet, "create") => format!("/sdn/zones/{}", call.text("zone")),
        _ => kind.path(cluster, call.text(kind.name()), &call.params),
    };
    cluster.require(&call.caller, &path, "SDN.Allocate")?;
    let changed = check_lock(cluster, call).and_then(|()| change(cluster, call, kind));
    changed.map_err(failed(&format!("{verb} sdn {} object", kind.name())))?;
    nothing()
}

fn find(cluster: &Cluster, kind: SdnType, id: &str) -> Result<Map> {
    cluster.sdn.staged.get(&key(kind.plural(), id)).cloned().ok_or_else(|| kind.missing(id))
}

fn create(cluster: &mut Cluster, call: &Call, kind: SdnType) -> Result<()> {
    let mut id = call.text(kind.name()).to_owned();
    if kind == SdnType::Subnet {
        id =
            format!("{}-{}", value_of(&find(cluster, SdnType::Vnet, call.text("vnet"))?, "zone"), id.replace('/', "-"));
    }
    refuse_if!(find(cluster, kind, &id).is_ok(), "sdn {} object ID '{id}' already defined", kind.name());
    store(cluster, call, kind, &id, Map::from([("type".into(), call.get("type").unwrap_or(kind.name()).into())]))
}

fn update(cluster: &mut Cluster, call: &Call, kind: SdnType) -> Result<()> {
    check_digest(call, &file_digest(cluster, kind))?;
    let id = call.text(kind.name());
    store(cluster, call, kind, id, find(cluster, kind, id)?)
}

fn store(cluster: &mut Cluster, call: &Call, kind: SdnType, id: &str, old: Map) -> Result<()> {
    let old_ipam = old.get("ipam").cloned();
    let mut options = edited(old, call, &cluster.option_group(kind.plural()))?;
    sort_lists(&mut options, &["nodes", "exitnodes"]);
    match kind {
        SdnType::Zone => {
            checks::zone(cluster, id, &options)?;
            if value_of(&options, "type") == "evpn" && !options.contains_key("mac") {
                options.insert("mac".into(), cluster.new_mac());
            }
            if options.get("ipam") != old_ipam.as_ref() {
                checks::no_subnets(cluster, id)?;
            }
            // The DNS server has to come in the same request, even if the zone has one.
            if call.get("dnszone").is_some() && call.get("dns").is_none() {
                return Err(Error::parameter("dnszone", "missing dns server"));
            }
        }
        SdnType::Controller => checks::controller(cluster, id, &options)?,
        SdnType::Vnet => checks::vnet(cluster, id, &options)?,
        SdnType::Subnet => checks::subnet(cluster, id, &options)?,
    }
    cluster.sdn.staged.insert(key(kind.plural(), id), options);
    Ok(())
}

fn remove(cluster: &mut Cluster, call: &Call, kind: SdnType) -> Result<()> {
    let id = call.text(kind.name());
    find(cluster, kind, id)?;
    if kind == SdnType::Subnet {
        super::ipam::check_empty(cluster, id)?;
    }
    match (kind, checks::child(cluster, kind, id)) {
        (SdnType::Zone, Some(vnet)) => return Err(failure!("zone {id} is used by vnet {vnet}")),
        (SdnType::Controller, Some(zone)) => return Err(failure!("controller {id} is used by {zone}")),
        (_, Some(_)) => return Err(Error::parameter("vnet", "Can't delete vnet if subnets exists")),
        _ => cluster.sdn.staged.remove(&key(kind.plural(), id)),
    };
    Ok(())
}
