//! `ha_rule`: which nodes guests run on, or which guests are kept together or apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use percent_encoding::percent_decode_str;

use super::feasible::{self, Rule};
use super::moves::{Constraint, Layout};
use super::{PRIVILEGES, Placement, lock, nodes, resource_key, resources, vmid_of};
use crate::kinds::names::{GUEST, HA_RULE};
use crate::kinds::text;
use crate::model::{Key, Value};
use crate::pve::{Cluster, Json, JsonExt, Method, Request, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, RestContext, Rows, Table};
use crate::resource::{Claim, Diff, Lifecycle, Links, Live, Lock, Query, Reader, ResourceContext, Step, row};
use crate::schema::{Attributes, Field, Problem, Schema, Type, Variant};

const NODE_AFFINITY: &str = "node-affinity";
const RESOURCE_AFFINITY: &str = "resource-affinity";

/// The first version of pve-manager that has negative node-affinity rules.
const AVOIDING_SINCE: [u32; 3] = [9, 2, 6];

pub struct Rules;

#[async_trait]
impl Table for Rules {
    const ENDPOINT: Endpoint = Endpoint { privileges: PRIVILEGES, ..Endpoint::new("/cluster/ha/rules", "rule") };

    fn schema() -> Schema {
        let variants = vec![
            Variant::new(NODE_AFFINITY, "nodes", &["strict affinity"]),
            Variant::new(RESOURCE_AFFINITY, "affinity", &[]),
        ];
        let fields = vec![
            Field::new("name", Type::CONFIG_ID, "The rule's ID.").identity(),
            Field::variant(
                &[NODE_AFFINITY, RESOURCE_AFFINITY],
                "Whether it ties its guests to `nodes` or to each other.",
            ),
            Field::new("guests", guests_type(), "The VMIDs of guests under HA.")
                .wire("resources")
                .required()
                .dropped_with(GUEST)
                .may_be_missing(),
            nodes::field(),
            Field::new("strict", Type::Bool, "Its guests stop rather than run anywhere else.").default("0"),
            Field::new(
                "affinity",
                Type::Enum(&["positive", "negative"]),
                "Keep its guests together or apart; with `nodes`, on those or off them.",
            ),
            Field::new("disable", Type::Bool, "Keep the rule without applying it.").default("0"),
            Field::new("comment", text::comment(4096), "A description."),
            Lifecycle::field(),
        ];
        Schema::new("ha_rule", "Where HA runs guests, from Proxmox VE 9 on.", fields).variants(variants)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        if reader.cluster().version.0 < 9 {
            return Ok(Rows::default());
        }
        // A request has to say which guests are containers, and this run may have made some.
        if reader.is_applying() {
            reader.relist().await?;
        }
        reader.index(Request::get(Self::ENDPOINT.path), Self::ENDPOINT.id).await
    }

