//! `interface`: a node's bridge, bond or VLAN.

use std::sync::Arc;

use async_trait::async_trait;

use super::config::{Config, Level};
use super::edit::{self, Move};
use super::fields::INTERFACE_TYPES;
use super::node::{self, Interface, Network, PORTS, beneath, port_key};
use super::reload::Reloads;
use super::users::{self, bridge_key, local_bridge_key};
use super::{INTERFACE, validate};
use crate::kinds::export::Omission;
use crate::kinds::permissions::Permissions;
use crate::kinds::plain::default_name;
use crate::kinds::preflight::{Preflight, choices};
use crate::kinds::row::{self, Reset};
use crate::kinds::stage::Picture;
use crate::kinds::{
    Case, Desired, Detail, Diff, Identity, Kind, LeafChange, Links, Live, Needs, Next, Query, Reader, Seen, Stage,
    Step, User, usage,
};
use crate::model::{Address, Digests, Facts, Key, Record, Value};
use crate::pve::{Cluster, Json, Request, Result, route};
use crate::schema::{Leaves, Problem, Role, Schema};

pub struct Interfaces;

struct Sight {
    picture: Picture,
    dormant: bool,
    /// It has options that pxctl never writes.
    has_other_options: bool,
}

/// The request for a move. `present` is the interface as it is staged.
pub fn step((node, name): (&str, &str), present: Option<&Leaves>, change: &Move) -> Option<Step> {
    let own = route!("/nodes/{}/network/{}", node, name);
    let (mut step, leaves) = match change {
        Move::None => return None,
        Move::Delete => return Some(Step::new("staging its removal", Request::delete(own))),
        Move::Create(leaves) => (Step::new("staging it", Request::post(route!("/nodes/{}/network", node))), leaves),
        Move::Update(leaves) => (Step::new("staging its changes", Request::put(own)), leaves),
    };
    // A flag is turned off by leaving it out.
    let set = |leaf: &LeafChange| leaf.after.clone().filter(|value| value.as_bool() != Some(false));
    let mut leaves: Vec<_> = leaves.iter().map(|leaf| LeafChange { after: set(leaf), ..leaf.clone() }).collect();
    match present {
        None => leaves.retain(|leaf| leaf.after.is_some()),
        // Every update needs the type, and one without the addresses turns them off.
        Some(present) => {
            for path in ["type", "cidr", "cidr6"].into_iter().filter(|path| !leaves.iter().any(|l| l.path == *path)) {
                let field = INTERFACE.field(path).zip(present.get(path));
                step.request = step.request.with_some(path, field.map(|(field, value)| field.ty.write(value)));
            }
        }
    }
    row::carry(&mut step, ("", INTERFACE.fields()), &Json::Null, &leaves, Reset::Delete);
    Some(step)
}

async fn users_of(
    reader: &Reader,
    network: &Network,
    (node, name): (&str, &str),
    own: &Interface,
) -> Result<Vec<User>> {
    let above = network.interfaces.iter().filter(|(_, other)| beneath(&other.leaves).iter().any(|(_, n)| *n == name));
    let mut users: Vec<User> =
        above.map(|(other, _)| User::new(node::key(node, other), port_key(node, name))).collect();
    if own.leaves.text("type") == Some("bridge") {
        users.extend(users::guests(reader, name, Some(node)).await?);
        for (key, zone) in Config::list(reader, Level::Zone, "").await?.iter() {
            let covers = |zone: &Leaves| !zone.has("nodes") || zone.texts("nodes").contains(&node);
            if zone.staged.as_ref().is_some_and(|zone| zone.text("bridge") == Some(name) && covers(zone)) {
                users.push(User::new(key.clone(), bridge_key(name)));
            }
        }
    }
    Ok(users)
}

