//! `interface`: a node's bridge, bond, VLAN or physical port.

use std::sync::Arc;

use async_trait::async_trait;

use super::config::{Config, Level};
use super::dependents::{self, bridge_key, local_bridge_key};
use super::edit::{self, Move};
use super::fields::INTERFACE_TYPES;
use super::node::{self, Interface, Network, PORTS, beneath, is_bridge, lacks_package, port_key};
use super::port::{self, is_physical};
use super::reload::Reloads;
use super::{INTERFACE, fabric, ovs, routing_nodes, validate, writable};
use crate::kinds::guest::usage;
use crate::kinds::names::OVS_BRIDGE_OF;
use crate::model::{Address, Key, Record, RecordedValues, Value};
use crate::pve::{Cluster, Json, Request, Result, route};
use crate::resource::export::Omission;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::rest::default_name;
use crate::resource::row::{self, Reset};
use crate::resource::{
    AttributeDiff, Capabilities, Claim, ContextOf, Dependent, Desired, Diff, Goal, ImportPolicy, Kind, KindObservation,
    KindQuery, Links, Live, Next, Observation, Reader, RequiredPrivileges, Step, Successor, outside_edits,
};
use crate::schema::{Attributes, FieldMode, Problem, Schema};

pub struct Interfaces;

pub struct Staged {
    network: Arc<Network>,
    is_physical: bool,
    recorded_values: RecordedValues,
    dormant: bool,
    /// It has options that pxctl never writes.
    has_other_options: bool,
}

/// The request for a move. `network` is the node as it is staged.
pub fn step(place @ (node, name): (&str, &str), network: &Network, change: &Move) -> Option<Step> {
    let own = route!("/nodes/{}/network/{}", node, name);
    let present = network.interfaces.get(name).map(|own| &own.attributes);
    let (mut step, attributes) = match change {
        Move::None => return None,
        Move::Delete => {
            let further = ovs::restorations(network, place, None);
            return Some(Step { further, ..Step::new("staging its removal", Request::delete(own)) });
        }
        Move::Create(attributes) => {
            (Step::new("staging it", Request::post(route!("/nodes/{}/network", node))), attributes)
        }
        Move::Update(attributes) => (Step::new("staging its changes", Request::put(own)), attributes),
    };
    // A flag is turned off by leaving it out.
    let set = |attribute: &AttributeDiff| attribute.after.clone().filter(|value| value.as_bool() != Some(false));
    let mut attributes: Vec<_> =
        attributes.iter().map(|attribute| AttributeDiff { after: set(attribute), ..attribute.clone() }).collect();
    if let Some(change) = attributes.iter_mut().find(|attribute| attribute.path == "ovs_ports") {
        step.further = ovs::restorations(network, place, change.after.as_ref());
        change.after = ovs::with_joined(network, name, change);
    }
    match present {
        None => attributes.retain(|attribute| attribute.after.is_some()),
        // Every update needs the type, and one without the addresses turns them off.
        Some(present) => {
            for path in ["type", "cidr", "cidr6"].into_iter().filter(|path| !attributes.iter().any(|l| l.path == *path))
            {
                let field = INTERFACE.field(path).zip(present.get(path));
                step.request = step.request.with_some(path, field.map(|(field, value)| field.ty.write(value)));
            }
        }
    }
    row::carry(&mut step, ("", INTERFACE.fields()), &Json::Null, &attributes, Reset::Delete);
    Some(step)
}

async fn users_of(
    reader: &Reader,
    network: &Network,
    (node, name): (&str, &str),
    own: &Interface,
) -> Result<Vec<Dependent>> {
    let above =
        network.interfaces.iter().filter(|(_, other)| beneath(&other.attributes).iter().any(|(_, n)| *n == name));
    let mut dependents: Vec<Dependent> =
        above.map(|(other, _)| Dependent::new(node::key(node, other), port_key(node, name))).collect();
    for (key, object) in Config::list(reader, Level::Fabric, "").await?.iter() {
        let is_on_it =
            |(other, port): (&str, &str)| other == node && (port == name || port.split('.').next() == Some(name));
        if object.staged.iter().flat_map(fabric::ports).any(is_on_it) {
            dependents.push(Dependent::new(key.clone(), port_key(node, name)));
        }
    }
    if is_bridge(&own.attributes) {
        dependents.extend(dependents::guests(reader, name, Some(node)).await?);
        for (key, zone) in Config::list(reader, Level::Zone, "").await?.iter() {
            let covers = |zone: &Attributes| !zone.has("nodes") || zone.texts("nodes").contains(&node);
            if zone.staged.as_ref().is_some_and(|zone| zone.text("bridge") == Some(name) && covers(zone)) {
                dependents.push(Dependent::new(key.clone(), bridge_key(name)));
            }
        }
    }
    Ok(dependents)
}

