//! Holding an object without a marker against its record, which is the only way to tell what others have done to it.

use std::collections::BTreeMap;

use super::{Live, ResourceContext};
use crate::model::{Digests, Record, Stored, Value};
use crate::schema::{Attributes, Field, FieldMode, Schema};

/// What pxctl knows of the value that it gave an attribute.
enum Known<'a> {
    Value(&'a Stored),
    /// It sent one, and the record does not say which.
    Sent,
}

/// The field of an attribute whose value the cluster shows.
fn readable<'a>(schema: &'a Schema, path: &str) -> Option<&'a Field> {
    let is_compared = matches!(schema.mode(path), FieldMode::Managed | FieldMode::Fixed);
    schema.field(path).filter(|field| is_compared && !field.write_only && !field.is_branch())
}

/// Describes each of the `exported` values that is not `known`. What is merely gone is not among them, so the steps
/// of a deletion add nothing to the list.
fn additions(schema: &Schema, exported: &Attributes, known: &BTreeMap<&str, Known>, digests: &Digests) -> Vec<String> {
    let mut found = Vec::new();
    for (path, value) in exported.iter() {
        let Some(field) = readable(schema, path) else { continue };
        let is_initial = field.initial.is_some_and(|text| field.ty.satisfied_by(&field.ty.read(text), value));
        let recorded = match known.get(path.as_str()) {
            Some(Known::Sent) => continue,
            Some(Known::Value(Stored::Value(json))) => Value::from_json(json),
            Some(Known::Value(digest)) => {
                if !digests.matches(digest, value) {
                    found.push(format!("its `{path}`, which was set outside pxctl"));
                }
                continue;
            }
            // Every new object has these.
            None if field.required || field.kept || is_initial => continue,
            None => Value::NULL,
        };
        if field.has_members() {
            let added = field.members_beyond(value, &[&recorded]);
            found.extend(added.iter().map(|member| format!("{member} of its `{path}`, added outside pxctl")));
        } else if !field.ty.satisfied_by(&recorded, value) {
            found.push(format!("its `{path}`, which was set outside pxctl"));
        }
    }
    found
}

fn known(record: &Record) -> BTreeMap<&str, Known<'_>> {
    let attributes = record.attributes.iter().map(|(path, kept)| (path.as_str(), kept.value.as_ref()));
    let requested = record.requested.iter().map(|(path, stored)| (path.as_str(), Some(stored)));
    attributes.chain(requested).map(|(path, stored)| (path, stored.map_or(Known::Sent, Known::Value))).collect()
}

/// Describes those of the `exported` values that pxctl did not write.
pub fn added(schema: &Schema, record: &Record, exported: &Attributes, digests: &Digests) -> Vec<String> {
    additions(schema, exported, &known(record), digests)
}

/// The object itself if pxctl did not make it, and all in it that pxctl did not write.
pub fn foreign_content(schema: &Schema, record: &Record, exported: &Attributes, digests: &Digests) -> Vec<String> {
    let mut content = added(schema, record, exported, digests);
    if !record.is_created() {
        content.insert(0, format!("{}, which pxctl did not make", record.key));
    }
    content
}

/// Whether the object has each value that the request carried, and no other of those that are `exported`.
pub fn is_as_requested(
    schema: &Schema,
    resource: &ResourceContext,
    record: &Record,
    live: &Live,
    exported: &Attributes,
) -> bool {
    let known = known(record);
    let has = |(path, known): (&&str, &Known)| {
        let Some(field) = readable(schema, path) else { return true };
        let present = live.attributes.get(*path);
        match known {
            Known::Value(Stored::Value(json)) => field.satisfied_by(&Value::from_json(json), present),
            Known::Value(digest) => present.is_some_and(|value| resource.digests.matches(digest, value)),
            // The manifest is the best evidence of what was sent.
            Known::Sent => {
                let declared = resource.goal.desired().and_then(|desired| desired.attributes.get(*path));
                declared.is_none_or(|declared| field.satisfied_by(declared, present))
            }
        }
    };
    // What else a singleton has was there before, and is left alone.
    let is_all = schema.is_singleton() || additions(schema, exported, &known, resource.digests).is_empty();
    known.iter().all(has) && is_all
}
