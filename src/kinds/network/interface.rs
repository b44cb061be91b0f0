//! `interface`: a node's bridge, bond or VLAN.

use async_trait::async_trait;

use super::config::{Config, Level};
use super::dependents::{self, bridge_key, local_bridge_key};
use super::edit::{self, Move};
use super::fields::INTERFACE_TYPES;
use super::node::{self, Interface, Network, PORTS, beneath, port_key};
use super::reload::Reloads;
use super::{INTERFACE, validate, writable};
use crate::kinds::guest::usage;
use crate::model::{Address, Key, Record, RecordedValues, Value};
use crate::pve::{Cluster, Json, Request, Result, route};
use crate::resource::export::Omission;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::rest::default_name;
use crate::resource::row::{self, Reset};
use crate::resource::{
    AttributeDiff, Capabilities, Claim, ContextOf, Dependent, Desired, Diff, ImportPolicy, Kind, KindObservation,
    KindQuery, Links, Live, Next, Observation, Reader, RequiredPrivileges, Step,
};
use crate::schema::{Attributes, FieldMode, Problem, Schema};

pub struct Interfaces;

pub struct Staged {
    recorded_values: RecordedValues,
    dormant: bool,
    /// It has options that pxctl never writes.
    has_other_options: bool,
}

/// The request for a move. `present` is the interface as it is staged.
pub fn step((node, name): (&str, &str), present: Option<&Attributes>, change: &Move) -> Option<Step> {
    let own = route!("/nodes/{}/network/{}", node, name);
    let (mut step, attributes) = match change {
        Move::None => return None,
        Move::Delete => return Some(Step::new("staging its removal", Request::delete(own))),
        Move::Create(attributes) => {
            (Step::new("staging it", Request::post(route!("/nodes/{}/network", node))), attributes)
        }
        Move::Update(attributes) => (Step::new("staging its changes", Request::put(own)), attributes),
    };
    // A flag is turned off by leaving it out.
    let set = |attribute: &AttributeDiff| attribute.after.clone().filter(|value| value.as_bool() != Some(false));
    let mut attributes: Vec<_> =
        attributes.iter().map(|attribute| AttributeDiff { after: set(attribute), ..attribute.clone() }).collect();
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
    if own.attributes.text("type") == Some("bridge") {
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

/// A node's listing leaves out the bridges that the caller may neither use nor audit.
pub fn sees_bridge(permissions: &Permissions, name: &str) -> bool {
    let path = format!("/sdn/zones/localnetwork/{name}");
    permissions.allows(&path, "SDN.Audit") || permissions.allows(&path, "SDN.Use")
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
        [default_name(&INTERFACE, address, attributes), validate::interface(attributes)].concat()
    }

    fn links(&self, Desired { attributes, .. }: &Desired, _: &Cluster) -> Links {
        let Some((node, name)) = attributes.text("node").zip(attributes.text("name")) else { return Links::default() };
        let is_bridge = attributes.text("type") == Some("bridge");
        let bridge = [bridge_key(name), local_bridge_key(name, node)].into_iter().filter(|_| is_bridge);
        let ports = PORTS.into_iter().flat_map(|path| attributes.texts(path).into_iter().map(move |port| (path, port)));
        let ports = ports.map(|(path, port)| Claim::new("port", format!("{port} of {node}"), path));
        let gateways = ["gateway", "gateway6"].into_iter().filter(|path| attributes.has(path));
        let gateways = gateways.map(|path| Claim::new("the", format!("{path} of {node}"), path));
        Links {
            provides: bridge.chain([port_key(node, name)]).collect(),
            uses: beneath(attributes).into_iter().map(|(_, port)| port_key(node, port)).collect(),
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
            let may_be_bridge = kind.and_then(Value::as_str).is_none_or(|kind| kind == "bridge");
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
        let staged = Staged {
            recorded_values: edit::recorded_values(reader, &own.attributes, query.record),
            dormant: network.is_dormant(name),
            has_other_options: !own.omissions().is_empty(),
        };
        let dependents =
            if query.goal.destroys() { users_of(reader, &network, (node, name), own).await? } else { Vec::new() };
        let title = format!("the {} {name} on {node}", own.attributes.text("type").unwrap_or_default());
        let live = Live { title, attributes: own.attributes.clone(), dependents, ..Live::default() };
        Ok(KindObservation::present(live, Some(staged)))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let mut diff =
            edit::diff(&INTERFACE, resource, resource.observed.as_ref().is_some_and(|staged| staged.dormant));
        if resource.live().is_none()
            && resource.goal.desired().is_some_and(|desired| !desired.attributes.has("autostart"))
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
                    preflight.problems.extend(writable::name(place.1, kind, resource.cluster.version));
                }
            }
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        if resource.live().is_some_and(|live| live.attributes.text("type") == Some("bridge")) {
            usage::add_hidden_guests(reader, resource, diff).await?;
        }
        Ok(())
    }

    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        !resource.observed.as_ref().is_some_and(|staged| staged.has_other_options)
            && edit::is_as_requested(&INTERFACE, record, live, &["vlan_id", "vlan_raw_device"])
    }

    async fn needs(&self, Desired { attributes, .. }: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.below("/nodes", (attributes, "node"), &["Sys.Audit", "Sys.Modify"]);
        // A listing leaves out the bridges that the caller may not audit, and their ports would seem free.
        needs.on("/sdn/zones/localnetwork", &["SDN.Audit"]);
        usage::needs(needs);
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        let (change, place) = (Move::of(resource, diff), resource.key.map(node::split).unwrap_or_default());
        let before = resource.observed.as_ref().map(|staged| &staged.recorded_values);
        let step = step(place, resource.live().map(|live| &live.attributes), &change);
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