/// Checks that what the interface is built on is there, and that an update would keep its addresses.
/// Proxmox looks only in the node's own file, so a vnet will not do.
fn check_desired(preflight: &mut Preflight<'_>, network: &Network, place: (&str, &str), attributes: &Attributes) {
    let (node, name) = place;
    for (path, port) in beneath(attributes).into_iter().filter(|(_, port)| !port.contains('.')) {
        if network.interfaces.contains_key(port) || !sees_bridge(&preflight.permissions, port) && !PORTS.contains(&path)
        {
            continue;
        }
        let hint = choices(port, "interfaces", network.interfaces.keys().map(String::as_str));
        let problem = Problem::new(path, format!("node {node} has no interface `{port}`")).hint(hint);
        preflight.problems.push(problem.unless(port_key(node, port)));
    }
    if let Some(stanza) = network.interfaces.get(name).and_then(|own| own.endangered_stanza(attributes)) {
        let message = format!("{name} has lines in an `{stanza}` stanza without an address, which the API would drop");
        preflight.problems.push(Problem::new("", message).hint("give it an address there, or edit it on the node"));
    }
    for (family, cidr) in
        [("method", "cidr"), ("method6", "cidr6")].into_iter().filter(|(_, cidr)| !attributes.has(cidr))
    {
        if let Some(method) = network.interfaces.get(name).and_then(|own| own.dynamic_method(family)) {
            let message = format!("{name} gets its address by `{method}`, which any change through the API turns off");
            preflight
                .problems
                .push(Problem::new("", message).hint(format!("set its `{cidr}`, or edit it on the node")));
        }
    }
}

/// Checks that the node can get an interface of this type and name.
async fn check_new(preflight: &mut Preflight<'_>, network: &Network, (node, name): (&str, &str), kind: &str) {
    if kind == "eth" {
        let ports = network.interfaces.iter().filter(|(_, own)| is_physical(&own.attributes));
        let ports = ports.map(|(name, _)| name.as_str());
        if !ports.clone().any(|port| port == name) {
            let problem = Problem::new("name", format!("node {node} has no physical port `{name}`"));
            preflight.problems.push(problem.hint(choices(name, "physical ports", ports)));
        }
        return;
    }
    preflight.problems.extend(writable::name(name, kind, preflight.cluster.version));
    if kind.starts_with("OVS") && lacks_package(preflight.reader, node, "openvswitch-switch").await {
        let problem = Problem::new("type", format!("node {node} does not have Open vSwitch"));
        preflight.problems.push(problem.hint("run `apt install openvswitch-switch` there"));
    }
}

/// A node's listing leaves out the bridges that the caller may neither use nor audit.
pub fn sees_bridge(permissions: &Permissions, name: &str) -> bool {
    let path = format!("/sdn/zones/localnetwork/{name}");
    permissions.allows(&path, "SDN.Audit") || permissions.allows(&path, "SDN.Use")
}

pub fn sees_all_bridges(permissions: &Permissions) -> bool {
    // No rule can name this bridge, so it has only what is granted for all of them.
    sees_bridge(permissions, "*")
}

#[async_trait]
impl Kind for Interfaces {
    type Observed = Option<Staged>;
    type Memory = ();
    fn schema(&self) -> &Schema {
        &INTERFACE
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { stage: Some(&Reloads), import: ImportPolicy::OnRequest, ..Capabilities::default() }
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        validate::trim_comments(attributes);
        ovs::sort_options(attributes);
        [default_name(&INTERFACE, address, attributes), validate::interface(attributes)].concat()
    }

