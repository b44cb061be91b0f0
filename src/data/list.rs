//! The data source `list`.

use std::sync::LazyLock;

use async_trait::async_trait;
use futures_util::future::try_join_all;

use super::guest::has_tags;
use super::{Found, Source, Surroundings, computed, marks_of, readable, text, texts, unknown_node};
use crate::kinds;
use crate::kinds::guest::{GuestType, node_list};
use crate::model::{Address, Key, Value, nearest};
use crate::pve::{Cluster, Result};
use crate::resource::preflight::choices;
use crate::resource::{AnyKind, Desired, Observation, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Purpose, Schema, Shape, Type};

static KIND_NAMES: LazyLock<Vec<&'static str>> = LazyLock::new(|| readable::kinds().map(AnyKind::name).collect());

pub struct List(Schema);

impl List {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("kind", Type::Enum(&KIND_NAMES), "What to list.").required(),
            Field::new("tags", texts(), "Only those that have all of these tags."),
            Field::new("pool", Type::TEXT, "Only those whose `pool` this is."),
            Field::new("node", Type::Text(Format::Id), "Only those that this node has."),
            Field::new("where", Type::Open, "Only those whose attributes have these values, or lists that hold them.")
                .mode(FieldMode::Setting),
            computed("items", Type::list(Type::Any, ','), "Each object's attributes and its `id`, sorted by that."),
        ];
        Self(Schema::new("list", "The objects of one kind that pass every filter.", fields))
    }
}

/// What an instance asks for.
struct Selection<'a> {
    kind: &'static dyn AnyKind,
    /// The attributes that an item has.
    shown: Schema,
    filters: &'a Attributes,
}

impl<'a> Selection<'a> {
    /// Returns `None` while the kind is not known.
    fn of(filters: &'a Attributes) -> Option<Self> {
        let kind = kinds::by_name(filters.text("kind")?)?;
        Some(Self { kind, shown: Schema::new(kind.name(), "", readable::fields(kind.schema())), filters })
    }

    /// The filters that compare an attribute with a value: each one's own path, that attribute's, and the value.
    fn comparisons(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a Value)> {
        self.filters.iter().filter_map(|(path, value)| {
            let attribute = if path == "pool" { path } else { path.strip_prefix("where.")? };
            Some((path.as_str(), attribute, value))
        })
    }

