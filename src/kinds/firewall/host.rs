//! `firewall`: the cluster's, or a node's. Each is always there, so an untouched one counts as absent.

use std::sync::Arc;

use async_trait::async_trait;

use super::names::{self, ALIAS, CLUSTER, SET};
use super::ruleset::Ruleset;
use super::{Owner, PRIVILEGES, cluster_lock, options, validate, weakening};
use crate::kinds::compare::compare;
use crate::kinds::outside_edits;
use crate::kinds::preflight::Preflight;
use crate::kinds::{
    Case, Desired, Detail, Diff, Goal, Identity, Kind, LeafChange, Lifecycle, Links, Live, Needs, Next, Query, Reader,
    Seen, Step, Successor,
};
use crate::model::{Address, Digests, Key, Record, Value};
use crate::pve::{Cluster, Result, route};
use crate::schema::{Field, Format, Leaves, Problem, Role, Schema, Type};

pub const KIND: &str = "firewall";

/// The key of a node's firewall, or else of the cluster's.
pub fn key(node: Option<&str>) -> Key {
    match node {
        Some("cluster") => Key::new(KIND, "node/cluster"),
        node => Key::new(KIND, node.unwrap_or("cluster")),
    }
}

fn node_of(key: &Key) -> Option<&str> {
    Some(key.id()).filter(|id| *id != "cluster").map(|id| id.strip_prefix("node/").unwrap_or(id))
}

pub fn base(node: Option<&str>) -> String {
    node.map_or(CLUSTER.to_owned(), |node| route!("/nodes/{}/firewall", node))
}

fn acl_path(node: Option<&str>) -> String {
    node.map_or("/".to_owned(), |node| format!("/nodes/{node}"))
}

pub struct Firewalls {
    /// What a block may state at either level.
    schema: Schema,
    cluster: Schema,
    node: Schema,
}

impl Firewalls {
    pub fn new() -> Self {
        let (cluster, node) = (options::cluster(), options::node());
        let mut fields = vec![
            Field::new("node", Type::Text(Format::Id), "Unstated, it is the cluster's firewall.").role(Role::Setting),
            Field::new("enable", Type::Bool, "Whether it filters. Unset, the cluster's is off and a node's is on."),
        ];
        fields.extend(cluster.iter().chain(&node).filter(|field| !matches!(field.name, "enable" | "rules")).cloned());
        fields.extend([super::rule::field(), Lifecycle::field(false)]);
        let doc = "The firewall of the cluster or of a node. The policies, `ebtables` and `log_ratelimit` are the \
                   cluster's options, and those after them a node's.";
        Self {
            schema: Schema::new(KIND, doc, fields),
            cluster: Schema::new(KIND, doc, cluster),
            node: Schema::new(KIND, doc, node),
        }
    }

    fn level(&self, is_node: bool) -> &Schema {
        if is_node { &self.node } else { &self.cluster }
    }

    fn level_of(&self, key: Option<&Key>) -> &Schema {
        self.level(key.and_then(node_of).is_some())
    }
}

