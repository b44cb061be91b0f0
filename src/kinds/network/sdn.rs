//! The SDN objects that are staged: `sdn_zone`, `sdn_vnet`, `sdn_subnet`, `sdn_controller` and `sdn_fabric`.

use async_trait::async_trait;
use ipnet::IpNet;

use super::config::{Config, Level, Object, subnet_parts};
use super::dependents::{self, bridge_key, local_bridge_key};
use super::edit::{self, Move};
use super::node::port_key;
use super::routing_check::{self, PEER_SOURCES, declares};
use super::sdn_apply::{Applies, SdnLock};
use super::{fabric, sdn_check, validate};
use crate::kinds::firewall::of_vnet;
use crate::kinds::firewall::ruleset::Ruleset;
use crate::kinds::guest::usage;
use crate::kinds::names::{SDN_DNS, SDN_IPAM};
use crate::model::{Address, Key, KindName, Record, RecordedValues};
use crate::pve::{Cluster, Json, JsonExt, Request, Result, escape};
use crate::resource::export::Omission;
use crate::resource::permissions::Permissions;
use crate::resource::rest::default_name;
use crate::resource::row::{self, Reset};
use crate::resource::{
    AttributeDiff, Capabilities, Claim, ContextOf, Dependent, Desired, Diff, Kind, KindObservation, KindQuery, Links,
    Live, Next, Observation, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, Problem, Schema, Type};

pub struct Sdn(pub Level);

pub struct Staged {
    object: Object,
    recorded_values: RecordedValues,
    /// A vnet's, if that is in force and its firewall matters.
    firewall: Option<Ruleset>,
}

/// The request for a move, under the lock if there is a `token`.
pub fn step(key: &Key, object: &Object, change: &Move, token: Option<&str>) -> Option<Step> {
    let (level, (vnet, network)) = (Level::of(key), subnet_parts(key));
    if level == Level::Fabric {
        let step = fabric::step(key, object, change)?;
        return Some(Step { request: step.request.clone().with_some("lock-token", token), ..step });
    }
    let (all, is_subnet) = (level.collection(vnet), level == Level::Subnet);
    let own = format!("{all}/{}", escape(&object.id));
    let (label, request, attributes) = match change {
        Move::None => return None,
        Move::Delete => ("staging its removal", Request::delete(own), &[][..]),
        Move::Create(attributes) => {
            let request = Request::post(all).with(level.parameter(), if is_subnet { network } else { key.id() });
            ("staging it", request.with_some("type", is_subnet.then_some("subnet")), &attributes[..])
        }
        Move::Update(attributes) => {
            ("staging its changes", Request::put(own).with_some("digest", object.digest.as_ref()), &attributes[..])
        }
    };
    let mut step = Step::new(label, request.with_some("lock-token", token));
    let options = attributes.iter().filter(|attribute| !matches!(&*attribute.path, "vnet" | "cidr"));
    row::carry(&mut step, ("", level.schema().fields()), &Json::Null, options, Reset::Delete);
    // Proxmox checks `dnszone` against the request, not against the zone.
    if step.writes.iter().any(|path| path == "dnszone") && !step.writes.iter().any(|path| path == "dns") {
        step.request =
            step.request.with_some("dns", object.staged.as_ref().and_then(|attributes| attributes.text("dns")));
    }
    Some(step)
}

/// The path at which privileges on the object are granted, as far as it is known.
pub async fn acl_path(reader: &Reader, key: &Key, desired: Option<&Desired>) -> Result<String> {
    let vnet = match Level::of(key) {
        Level::Zone => return Ok(format!("/sdn/zones/{}", key.id())),
        Level::Controller => return Ok(format!("/sdn/controllers/{}", key.id())),
        Level::Fabric => return Ok(format!("/sdn/fabrics/{}", key.id())),
        Level::Vnet => key.id(),
        Level::Subnet => subnet_parts(key).0,
    };
    let object = Config::object(reader, &Level::Vnet.key(vnet)).await?;
    let attributes = object.staged.iter().chain(&object.applied).chain(desired.map(|desired| &desired.attributes));
    let zone = attributes.into_iter().find_map(|attributes| attributes.text("zone"));
    Ok(zone.map_or("/sdn/zones".to_owned(), |zone| format!("/sdn/zones/{zone}/{vnet}")))
}