    fn locks() -> Vec<Lock> {
        vec![lock()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::from_iter(nodes::complete(attributes));
        let Some(ty) = attributes.text("type") else { return problems };
        let mut priorities = attributes.value("nodes").as_map().into_iter().flat_map(|nodes| nodes.values());
        if avoids_nodes(attributes) && priorities.any(|priority| priority.as_i64() != Some(0)) {
            let problem = Problem::new("nodes", "the nodes that a negative rule avoids have no priorities");
            problems.push(problem.hint("set them as a list, such as [pve1]"));
        }
        if ty == RESOURCE_AFFINITY && is_enabled(attributes) && guests(attributes).len() == 1 {
            problems.push(Problem::new("guests", format!("a {ty} rule needs at least two guests")));
        }
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        let pinned = guests(attributes).into_iter().filter(|_| pins(attributes));
        Links {
            claims: pinned.map(|vmid| Claim::new("the node affinity of VMID", vmid, "guests")).collect(),
            ..Links::default()
        }
    }

    async fn enrich(_: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        nodes::read(live);
        let vmids: Vec<String> =
            rows.get(query.key.id()).into_iter().flat_map(members).map(|v| v.to_string()).collect();
        live.attributes.set("guests", guests_type().read(&vmids.join(",")));
        // Proxmox leaves out a node rule's default, which a resource rule does not have.
        if live.attributes.text("type") == Some(NODE_AFFINITY) && !live.attributes.has("affinity") {
            live.attributes.set("affinity", "positive");
        }
        Ok(())
    }

    /// Proxmox counts the nodes that its HA manager has met, and that starts only some seconds after the first guest
    /// has joined HA.
    async fn reason_to_wait(reader: &Reader, query: &Query<'_>) -> Result<Option<String>> {
        let declared = query.goal.desired().map(|desired| &desired.attributes);
        if !declared.is_some_and(|it| it.text("affinity") == Some("negative") && is_enabled(it)) {
            return Ok(None);
        }
        let status = reader.get("/cluster/ha/status/manager_status").await?;
        let has_started = status["manager_status"]["node_status"].as_object().is_some_and(|nodes| !nodes.is_empty());
        Ok((!has_started).then(|| "the HA manager has not started yet".to_owned()))
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        let Some((desired, live)) = resource.goal.desired().zip(resource.live()) else { return };
        if desired.attributes.has("affinity") || resource.ignores("affinity") {
            return;
        }
        if !avoids_nodes(&live.attributes) {
            diff.take("affinity");
        } else if !diff.touches("affinity") && desired.attributes.has("nodes") {
            // Left alone, it would make the block's `nodes` mean the opposite of what they say.
            diff.refusal = Some(format!(
                "{} keeps its guests off its nodes, and the block does not say so; set `affinity: negative` to \
                 keep that, or `affinity: positive` to put them on those nodes",
                live.title
            ));
        }
    }

    fn tidy_export(attributes: &mut Attributes) {
        if avoids_nodes(attributes) {
            let nodes = attributes.value("nodes").as_map().into_iter().flat_map(|nodes| nodes.keys());
            attributes.set("nodes", Value::list(nodes.map(|node| node.as_str().into())));
        } else if attributes.text("type") == Some(NODE_AFFINITY) {
            attributes.remove("affinity");
        }
    }

    fn amend(resource: &RestContext, step: &mut Step) {
        let Some(desired) = resource.goal.desired() else { return };
        nodes::write(resource, step);
        let (updates, params) = (step.request.method == Method::PUT, &mut step.request.params);
        for (_, text) in params.iter_mut().filter(|(name, _)| name == "resources") {
            *text =
                guests(&desired.attributes).into_iter().map(|vmid| sid(resource, vmid)).collect::<Vec<_>>().join(",");
        }
        // Proxmox ignores `disable=0`, and older versions know no `affinity` in a node rule, so both are unset.
        let is_node_rule = desired.attributes.text("type") == Some(NODE_AFFINITY);
        let is_default = |(name, value): &mut (String, String)| {
            name == "disable" && value == "0" || is_node_rule && name == "affinity" && value == "positive"
        };
        let mut unset: Vec<String> = params.extract_if(.., is_default).map(|(name, _)| name).collect();
        unset.extend(params.extract_if(.., |(name, _)| name == "delete").map(|(_, names)| names));
        if updates && !unset.is_empty() {
            params.push(("delete".to_owned(), unset.join(",")));
        }
        let ty = resource.live().and_then(|live| live.attributes.text("type"));
        params.extend(ty.map(|ty| ("type".to_owned(), ty.to_owned())));
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        match Placement::read(reader).await? {
            Placement::Rules => foresee(reader, resource, diff).await,
            _ => Ok(()),
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| !diff.is_empty()) else { return Ok(()) };
        match Placement::read(preflight.reader).await? {
            Placement::Rules => {
                check_guests(preflight, resource, &desired.attributes).await?;
                check_avoided_nodes(preflight, &desired.attributes).await?;
                check_with_others(preflight, resource, diff).await?;
            }
            Placement::Unknown => preflight.lacks("", "/", PRIVILEGES.see),
            Placement::Groups(_) => {
                let message = match resource.cluster.version {
                    version if version.0 < 9 => format!("Proxmox VE {version} has HA groups in place of rules"),
                    _ => "this cluster has not migrated its HA groups yet, and takes no rule until then".to_owned(),
                };
                let hint = "declare an `ha_group` with the `nodes`, and name it in each guest's `ha.group`";
                preflight.problems.push(Problem::new("", message).hint(hint));
            }
        }
        nodes::check(preflight, diff);
        if diff.touches("comment") && desired.attributes.text("comment").is_some_and(is_misread) {
            let message =
                "the `comment` of a rule has to be ASCII, without escapes such as `%20`, or Proxmox garbles it";
            preflight.problems.push(Problem::new("comment", message));
        }
        Ok(())
    }
}

/// Proxmox decodes the comment in a request as if it came from its file, where it is escaped.
fn is_misread(comment: &str) -> bool {
    !comment.is_ascii() || !percent_decode_str(comment).eq(comment.bytes())
}

fn guests_type() -> Type {
    Type::set(Type::VMID, ',')
}

/// Empty while they are unknown.
fn guests(attributes: &Attributes) -> Vec<u32> {
    let items = attributes.get("guests").and_then(Value::as_items).unwrap_or_default();
    items.iter().filter_map(|vmid| vmid.as_i64()?.try_into().ok()).collect()
}

fn is_enabled(attributes: &Attributes) -> bool {
    attributes.get("disable").is_none_or(|disable| disable.as_bool() == Some(false))
}

/// Whether it ties its guests to nodes, which only one rule may do for each.
fn pins(attributes: &Attributes) -> bool {
    attributes.text("type") == Some(NODE_AFFINITY) && is_enabled(attributes)
}

fn avoids_nodes(attributes: &Attributes) -> bool {
    attributes.text("type") == Some(NODE_AFFINITY) && attributes.text("affinity") == Some("negative")
}

fn sids(row: &Json) -> impl Iterator<Item = &str> {
    row.text("resources").unwrap_or_default().split(',')
}

fn members(row: &Json) -> impl Iterator<Item = u32> {
    sids(row).filter_map(vmid_of)
}

/// A guest that the caller cannot see is what the rule already calls it.
fn sid(resource: &RestContext, vmid: u32) -> String {
    let container = format!("ct:{vmid}");
    let is_named = || sids(&resource.observed.json).any(|sid| sid == container);
    let is_container = resource.cluster.guests.get(&vmid).map_or_else(is_named, |listed| listed.is_container);
    if is_container { container } else { format!("vm:{vmid}") }
}

/// The rules that name a guest, as far as the caller can see.
pub async fn rules_naming(reader: &Reader, vmid: u32) -> Result<BTreeSet<Key>> {
    let rules = match Rules::rows(reader).await {
        Err(error) if error.is_forbidden() => Rows::default(),
        rules => rules?,
    };
    let naming = rules.iter().filter(|(_, row)| members(row).any(|member| member == vmid));
    Ok(naming.map(|(name, _)| Key::new(HA_RULE, name)).collect())
}

/// The attributes and the guests of each of the cluster's rules, by name.
async fn present(reader: &Reader) -> Result<BTreeMap<String, (Attributes, Vec<u32>)>> {
    let schema = Rules::schema();
    let rows = reader.index(Request::get(Rules::ENDPOINT.path), Rules::ENDPOINT.id).await?;
    let rule = |(name, json): (&String, &Json)| {
        let mut attributes = Attributes::default();
        row::read(&mut attributes, "", schema.fields(), json);
        nodes::complete(&mut attributes);
        (name.clone(), (attributes, members(json).collect()))
    };
    Ok(rows.iter().map(rule).collect())
}

/// What the cluster's rules ask for, `except` one of them.
pub async fn constraints(reader: &Reader, cluster: &Cluster, except: Option<&str>) -> Result<Vec<Constraint>> {
    let others = present(reader).await?.into_iter().filter(|(name, _)| Some(name.as_str()) != except);
    Ok(others.filter_map(|(_, (attributes, guests))| Constraint::of(&attributes, guests, cluster)).collect())
}

/// Rules are written in any order, so each has to go with the others both as they are and as the plan leaves them.
async fn check_with_others(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, diff: &Diff) -> Result<()> {
    let Some(name) = resource.key.map(Key::id) else { return Ok(()) };
    let (reader, cluster) = (preflight.reader, resource.cluster);
    let rule = |attributes: &Attributes, guests| Constraint::of(attributes, guests, cluster);
    let now = present(reader).await?.into_iter();
    let now: Vec<Rule> =
        now.filter_map(|(name, (attributes, guests))| Some((name, rule(&attributes, guests)?))).collect();
    let after = diff.outcome(&resource.live().map(|live| live.attributes.clone()).unwrap_or_default());
    let own = rule(&after, guests(&after)).filter(|_| is_enabled(&after));

    let planned = reader.once("planned HA rules", async { Ok(Mutex::new(now.clone())) }).await?;
    let mut planned = planned.lock().unwrap_or_else(PoisonError::into_inner);
    planned.retain(|(other, _)| other != name);
    let Some(own) = own else { return Ok(()) };
    planned.push((name.to_owned(), own.clone()));
    let mut first: Vec<Rule> = now.into_iter().filter(|(other, _)| other != name).collect();
    first.push((name.to_owned(), own));
    if let Some(conflict) = feasible::conflict(&planned, name).or_else(|| feasible::conflict(&first, name)) {
        let hint = "change one of these rules; if this plan does, apply that first with --target";
        preflight.problems.push(Problem::new("guests", conflict).hint(hint));
    }
    Ok(())
}

/// Dropping a rule moves guests too, if it was all that kept them from a better node.
async fn foresee(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    let reshapes =
        diff.attributes.iter().any(|attribute| attribute.path != "comment" && !attribute.is_within("lifecycle"));
    if !reshapes && !resource.goal.destroys() {
        return Ok(());
    }
    let old = resource.live().map(|live| live.attributes.clone()).unwrap_or_default();
    let new = Some(diff.outcome(&old)).filter(|new| !resource.goal.destroys() && is_enabled(new));
    // While a VMID is unknown, the present guests are all there is to go by.
    let members = new.as_ref().map(|new| guests(if new.value("guests").is_unknown() { &old } else { new }));
    let members = members.unwrap_or_default();
    let others = constraints(reader, resource.cluster, resource.key.map(Key::id)).await?;
    let layout = Layout::read(reader, resource.cluster, &members).await?.with(others);
    let before = layout.with(Constraint::of(&old, guests(&old), resource.cluster));
    let after = layout.with(new.and_then(|new| Constraint::of(&new, members.clone(), resource.cluster)));
    after.foresee(&before, &members, diff);
    Ok(())
}

async fn check_avoided_nodes(preflight: &mut Preflight<'_>, declared: &Attributes) -> Result<()> {
    let Some(avoided) = declared.value("nodes").as_map().filter(|_| avoids_nodes(declared)) else { return Ok(()) };
    if is_enabled(declared) && preflight.cluster.nodes.keys().all(|node| avoided.contains_key(node)) {
        preflight.problems.push(Problem::new("nodes", "a rule cannot keep its guests off every node"));
    }
    let reply = preflight.reader.get("/version").await?;
    let version = reply.text("version").unwrap_or_default();
    let numbers: Vec<u32> = version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    if numbers[..] < AVOIDING_SINCE[..] {
        let message = format!("a negative node-affinity rule needs Proxmox VE 9.2.6, and this cluster runs {version}");
        preflight.problems.push(Problem::new("affinity", message).hint("set the other nodes in a positive rule"));
    }
    Ok(())
}

async fn check_guests(
    preflight: &mut Preflight<'_>,
    resource: &ResourceContext<'_>,
    declared: &Attributes,
) -> Result<()> {
    let (guests, nodes) = (guests(declared), resource.cluster.nodes.len());
    let managed: BTreeSet<u32> = resources(preflight.reader).await?.keys().filter_map(|sid| vmid_of(sid)).collect();
    for vmid in guests.iter().filter(|vmid| !managed.contains(vmid)) {
        // A guest that is there may have no declared VMID, and then goes by its key alone.
        let maker = if resource.cluster.guests.contains_key(vmid) { Key::guest(*vmid) } else { resource_key(*vmid) };
        let problem = Problem::new("guests", format!("VMID {vmid} is not under HA"));
        preflight.problems.push(problem.hint("set `ha: true` on that guest").unless(maker));
    }
    if declared.text("affinity") == Some("negative")
        && !declared.has("nodes")
        && is_enabled(declared)
        && guests.len() > nodes
    {
        let message = format!("{} guests cannot be kept apart on {nodes} nodes", guests.len());
        preflight.problems.push(Problem::new("guests", message));
    }
    let rules = Rules::rows(preflight.reader).await?;
    let rivals = rules.iter().filter(|(name, row)| {
        let is_other = resource.key.is_none_or(|key| key.id() != *name);
        pins(declared) && is_other && row.text("type") == Some(NODE_AFFINITY) && !row.flag("disable")
    });
    let taken = rivals.flat_map(|(name, row)| members(row).map(move |vmid| (vmid, name)));
    for (vmid, name) in taken.filter(|(vmid, _)| guests.contains(vmid)).collect::<BTreeSet<_>>() {
        let problem = Problem::new("guests", format!("VMID {vmid} is in the node-affinity rule `{name}` already"));
        let hint =
            "a guest can be in only one; first change, disable or remove that rule, with --target if it is yours";
        preflight.problems.push(problem.hint(hint));
    }
    Ok(())
}