    fn links(&self, Desired { attributes, .. }: &Desired, _: &Cluster) -> Links {
        let Some((node, name)) = attributes.text("node").zip(attributes.text("name")) else { return Links::default() };
        let bridge = [bridge_key(name), local_bridge_key(name, node)].into_iter().filter(|_| is_bridge(attributes));
        let ports = PORTS.into_iter().flat_map(|path| attributes.texts(path).into_iter().map(move |port| (path, port)));
        let ports = ports.map(|(path, port)| Claim::new("port", format!("{port} of {node}"), path));
        let gateways = ["gateway", "gateway6"].into_iter().filter(|path| attributes.has(path));
        let gateways = gateways.map(|path| Claim::new("the", format!("{path} of {node}"), path));
        // A physical port takes its OVS options only once it is in a bridge, so it comes after that.
        let ovs_bridge_of = |port: &str| Key::new(OVS_BRIDGE_OF.on_node(node), port);
        let ovs_ports = attributes.texts("ovs_ports").into_iter().map(ovs_bridge_of);
        let lower = beneath(attributes).into_iter().filter(|(path, _)| *path != "ovs_ports");
        let routes = routing_nodes::routes_of(node, attributes);
        Links {
            provides: bridge.chain([port_key(node, name)]).chain(ovs_ports).chain(routes).collect(),
            uses: lower.map(|(_, port)| port_key(node, port)).collect(),
            follows: Vec::from_iter(is_physical(attributes).then(|| ovs_bridge_of(name))),
            claims: ports.chain(gateways).collect(),
            ..Links::default()
        }
    }