/// What holds an address of the subnet in Proxmox's own IPAM, which deletes no subnet that has any but its gateway.
async fn leases(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let (vnet, network) = subnet_parts(key);
    let parent = Config::object(reader, &Level::Vnet.key(vnet)).await?.applied.unwrap_or_default();
    let Some(zone) = parent.text("zone") else { return Ok(Vec::new()) };
    let zone = Config::object(reader, &Level::Zone.key(zone)).await?.applied.unwrap_or_default();
    if zone.text("ipam") != Some("pve") || !zone.has("dhcp") {
        return Ok(Vec::new());
    }
    let entries = reader.get("/cluster/sdn/ipams/pve/status").await?;
    let is_lease = |entry: &&Json| {
        let subnet = entry.text("subnet").and_then(|text| text.parse::<IpNet>().ok());
        entry.text("vnet") == Some(vnet) && subnet == network.parse().ok() && !entry.flag("gateway")
    };
    let holder = |entry: &Json| match entry.integer("vmid").and_then(|vmid| vmid.try_into().ok()) {
        Some(vmid) => Key::guest(vmid),
        None => Key::new(KindName::new("address"), entry.text("ip").unwrap_or_default()),
    };
    Ok(entries.rows().iter().filter(is_lease).map(|entry| Dependent::new(holder(entry), bridge_key(vnet))).collect())
}

async fn users_of(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let (children, mut dependents) = match Level::of(key) {
        Level::Zone => (Config::list(reader, Level::Vnet, "").await?, Vec::new()),
        Level::Vnet => {
            (Config::list(reader, Level::Subnet, key.id()).await?, dependents::guests(reader, key.id(), None).await?)
        }
        Level::Subnet => return leases(reader, key).await,
        // Their users are found as referrers.
        Level::Controller | Level::Fabric => return Ok(Vec::new()),
    };
    let is_child = |attributes: &Attributes| attributes.text(Level::of(key).parameter()) == Some(key.id());
    let children = children.iter().filter(|(_, child)| child.staged.as_ref().is_some_and(is_child));
    dependents.extend(children.map(|(child, _)| Dependent::new(child.clone(), key.clone())));
    Ok(dependents)
}

/// Why the caller cannot read all of a fabric's nodes, if it cannot. Proxmox asks for a privilege on a path that joins
/// the names of the fabric and the node.
async fn hidden_nodes(reader: &Reader, key: &Key) -> Result<Option<String>> {
    let permissions = Permissions::read(reader).await?;
    let sees = |node: &String| {
        let path = format!("/nodes/{}_{node}", key.id());
        permissions.allows(&path, "Sys.Audit") || permissions.allows(&path, "Sys.Modify")
    };
    let reason = || format!("{} cannot see the nodes of {key}: it lacks Sys.Audit on /nodes", reader.user());
    Ok((!reader.cluster().nodes.keys().all(sees)).then(reason))
}

/// Proxmox takes only one source of peers, so declaring one unsets the other, whoever has set that.
fn unset_other_peers(resource: &ContextOf<Sdn>, diff: &mut Diff) {
    let Some((desired, live)) = resource.goal.desired().zip(resource.live()) else { return };
    let [peers, fabric] = PEER_SOURCES;
    for (chosen, other) in [(peers, fabric), (fabric, peers)] {
        let is_replaced = diff.touches(chosen) && declares(&desired.attributes, chosen);
        let is_open = diff.touches(other) || desired.attributes.has(other);
        if let Some(present) = live.attributes.get(other).filter(|_| is_replaced && !is_open) {
            diff.attributes.push(AttributeDiff::new(other, Some(present.clone()), None));
        }
    }
}