    /// The attribute that says which node an object is on.
    fn node_path(&self) -> &'static str {
        self.shown.path_for(Purpose::Node).unwrap_or("node")
    }

    fn has_node_set(&self) -> bool {
        self.shown.field("nodes").is_some_and(|field| matches!(field.ty, Type::Set(..)))
    }

    /// A filter by an attribute that the kind lacks would match nothing, without a word.
    fn misfits(&self) -> Vec<Problem> {
        let mut used: Vec<(&str, &str)> = self.comparisons().map(|(path, attribute, _)| (path, attribute)).collect();
        if self.filters.has("tags") {
            used.push(("tags", "tags"));
        }
        if self.filters.has("node") && !self.has_node_set() {
            used.push(("node", self.node_path()));
        }
        used.retain(|(_, attribute)| {
            self.shown.field(attribute).is_none_or(|it| it.is_branch() && !matches!(it.ty, Type::Open))
        });
        let problem = |(path, attribute): (&str, &str)| {
            let mut problem = Problem::new(path, format!("`{}` has no `{attribute}` to filter by", self.kind.name()));
            problem.hint = match self.shown.field(attribute).and_then(|field| field.children().first()) {
                Some(part) => Some(format!("name a part of it, such as `{attribute}.{}`", part.name)),
                None => nearest(attribute, self.shown.fields().iter().map(|it| it.name))
                    .map(|it| format!("did you mean `{it}`?")),
            };
            problem.in_key()
        };
        used.into_iter().map(problem).collect()
    }

    /// Why the list would lack objects, if it would.
    fn blind_spot(&self, reader: &Reader, cluster: &Cluster) -> Option<Problem> {
        let node = self.filters.text("node");
        if let Some(problem) = node.and_then(|node| unknown_node(cluster, node)) {
            return Some(problem);
        }
        if let Some(pool) = self.filters.text("pool").filter(|it| self.is_of_guests() && !cluster.pools.contains(*it)) {
            let hint = choices(pool, "pools", cluster.pools.iter().map(String::as_str));
            return Some(Problem::new("pool", format!("{} sees no pool `{pool}`", reader.user())).hint(hint));
        }
        let mut wanted = cluster.nodes.keys().filter(|it| node.is_none_or(|node| node == *it));
        let offline = wanted.find(|it| self.kind.schema().shape() == Shape::PerNode && cluster.is_offline(it))?;
        Some(incomplete(format!("node {offline} is offline")))
    }

    fn is_of_guests(&self) -> bool {
        self.kind.key_kind() == kinds::names::GUEST
    }

    /// Whether the listings already show that a guest does not pass, which spares reading it.
    async fn rules_out(&self, reader: &Reader, key: &Key) -> Result<bool> {
        let cluster = reader.cluster();
        let Some(guest) = key.vmid().and_then(|vmid| cluster.guests.get(&vmid)) else { return Ok(false) };
        let differs = |path, present: Option<&str>| self.filters.text(path).is_some_and(|it| Some(it) != present);
        if differs("node", Some(&guest.node)) || differs("pool", guest.pool.as_deref()) {
            return Ok(true);
        }
        if !self.filters.has("tags") || cluster.is_offline(&guest.node) {
            return Ok(false);
        }
        let rows = node_list(reader, GuestType::of(guest.is_container), &guest.node).await?;
        Ok(rows.get(key.id()).is_some_and(|row| !has_tags(row, self.filters)))
    }

    fn is_on(&self, cluster: &Cluster, object: &Attributes, node: &str) -> bool {
        if self.shown.field(self.node_path()).is_none() {
            let nodes = object.texts("nodes");
            return nodes.is_empty() || nodes.contains(&node);
        }
        // What is on shared storage is listed once, under any node.
        let storage = object.text("storage").filter(|_| self.kind.schema().shape() == Shape::PerNode);
        object.text(self.node_path()) == Some(node)
            || storage.and_then(|it| cluster.storage(node, it)).is_some_and(|it| it.shared)
    }

    fn has_value(&self, object: &Attributes, attribute: &str, wanted: &str) -> bool {
        let Some(field) = self.shown.field(attribute) else { return false };
        match (&field.ty, object.get(attribute).and_then(Value::as_items)) {
            (Type::Set(item, _) | Type::List(item, _), Some(members)) => {
                members.iter().any(|member| item.satisfied_by(&item.read(wanted), member))
            }
            _ => field.satisfied_by(&field.ty.read(wanted), object.get(attribute)),
        }
    }

    fn admits(&self, cluster: &Cluster, object: &Attributes) -> bool {
        let tags = object.texts("tags");
        self.filters.texts("tags").iter().all(|tag| tags.iter().any(|present| present.eq_ignore_ascii_case(tag)))
            && self.filters.text("node").is_none_or(|node| self.is_on(cluster, object, node))
            && self
                .comparisons()
                .all(|(_, attribute, value)| self.has_value(object, attribute, &value.to_text().unwrap_or_default()))
    }

    /// The item for `key`. It is null if the object does not pass, or is not one that pxctl can read.
    async fn item(&self, reader: &Reader, key: &Key) -> Found {
        if self.rules_out(reader, key).await? {
            return Ok(Ok(Value::NULL));
        }
        Ok(match readable::observe(reader, self.kind, key).await? {
            Observation::Present(live) if self.admits(&reader.cluster(), &live.attributes) => {
                let value = readable::value(reader, self.kind, &self.shown, &live.attributes);
                let mut item = value.as_map().cloned().unwrap_or_default();
                item.insert("id".to_owned(), key.id().into());
                item.entry("name".to_owned())
                    .or_insert_with(|| text(self.kind.capabilities().name_in(&live.attributes)));
                Ok(Value::map(item))
            }
            Observation::Unavailable { reason, .. } => Err(incomplete(format!("{key} cannot be read: {reason}"))),
            _ => Ok(Value::NULL),
        })
    }
}

/// A group over a list that lacks an item would lose that member.
fn incomplete(reason: String) -> Problem {
    Problem::new("", format!("the list would be incomplete, because {reason}")).hint("a `node` limits it to one node")
}

#[async_trait]
impl Source for List {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        Selection::of(attributes).map(|selection| selection.misfits()).unwrap_or_default()
    }

    async fn needs(&self, instance: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let Some(selection) = Selection::of(&instance.attributes) else { return };
        if selection.is_of_guests() {
            needs.perhaps("/vms", &["VM.Audit"]);
            return needs.below("/pool", (&instance.attributes, "pool"), &["Pool.Audit"]);
        }
        let mut any = Desired::blank(&instance.address);
        for field in selection.kind.schema().identity() {
            any.attributes.set(field.name, Value::unknown(field.name));
        }
        needs.for_reading(selection.kind, &any).await;
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let filters = &instance.attributes;
        let Some(selection) = Selection::of(filters) else {
            return Ok(Err(Problem::new("kind", "there is no such kind")));
        };
        if let Some(problem) = selection.blind_spot(reader, &reader.cluster()) {
            return Ok(Err(problem));
        }
        let mut keys = selection.kind.list(reader).await?;
        keys.extend(selection.kind.list_built_in(reader).await?);
        keys.sort_by(|a, b| (a.number(), a).cmp(&(b.number(), b)));
        let items = try_join_all(keys.iter().map(|key| selection.item(reader, key))).await?;
        Ok(items.into_iter().collect::<std::result::Result<Vec<Value>, Problem>>().map(|items| {
            let mut all = filters.clone();
            all.set("items", Value::list(items.into_iter().filter(|item| !item.is_null())).marked(marks_of(filters)));
            all.to_value(&self.0, &|_| Value::NULL)
        }))
    }
}