    fn key(&self, id: &str) -> Option<Key> {
        id.split_once('/').map(|(node, name)| node::key(node, name))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let mut keys = Vec::new();
        for node in reader.cluster().online_nodes() {
            let network = Network::read(reader, node).await?;
            let configured = network.interfaces.iter().filter(|(_, own)| !own.is_bare_port());
            keys.extend(configured.map(|(name, _)| node::key(node, name)));
        }
        Ok(keys)
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Option<Staged>>> {
        let (node, name) = node::split(query.key);
        let network = match reader.cluster().nodes.get(node) {
            None => return Ok(Observation::absent().into()),
            Some(false) => return Ok(Observation::offline(node).into()),
            Some(true) => match Network::read(reader, node).await {
                Err(error) if error.is_node_down() => return Ok(Observation::offline(node).into()),
                network => network?,
            },
        };
        let Some(own) = network.interfaces.get(name) else {
            let recorded = query.record.and_then(|record| record.attributes.get("type")?.value.as_ref());
            let recorded = recorded.map(|stored| stored.shown(Default::default()));
            let kind = query.goal.desired().map(|desired| desired.attributes.value("type")).or(recorded.as_ref());
            let may_be_bridge = kind.and_then(Value::as_str).is_none_or(|kind| matches!(kind, "bridge" | "OVSBridge"));
            if may_be_bridge && !sees_bridge(&*Permissions::read(reader).await?, name) {
                let (user, path) = (reader.user(), format!("/sdn/zones/localnetwork/{name}"));
                return Ok(Observation::Blocked(format!(
                    "{user} cannot see {}: it lacks SDN.Audit on {path}",
                    query.key
                ))
                .into());
            }
            return Ok(edit::vacancy(query, dependents::guests(reader, name, Some(node))).await?.into());
        };
        if !is_statable(own) {
            let kind = own.attributes.value("type").to_text().unwrap_or_default();
            return Ok(Observation::Blocked(format!(
                "{name} on {node} is of type {kind}, which pxctl does not manage"
            ))
            .into());
        }
        let mut recorded_values = edit::recorded_values(reader, &own.attributes, query.record);
        if own.is_ovs_port() {
            // That comes and goes with its bridge, so it is nothing to put back.
            recorded_values.remove("autostart");
        }
        let staged = Staged {
            network: network.clone(),
            is_physical: is_physical(&own.attributes),
            recorded_values,
            dormant: network.is_dormant(name),
            has_other_options: !own.omissions().is_empty(),
        };
        let is_claimed = query.record.is_some_and(|record| record.confirmed);
        if own.is_bare_port() && !is_claimed && query.goal.desired().is_some_and(|it| is_physical(&it.attributes)) {
            return Ok(KindObservation::absent(Some(staged)));
        }
        let is_deleted = query.goal.destroys() && !staged.is_physical;
        let dependents = if is_deleted { users_of(reader, &network, (node, name), own).await? } else { Vec::new() };
        let title = format!("the {} {name} on {node}", own.attributes.text("type").unwrap_or_default());
        let live = Live { title, attributes: own.attributes.clone(), dependents, ..Live::default() };
        Ok(KindObservation::present(live, Some(staged)))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let mut diff =
            edit::diff(&INTERFACE, resource, resource.observed.as_ref().is_some_and(|staged| staged.dormant));
        // A physical port without an address is brought up by what is built on it.
        let has_to_start = |attributes: &Attributes| {
            !attributes.has("autostart")
                && (!is_physical(attributes) || attributes.has("cidr") || attributes.has("cidr6"))
        };
        if resource.live().is_none() && resource.goal.desired().is_some_and(|desired| has_to_start(&desired.attributes))
        {
            diff.attributes.push(AttributeDiff::implied("autostart", true));
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let Some(place) = resource.key.map(node::split).filter(|_| resource.goal.destroys() || !diff.is_empty()) else {
            return Ok(());
        };
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let is_edit = |attribute: &AttributeDiff| INTERFACE.mode(&attribute.path) != FieldMode::Setting;
        let edits = resource.goal.destroys() || !diff.pending_work.is_empty() || diff.attributes.iter().any(is_edit);
        if edits && preflight.node("node", place.0) {
            preflight.privilege("", &[&format!("/nodes/{}", place.0)], &["Sys.Modify"]);
            preflight.versions(&INTERFACE, diff);
            let network = Network::read(reader, place.0).await?;
            if let Some(desired) = resource.goal.desired() {
                check_desired(&mut preflight, &network, place, &desired.attributes);
                let present = resource.live().map(|live| live.attributes.clone()).unwrap_or_default();
                if !diff.attributes.is_empty() {
                    preflight.problems.extend(writable::options(&diff.outcome(&present), diff));
                }
                if let Some(kind) = desired.attributes.text("type").filter(|_| resource.live().is_none()) {
                    check_new(&mut preflight, &network, place, kind).await;
                }
            } else if let Some(live) = resource.live().filter(|live| is_physical(&live.attributes)) {
                if matches!(resource.goal, Goal::Destroy(Successor::SameKey)) {
                    let problem = Problem::new("", format!("{} is a physical port, which cannot be replaced", place.1));
                    preflight.problems.push(problem.hint("a plain apply changes it in place"));
                }
                if !port::resets(resource.record, &live.attributes).is_empty() {
                    check_desired(&mut preflight, &network, place, &Attributes::default());
                }
            }
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        if resource.live().is_some_and(|live| is_bridge(&live.attributes)) {
            usage::add_hidden_guests(reader, resource, diff).await?;
        }
        Ok(())
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let derived: &[&str] =
            if is_physical(&live.attributes) { &["autostart"] } else { &["vlan_id", "vlan_raw_device"] };
        !resource.observed.as_ref().is_some_and(|staged| staged.has_other_options)
            && edit::is_as_requested(&INTERFACE, record, &live.attributes, derived)
    }

    /// Of a physical port, what the block never declared stays.
    fn foreign_content(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> Vec<String> {
        let mut going = self.export(live, resource.observed);
        if is_physical(&live.attributes) {
            going.retain(|path, _| record.attributes.contains_key(path));
        }
        outside_edits::foreign_content(&INTERFACE, record, &going, resource.digests)
    }

    async fn needs(&self, Desired { attributes, .. }: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.below("/nodes", (attributes, "node"), &["Sys.Audit", "Sys.Modify"]);
        // A listing leaves out the bridges that the caller may not audit, and their ports would seem free.
        needs.on("/sdn/zones/localnetwork", &["SDN.Audit"]);
        usage::needs(needs);
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let (staged, place) = (resource.observed.as_ref(), resource.key.map(node::split).unwrap_or_default());
        let is_physical = staged.is_some_and(|staged| staged.is_physical);
        let change = if is_physical { port::next_move(resource, diff) } else { Move::of(resource, diff) };
        let before = staged.map(|staged| &staged.recorded_values);
        let step = step(place, &staged.map(|staged| staged.network.clone()).unwrap_or_default(), &change);
        Ok(step.map_or(Next::Done, |step| change.record(step, resource, before).into()))
    }

    async fn omissions(&self, reader: &Reader, key: &Key, _: &Live, _: &Self::Observed) -> Result<Vec<Omission>> {
        let (node, name) = node::split(key);
        Ok(Network::read(reader, node).await?.interfaces.get(name).map(Interface::omissions).unwrap_or_default())
    }
}

/// Whether it is of a type that a manifest can declare.
fn is_statable(interface: &Interface) -> bool {
    interface.attributes.text("type").is_some_and(|kind| INTERFACE_TYPES.contains(&kind))
}