#[async_trait]
impl Kind for Sdn {
    type Observed = Option<Staged>;
    type Memory = ();
    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { stage: Some(&Applies), ..Capabilities::default() }
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        match self.0 {
            Level::Zone => [default_name(self.schema(), address, attributes), validate::zone(attributes)].concat(),
            Level::Vnet => [default_name(self.schema(), address, attributes), of_vnet::validate(attributes)].concat(),
            Level::Controller => {
                let mut problems = default_name(self.schema(), address, attributes);
                if attributes.text("type") == Some("evpn") {
                    problems.extend(routing_check::peer_source(attributes, "an evpn controller"));
                }
                problems
            }
            Level::Fabric => {
                [default_name(self.schema(), address, attributes), routing_check::fabric_block(attributes)].concat()
            }
            Level::Subnet => validate::subnet(attributes),
        }
    }

    fn links(&self, Desired { attributes, .. }: &Desired, cluster: &Cluster) -> Links {
        let tag = attributes.number::<u32>("tag").zip(attributes.text("zone"));
        let tag = tag.map(|(tag, zone)| Claim::new("tag", format!("{tag} of zone {zone}"), "tag"));
        let vnet = attributes.text("name").filter(|_| self.0 == Level::Vnet);
        let on_nodes = cluster.nodes.keys().filter_map(|node| Some(local_bridge_key(vnet?, node)));
        let ports = fabric::ports(attributes)
            .flat_map(|(node, name)| [name, name.split('.').next().unwrap_or(name)].map(|name| port_key(node, name)));
        Links {
            uses: ports.chain(of_vnet::uses(attributes)).collect(),
            provides: on_nodes.chain(vnet.map(bridge_key)).collect(),
            follows: Vec::from_iter(super::routing_nodes::routes_awaited(attributes)),
            claims: Vec::from_iter(tag),
            ..Links::default()
        }
    }

    fn key(&self, id: &str) -> Option<Key> {
        if self.0 != Level::Subnet {
            return Some(self.0.key(id)).filter(|_| !id.contains('/'));
        }
        let (vnet, network) = id.split_once('/')?;
        Some(self.0.key(&format!("{vnet}/{}", network.parse::<IpNet>().ok()?)))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let all = Config::all(reader, self.0).await?.into_iter();
        Ok(all.filter(|(_, object)| object.staged.is_some()).map(|(key, _)| key).collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Option<Staged>>> {
        let key = query.key;
        let object = match Config::object(reader, key).await {
            Err(error) if error.is_forbidden() => Object::default(),
            object => object?,
        };
        let Some(mut attributes) = object.staged.clone() else {
            let path = acl_path(reader, key, query.goal.desired()).await?;
            let permissions = Permissions::read(reader).await?;
            if !permissions.allows(&path, "SDN.Audit") && !permissions.allows(&path, "SDN.Allocate") {
                return Ok(Observation::Blocked(format!(
                    "{} cannot see {key}: it lacks SDN.Audit on {path}",
                    reader.user()
                ))
                .into());
            }
            return Ok(edit::vacancy(query, users_of(reader, key)).await?.into());
        };
        if let Some(Type::Enum(known)) = self.schema().field("type").map(|field| &field.ty)
            && let Some(kind) = attributes.text("type").filter(|kind| !known.contains(kind))
        {
            let (noun, id) = (self.0.parameter(), key.id());
            return Ok(
                Observation::Blocked(format!("{noun} {id} is of type {kind}, which pxctl does not manage")).into()
            );
        }
        if self.0 == Level::Fabric
            && let Some(reason) = hidden_nodes(reader, key).await?
        {
            return Ok(Observation::Blocked(reason).into());
        }
        let dependents = if query.goal.destroys() { users_of(reader, key).await? } else { Vec::new() };
        let recorded_values = edit::recorded_values(reader, &attributes, query.record);
        let has_firewall = self.0 == Level::Vnet && object.applied.is_some();
        let firewall = if has_firewall { of_vnet::observe(reader, query, &mut attributes).await? } else { None };
        let staged = Staged { object, recorded_values, firewall };
        let live = Live { title: format!("the {key}"), attributes, dependents, ..Live::default() };
        Ok(KindObservation::present(live, Some(staged)))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        // Someone may have staged what the manifest declares, and not applied it.
        let lags = |applied: &Attributes| {
            let declared = resource.goal.desired().into_iter().flat_map(|desired| desired.attributes.keys());
            let staged = |path: &str| resource.live().and_then(|live| live.attributes.get(path));
            declared
                .filter(|path| !resource.ignores(path) && !self.schema().is_live(path))
                .any(|path| applied.get(path) != staged(path))
        };
        let object = resource.observed.as_ref().map(|staged| &staged.object).filter(|object| object.pending);
        let is_dormant = object.is_some_and(|object| object.applied.as_ref().is_none_or(lags));
        let mut diff = edit::diff(self.schema(), resource, is_dormant);
        unset_other_peers(resource, &mut diff);
        if self.0 == Level::Vnet {
            of_vnet::refine(resource, &mut diff);
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        sdn_check::object(reader, resource, diff).await
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        if self.0 == Level::Vnet && resource.live().is_some_and(|live| !live.attributes.is_empty()) {
            usage::add_hidden_guests(reader, resource, diff).await?;
        }
        Ok(())
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let mut attributes = live.attributes.clone();
        if self.0 == Level::Fabric
            && !attributes.is_empty()
            && let Some(nodes) = record.staged_edit().and_then(|edit| fabric::nodes_under_way(edit, &attributes, None))
        {
            attributes.set("nodes", nodes);
        }
        resource.observed.as_ref().is_none_or(|staged| staged.object.omissions.is_empty())
            && edit::is_as_requested(self.schema(), record, &attributes, &["mac"])
    }

    /// An apply of SDN puts in force what is staged in every zone, and reloads every node.
    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/sdn", &["SDN.Audit", "SDN.Allocate"]);
        needs.on("/nodes", &["Sys.Audit"]);
        usage::needs(needs);
        if desired.attributes.value("nodes").is_unknown() && self.0 == Level::Fabric {
            needs.perhaps("/nodes", &["Sys.Modify"]);
        }
        for (node, _) in fabric::nodes(&desired.attributes) {
            let path = if desired.attributes.value("nodes").marks.is_secret() {
                "/nodes".into()
            } else {
                format!("/nodes/{node}")
            };
            needs.on(&path, &["Sys.Modify"]);
        }
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let (staged, absent) = (resource.observed.as_ref(), Object::default());
        if let Some(step) = staged.and_then(|it| of_vnet::step(it.firewall.as_ref()?, resource, diff)) {
            return Ok(step.into());
        }
        let mut to_stage = diff.clone();
        to_stage.attributes.retain(|attribute| !self.schema().is_live(&attribute.path));
        let change = Move::of(resource, &to_stage);
        let staging = resource.record.and_then(|record| record.memory.staging.as_ref());
        let token = staging.and_then(|staging| staging.shared.decode::<SdnLock>().token);
        let step = resource
            .key
            .and_then(|key| step(key, staged.map_or(&absent, |staged| &staged.object), &change, token.as_deref()));
        Ok(step.map_or(Next::Done, |step| {
            change.record(step, resource, staged.map(|staged| &staged.recorded_values)).into()
        }))
    }

    /// A removal that is staged frees a controller or a fabric. A server is deleted at once, so it has to wait for more.
    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        let is_server = [SDN_IPAM, SDN_DNS].contains(target.kind());
        let is_router = [Level::Controller, Level::Fabric].iter().any(|level| level.key(target.id()) == *target);
        if !(is_server || is_router) || !self.schema().root().can_hold(target.kind()) {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for (key, object) in Config::list(reader, self.0, "").await?.iter() {
            let views = object.staged.iter().chain(object.applied.iter().filter(|_| is_server));
            let named = views.flat_map(|attributes| self.schema().named(attributes)).filter(|it| it.key == *target);
            found.extend(named.map(|named| Dependent::new(key.clone(), target.clone()).through(named.path)));
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    async fn omissions(&self, reader: &Reader, key: &Key, _: &Live, _: &Self::Observed) -> Result<Vec<Omission>> {
        Ok(Config::object(reader, key).await?.omissions)
    }
}