/// Checks that what the interface is built on is there, and that an update would keep its addresses.
async fn check_desired(preflight: &mut Preflight<'_>, network: &Network, place: (&str, &str), leaves: &Leaves) {
    let (node, name) = place;
    let request = Request::get(route!("/nodes/{}/network", node)).with("type", "any_bridge");
    for (path, port) in beneath(leaves).into_iter().filter(|(_, port)| !port.contains('.')) {
        if network.interfaces.contains_key(port) || !sees_bridge(&preflight.permissions, port) && !PORTS.contains(&path)
        {
            continue;
        }
        if !preflight.reader.index(request.clone(), "iface").await.is_ok_and(|vnets| vnets.contains_key(port)) {
            let hint = choices(port, "interfaces", network.interfaces.keys().map(String::as_str));
            let problem = Problem::new(path, format!("node {node} has no interface `{port}`")).hint(hint);
            preflight.problems.push(problem.unless(port_key(node, port)));
        }
    }
    if let Some(stanza) = network.interfaces.get(name).and_then(|own| own.endangered_stanza(leaves)) {
        let message = format!("{name} has lines in an `{stanza}` stanza without an address, which the API would drop");
        preflight.problems.push(Problem::new("", message).hint("give it an address there, or edit it on the node"));
    }
    for (family, cidr) in [("method", "cidr"), ("method6", "cidr6")].into_iter().filter(|(_, cidr)| !leaves.has(cidr)) {
        if let Some(method) = network.interfaces.get(name).and_then(|own| own.dynamic_method(family)) {
            let message = format!("{name} gets its address by `{method}`, which any change through the API turns off");
            preflight
                .problems
                .push(Problem::new("", message).hint(format!("state its `{cidr}`, or edit it on the node")));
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
    fn schema(&self) -> &Schema {
        &INTERFACE
    }

    fn stage(&self) -> Option<&'static dyn Stage> {
        Some(&Reloads)
    }

    fn complete(&self, address: &Address, leaves: &mut Leaves) -> Vec<Problem> {
        [default_name(&INTERFACE, address, leaves), validate::interface(leaves)].concat()
    }

    fn identity(&self, desired: &Desired) -> Identity {
        Identity::of(self.name(), &desired.leaves, &["node", "name"])
    }

    fn links(&self, Desired { leaves, .. }: &Desired, _: &Cluster) -> Links {
        let Some((node, name)) = leaves.text("node").zip(leaves.text("name")) else { return Links::default() };
        let is_bridge = leaves.text("type") == Some("bridge");
        let bridge = [bridge_key(name), local_bridge_key(name, node)].into_iter().filter(|_| is_bridge);
        let ports = PORTS.into_iter().flat_map(|path| leaves.texts(path).into_iter().map(move |port| (path, port)));
        let ports = ports.map(|(path, port)| (Key::new("port", format!("{port} of {node}")), path.to_owned()));
        let gateways = ["gateway", "gateway6"].into_iter().filter(|path| leaves.has(path));
        let gateways = gateways.map(|path| (Key::new("the", format!("{path} of {node}")), path.to_owned()));
        Links {
            provides: bridge.chain([port_key(node, name)]).collect(),
            uses: beneath(leaves).into_iter().map(|(_, port)| port_key(node, port)).collect(),
            exclusive: ports.chain(gateways).collect(),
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

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Seen> {
        let (node, name) = node::split(query.key);
        let network = match reader.cluster().nodes.get(node) {
            None => return Ok(Seen::absent()),
            Some(false) => return Ok(Seen::offline(node)),
            Some(true) => match Network::read(reader, node).await {
                Err(error) if error.is_node_down() => return Ok(Seen::offline(node)),
                network => network?,
            },
        };
        let Some(own) = network.interfaces.get(name) else {
            let recorded = query.record.and_then(|record| record.leaves.get("type")?.value.as_ref());
            let recorded = recorded.map(|stored| stored.shown(Default::default()));
            let kind = query.goal.desired().map(|desired| desired.leaves.value("type")).or(recorded.as_ref());
            let may_be_bridge = kind.and_then(Value::as_str).is_none_or(|kind| kind == "bridge");
            if may_be_bridge && !sees_bridge(&*Permissions::read(reader).await?, name) {
                let (user, path) = (reader.user(), format!("/sdn/zones/localnetwork/{name}"));
                return Ok(Seen::Blocked(format!("{user} cannot see {}: it lacks SDN.Audit on {path}", query.key)));
            }
            return edit::vacancy(query, users::guests(reader, name, Some(node))).await;
        };
        if !is_statable(own) {
            let kind = own.leaves.value("type").to_text().unwrap_or_default();
            return Ok(Seen::Blocked(format!("{name} on {node} is of type {kind}, which pxctl does not manage")));
        }
        let sight = Sight {
            picture: edit::picture(reader, &own.leaves, query.record),
            dormant: network.is_dormant(name),
            has_other_options: !own.omissions().is_empty(),
        };
        let users =
            if query.goal.destroys() { users_of(reader, &network, (node, name), own).await? } else { Vec::new() };
        let title = format!("the {} {name} on {node}", own.leaves.text("type").unwrap_or_default());
        let live = Live { title, leaves: own.leaves.clone(), users, detail: Detail::new(sight), ..Live::default() };
        Ok(Seen::Present(Arc::new(live)))
    }

    fn diff(&self, case: &Case) -> Diff {
        let mut diff = edit::diff(&INTERFACE, case, case.detail::<Sight>().is_some_and(|sight| sight.dormant));
        if case.live().is_none() && case.goal.desired().is_some_and(|desired| !desired.leaves.has("autostart")) {
            diff.leaves.push(LeafChange::implied("autostart", true));
        }
        diff
    }

    async fn check(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let Some(place) = case.key.map(node::split).filter(|_| case.goal.destroys() || !diff.is_empty()) else {
            return Ok(());
        };
        let mut preflight = Preflight::new(reader, case.cluster).await?;
        let is_edit = |leaf: &LeafChange| INTERFACE.role(&leaf.path) != Role::Setting;
        let edits = case.goal.destroys() || !diff.chores.is_empty() || diff.leaves.iter().any(is_edit);
        if edits && preflight.node("node", place.0) {
            preflight.privilege("", &[&format!("/nodes/{}", place.0)], &["Sys.Modify"]);
            preflight.versions(&INTERFACE, diff);
            let network = Network::read(reader, place.0).await?;
            if let Some(desired) = case.goal.desired() {
                check_desired(&mut preflight, &network, place, &desired.leaves).await;
            }
        }
        preflight.finish(diff);
        Ok(())
    }

    async fn consequences(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        if case.live().is_some_and(|live| live.leaves.text("type") == Some("bridge")) {
            usage::weigh_hidden_guests(reader, case, diff).await?;
        }
        Ok(())
    }

    fn is_as_requested(&self, record: &Record, live: &Live, _: Option<&Desired>, _: &Digests) -> bool {
        !live.detail.get::<Sight>().is_some_and(|sight| sight.has_other_options)
            && edit::is_as_requested(&INTERFACE, record, live, &["vlan_id", "vlan_raw_device"])
    }

    async fn needs(&self, Desired { leaves, .. }: &Desired, needs: &mut Needs<'_>) {
        needs.below("/nodes", (leaves, "node"), &["Sys.Audit", "Sys.Modify"]);
        // A listing leaves out the bridges that the caller may not audit, and their ports would seem free.
        needs.on("/sdn/zones/localnetwork", &["SDN.Audit"]);
        usage::needs(needs);
    }

    fn next(&self, case: &Case, diff: &Diff) -> Result<Next> {
        let (change, place) = (Move::of(case, diff), case.key.map(node::split).unwrap_or_default());
        let before = case.detail::<Sight>().map(|sight| &sight.picture);
        let step = step(place, case.live().map(|live| &live.leaves), &change);
        Ok(step.map_or(Next::Done, |step| change.record(step, case, before).into()))
    }

    async fn omissions(&self, reader: &Reader, key: &Key, _: &Live) -> Result<Vec<Omission>> {
        let (node, name) = node::split(key);
        Ok(Network::read(reader, node).await?.interfaces.get(name).map(Interface::omissions).unwrap_or_default())
    }

    fn remember(&self, case: &Case) -> Facts {
        case.record.map(Record::staging).unwrap_or_default()
    }
}

/// Whether it is of a type that a manifest can state.
fn is_statable(interface: &Interface) -> bool {
    interface.leaves.text("type").is_some_and(|kind| INTERFACE_TYPES.contains(&kind))
}