#[async_trait]
impl Kind for Firewalls {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, _: &Address, leaves: &mut Leaves) -> Vec<Problem> {
        let is_node = leaves.has("node");
        let (own, other) = (self.level(is_node), self.level(!is_node));
        let (whose, hint) = match is_node {
            true => ("the cluster's", "state it in a `firewall` block without `node`"),
            false => ("a node's", "state it in a `firewall` block with `node`"),
        };
        let misplaced = other.fields().iter().filter(|field| leaves.has(field.name) && own.field(field.name).is_none());
        let problem = |field: &Field| {
            Problem::new(field.name, format!("`{}` is an option of {whose} firewall", field.name)).hint(hint).in_key()
        };
        misplaced.map(problem).chain(validate::rules(leaves, "rules", Owner::Host)).collect()
    }

    fn identity(&self, Desired { leaves, .. }: &Desired) -> Identity {
        match leaves.value("node").awaits() {
            Some(awaited) => Identity::Unknown(awaited.clone()),
            None => Identity::Stated(key(leaves.text("node"))),
        }
    }

    /// The cluster's switch and policy govern the nodes too. So it follows all that might let someone in, including the
    /// two objects that Proxmox's built-in rules name, unless it is being switched off.
    fn links(&self, Desired { leaves, .. }: &Desired, cluster: &Cluster) -> Links {
        let mut links = Links { uses: names::uses(leaves.value("rules")), ..Links::default() };
        let switched_off = Key::new("firewall_switch", "off");
        if leaves.has("node") {
            links.follows.push(switched_off);
        } else if leaves.flag("enable") == Some(false) {
            links.provides.push(switched_off);
        } else {
            links.follows.extend(cluster.nodes.keys().map(|node| key(Some(node))));
            links.follows.extend([SET.key("management"), ALIAS.key("local_network")]);
        }
        links
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let (cluster, mut keys) = (reader.cluster(), Vec::new());
        for key in [None].into_iter().chain(cluster.online_nodes().map(Some)).map(key) {
            let seen = self.observe(reader, &Query { key: &key, goal: Goal::Mark, record: None }).await?;
            keys.extend(seen.live().map(|_| key));
        }
        Ok(keys)
    }

    async fn omissions(&self, reader: &Reader, key: &Key, _: &Live) -> Result<Vec<crate::kinds::export::Omission>> {
        let options = reader.get(base(node_of(key)) + "/options").await?;
        Ok(crate::kinds::export::unknown_options(self.level_of(Some(key)).fields(), &options, &[]))
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Seen> {
        let node = node_of(query.key);
        match node.map(|node| (node, reader.cluster().nodes.get(node).copied())) {
            Some((_, None)) => return Ok(Seen::absent()),
            Some((node, Some(false))) => return Ok(Seen::offline(node)),
            _ => {}
        }
        let title = node.map_or("the cluster's firewall".to_owned(), |node| format!("the firewall of {node}"));
        let ruleset = match (Ruleset::read(reader, base(node)).await, node) {
            (Err(error), Some(node)) if error.is_node_down() => return Ok(Seen::offline(node)),
            (Err(error), _) if error.is_forbidden() => {
                let (user, path) = (reader.user(), acl_path(node));
                return Ok(Seen::Blocked(format!("{user} cannot see {title}: it lacks {} on {path}", PRIVILEGES.0)));
            }
            (ruleset, _) => ruleset?,
        };
        if ruleset.is_untouched() && !query.record.is_some_and(|record| record.confirmed) {
            return Ok(Seen::Absent(Detail::new(ruleset)));
        }
        let count = ruleset.rule_count();
        let title = format!("{title} ({count} rule{})", if count == 1 { "" } else { "s" });
        let mut live = Live { title, ..Live::default() };
        ruleset.flatten(("", self.level(node.is_some()).fields()), query, &mut live.leaves);
        live.leaves.extend(node.map(|node| ("node".to_owned(), Value::from(node))));
        live.detail = Detail::new(ruleset);
        Ok(Seen::Present(Arc::new(live)))
    }

    fn diff(&self, case: &Case) -> Diff {
        let layout = ("", self.level_of(case.key).fields());
        let Some(desired) = case.goal.desired() else {
            let mut diff = Diff::default();
            if let Some((record, live)) = case.record.zip(case.live()).filter(|_| case.goal.destroys()) {
                weakening::weigh(layout, &resets(record, &live.leaves), &mut diff);
            }
            return diff;
        };
        let is_node = desired.leaves.has("node");
        let mut diff = compare(self.level(is_node), case, desired);
        // Even an untouched one has a policy, and a node's is on, but there is no protection to lose until it filters.
        if !case.is_fresh() || is_node {
            weakening::weigh(layout, &diff.leaves.clone(), &mut diff);
        }
        if !is_node
            && diff.leaf("enable").is_some_and(|leaf| leaf.after.as_ref().and_then(Value::as_bool) == Some(true))
        {
            diff.notes.push(
                "this switches on filtering for every node, and for every guest whose firewall is enabled; without a \
                 rule, only the cluster's network and the IP set `management` may reach the API and SSH"
                    .to_owned(),
            );
        }
        diff
    }

    async fn check(&self, reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let mut preflight = Preflight::new(reader, case.cluster).await?;
        let node = case.key.and_then(node_of);
        if case.live().is_none() || case.goal.destroys() || !diff.is_empty() {
            preflight.privilege("", &[&acl_path(node)], &[PRIVILEGES.1]);
        }
        if let Some(node) = node {
            preflight.node("node", node);
        }
        if matches!(case.goal, Goal::Destroy(Successor::SameKey)) {
            let problem = Problem::new("", "a firewall cannot be replaced, since it would be open or shut meanwhile");
            preflight.problems.push(problem.hint("a plain apply changes it in place"));
        }
        preflight.versions(&self.schema, diff);
        names::check(&mut preflight, diff.leaf("rules"), None).await?;
        preflight.finish(diff);
        Ok(())
    }

    /// What the block never declared stays.
    fn foreign_content(&self, record: &Record, live: &Live, digests: &Digests) -> Vec<String> {
        let mut going = live.leaves.clone();
        going.retain(|path, _| record.leaves.contains_key(path));
        outside_edits::foreign_content(&self.schema, record, &going, digests)
    }

    async fn needs(&self, Desired { leaves, .. }: &Desired, needs: &mut Needs<'_>) {
        needs.below("/nodes", (leaves, "node"), &[PRIVILEGES.0, PRIVILEGES.1]);
        if !leaves.has("node") {
            needs.on("/", &[PRIVILEGES.0, PRIVILEGES.1]);
        }
    }

    fn next(&self, case: &Case, diff: &Diff) -> Result<Next> {
        let Some(ruleset) = case.detail::<Ruleset>() else { return Ok(Next::Done) };
        let layout = ("", self.level_of(case.key).fields());
        let step = match (case.goal, case.live()) {
            // An empty write confirms the record before anything changes, so a half-made firewall is provably ours.
            (Goal::Match(_), None) => Some(ruleset.write("claiming it")),
            (Goal::Match(_), Some(_)) => ruleset.step(layout, &diff.leaves),
            (Goal::Destroy(_), Some(live)) => {
                let step = case.record.and_then(|it| ruleset.step(layout, &resets(it, &live.leaves)));
                step.map(|step| Step { empties: ruleset.is_emptied_by(&step.request), ..step })
            }
            _ => None,
        };
        let locks = Vec::from_iter(case.key.and_then(node_of).is_none().then(cluster_lock));
        Ok(step.map_or(Next::Done, |step| Step { locks, ..step }.into()))
    }
}

/// All that the manifest stated goes, written or adopted: the rules must not go while an adopted `enable` stays.
pub fn resets(record: &Record, live: &Leaves) -> Vec<LeafChange> {
    record.leaves.keys().filter_map(|path| Some(LeafChange::new(path, Some(live.get(path)?.clone()), None))).collect()
}
