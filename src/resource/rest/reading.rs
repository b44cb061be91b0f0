//! From the rows of a REST-backed kind to live objects.

use super::{Endpoint, Parent, Rows};
use crate::model::{Key, Record, Value};
use crate::pve::{Json, JsonExt, Request, Result};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::choices;
use crate::resource::{Dependent, Diff, Live, Observation, Query, Reader, row};
use crate::schema::{Attributes, Field, Problem, Schema, Shape, Strength, Variant};

/// The ID in the key of a singleton.
pub const SINGLETON_ID: &str = "cluster";

pub fn hidden(endpoint: &Endpoint, reader: &Reader, key: &Key) -> Observation {
    let (user, privilege, path) = (reader.user(), endpoint.privileges.see, endpoint.acl_path(key.id()));
    Observation::Blocked(format!("{user} cannot see {key}: it lacks {privilege} on {path}"))
}

/// What it means that the listing lacks `key`.
pub async fn unlisted(endpoint: &Endpoint, reader: &Reader, key: &Key) -> Result<Observation> {
    let (permissions, path) = (Permissions::read(reader).await?, endpoint.acl_path(key.id()));
    let sees = [endpoint.privileges.see, endpoint.privileges.change].iter().any(|it| permissions.allows(&path, it));
    Ok(if sees { Observation::absent() } else { hidden(endpoint, reader, key) })
}

/// For an endpoint with a listing for each parent: that of the parent of `key`, or why there is none to be had.
pub async fn rows_of_parent(
    endpoint: &Endpoint,
    schema: &Schema,
    reader: &Reader,
    key: &Key,
) -> Result<Option<std::result::Result<Rows, Observation>>> {
    let (Parent::Each(parents), (Some(parent), _)) = (endpoint.parent, endpoint.split(key.id())) else {
        return Ok(None);
    };
    let cluster = reader.cluster();
    let is_node = schema.shape() == Shape::PerNode;
    if is_node && cluster.is_offline(parent) {
        return Ok(Some(Err(Observation::offline(parent))));
    }
    if !parents(&cluster).contains(&parent) {
        return Ok(Some(Ok(Rows::default())));
    }
    match endpoint.rows_of(reader, parent).await {
        Err(error) if is_node && error.is_node_down() => Ok(Some(Err(Observation::offline(parent)))),
        rows => Ok(Some(Ok(rows?))),
    }
}

/// A row with the options that only the object's own path shows. `None` if the object has just been deleted.
pub async fn with_details(
    endpoint: &Endpoint,
    reader: &Reader,
    id: &str,
    node: Option<&str>,
    row: &Json,
) -> Result<Option<Json>> {
    let (variant, mut row) = (row.text(Variant::FIELD), row.clone());
    if let (Some(suffix), Some(options)) = (endpoint.details, row.as_object_mut()) {
        let mut request = Request::get(Endpoint::below(&endpoint.own_path(id), node) + suffix);
        Endpoint::for_variant(&mut request, variant);
        match reader.get(request.path).await {
            Ok(details) => options.extend(details.as_object().cloned().unwrap_or_default()),
            Err(error) if error.is_missing() => return Ok(None),
            Err(error) => return Err(error),
        }
    }
    Ok(Some(row))
}

/// The variant of a row, if the schema has variants and not that one.
pub fn unknown_variant<'a>(schema: &Schema, row: &'a Json) -> Option<&'a str> {
    let variant = row.text(Variant::FIELD).filter(|_| !schema.variants.is_empty())?;
    schema.variants.iter().all(|known| known.name != variant).then_some(variant)
}

fn attributes(endpoint: &Endpoint, schema: &Schema, id: &str, row: &Json) -> Attributes {
    let mut attributes = Attributes::default();
    row::read(&mut attributes, "", schema.fields(), row);
    for (field, part) in schema.identity().zip(id.splitn(schema.identity().count(), endpoint.separator)) {
        attributes.set(field.name, part);
    }
    attributes
}

/// The object of a row. A secret is only ever a placeholder, even where Proxmox returns it in clear.
pub fn live(endpoint: &Endpoint, schema: &Schema, query: &Query, row: &Json) -> Live {
    let mut attributes = attributes(endpoint, schema, query.key.id(), row);
    // Where nothing shows that a secret is set, the record has to be believed.
    let is_recorded = |record: &Record, name: &str| record.attributes.get(name).is_some_and(|it| it.value.is_some());
    for Field { name, .. } in schema.fields().iter().filter(|field| field.write_only) {
        if attributes.contains_key(*name) || query.record.is_some_and(|record| is_recorded(record, name)) {
            attributes.set(*name, Value::withheld());
        }
    }
    let title = match schema.shape() {
        Shape::Singleton => format!("the {} configuration", schema.name()),
        _ => format!("the {}", query.key),
    };
    Live { title, attributes, ..Live::default() }
}

/// Whether a singleton is free for this block: the stack does not own it yet, and no one has set what it declares.
pub fn is_unclaimed(schema: &Schema, query: &Query, live: &Live) -> bool {
    let Some(desired) = query.goal.desired() else { return false };
    let is_set = |path: &String| {
        let field_and_value = schema.field(path).filter(|field| !field.is_identity).zip(live.attributes.get(path));
        field_and_value.is_some_and(|(field, value)| !field.is_default(value))
    };
    !query.record.is_some_and(|record| record.confirmed) && !desired.attributes.keys().any(is_set)
}

/// The objects among `rows` that hold on to `target`, each through one attribute.
pub fn referrers(endpoint: &Endpoint, schema: &Schema, rows: &Rows, target: &Key) -> Vec<Dependent> {
    let mut found = Vec::new();
    for (id, row) in rows.iter() {
        let attributes = attributes(endpoint, schema, id, row);
        for named in schema.named(&attributes) {
            if named.key == *target && named.reference.strength == Strength::Holds {
                let key = Key::new(crate::model::KindName::new(schema.name()), id);
                found.push(Dependent::new(key, target.clone()).through(named.path));
            }
        }
    }
    found.sort();
    found
}

/// A problem for each changed field whose value is not among the choices that the cluster lists for it.
pub async fn unlisted_choices(endpoint: &Endpoint, reader: &Reader, diff: &Diff) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for (path, listing) in endpoint.choices {
        let Some(chosen) = diff.attribute(path).and_then(|attribute| attribute.after.as_ref()?.as_str()) else {
            continue;
        };
        let node = endpoint.node_to_ask(reader).await?;
        let known = reader.index(Request::get(Endpoint::below(listing, node.as_deref())), "name").await?;
        if !known.contains_key(chosen) {
            let hint = choices(chosen, "choices", known.keys().map(String::as_str));
            problems.push(Problem::new(*path, format!("the cluster has no {path} `{chosen}`")).hint(hint));
        }
    }
    Ok(problems)
}
