//! The per-attribute comparison that every kind starts from.

use super::{AttributeDiff, Desired, Diff, ResourceContext};
use crate::model::{Marks, RecordedAttribute, Remedy, Stored, Value};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, is_blank, is_within};

/// What Proxmox shows for a password. A record that has this in its place was imported while the declared password was
/// not known yet, and takes the first one that is.
pub const MASKED_PASSWORD: &str = "**********";

/// Declared attributes that differ, and those that pxctl wrote and the manifest no longer declares.
pub fn compare(schema: &Schema, resource: &ResourceContext, desired: &Desired) -> Diff {
    let mut diff = Diff::default();
    for (path, wanted) in desired.attributes.iter().filter(|(path, _)| !resource.ignores(path)) {
        let Some(field) = schema.field(path) else { continue };
        let change = match (schema.mode(path), resource.live()) {
            (FieldMode::Setting | FieldMode::Computed, _) => None,
            (_, None) => (!is_blank(wanted)).then(|| AttributeDiff::new(path, None, Some(wanted.clone()))),
            (FieldMode::Origin, Some(live)) => {
                origin(resource, desired, field, path, wanted, &live.attributes, &mut diff)
            }
            (_, Some(live)) => declared(resource, field, path, wanted, live.attributes.get(path)),
        };
        diff.attributes.extend(change);
    }
    if let Some(live) = resource.live() {
        resets(schema, resource, desired, &live.attributes, &mut diff);
        // A fixed attribute of a slot that is being added is no change of anything.
        let fixed = |attribute: &&AttributeDiff| {
            schema.mode(&attribute.path) == FieldMode::Fixed && parent_is_there(&live.attributes, &attribute.path)
        };
        let unchangeable =
            diff.attributes.iter().filter(fixed).map(|attribute| needs_replacing(desired, &attribute.path));
        let unchangeable: Vec<Problem> = unchangeable.collect();
        diff.unchangeable.extend(unchangeable);
    }
    diff
}

/// Compares a write-only attribute with what Proxmox has `shown` of it in clear, which tells more than the record does.
pub fn compare_shown_secret(resource: &ResourceContext, path: &str, shown: &str, diff: &mut Diff) {
    let Some(wanted) = resource.goal.desired().and_then(|desired| desired.attributes.get(path)) else { return };
    let Some(text) = wanted.as_str().filter(|_| !resource.ignores(path)) else { return };
    if text == shown {
        diff.take(path);
    } else if !diff.touches(path) {
        let change = AttributeDiff::new(path, Some(Value::withheld()), Some(wanted.clone()));
        diff.attributes.push(AttributeDiff { drift: true, ..change });
    }
}

pub fn needs_replacing(desired: &Desired, path: &str) -> Problem {
    let address = &desired.address;
    Problem::new(path, format!("`{path}` of {address} cannot be changed in place"))
        .remedy(Remedy::RevertOrReplace(address.clone()))
}

fn parent_is_there(live: &Attributes, path: &str) -> bool {
    path.rsplit_once('.').is_none_or(|(parent, _)| live.has(parent))
}

fn kept<'a>(resource: &ResourceContext<'a>, path: &str) -> Option<&'a RecordedAttribute> {
    resource.record?.attributes.get(path)
}

/// The cluster's value, as secret as the declared or recorded one.
fn before(resource: &ResourceContext, path: &str, live: Option<&Value>, marks: Marks) -> Option<Value> {
    let was_secret = kept(resource, path).is_some_and(|kept| matches!(kept.value, Some(Stored::Digest(_))));
    let marks = if marks.is_secret() || was_secret { Marks::SENSITIVE } else { Marks::NONE };
    live.map(|value| value.clone().marked(marks))
}

fn drifted(resource: &ResourceContext, field: &Field, path: &str, live: Option<&Value>) -> bool {
    match kept(resource, path).and_then(|kept| kept.value.as_ref()) {
        Some(Stored::Value(_)) if field.is_branch() && !matches!(field.ty, crate::schema::Type::Open) => live.is_none(),
        Some(Stored::Value(json)) => !field.satisfied_by(&Value::from_json(json), live),
        Some(Stored::Digest(_)) if field.write_only => live.is_none(),
        Some(stored) => live.is_none_or(|live| !resource.digests.matches(stored, live)),
        None => false,
    }
}

fn declared(
    resource: &ResourceContext,
    field: &Field,
    path: &str,
    wanted: &Value,
    live: Option<&Value>,
) -> Option<AttributeDiff> {
    let satisfied = if field.write_only && !is_blank(wanted) {
        let recorded = kept(resource, path).and_then(|kept| kept.value.as_ref());
        live.is_some()
            && !wanted.is_unknown()
            && recorded.is_some_and(|stored| {
                let is_imported = !resource.wrote(path);
                resource.digests.matches(stored, wanted)
                    || is_imported && resource.digests.matches(stored, &MASKED_PASSWORD.into())
            })
    } else {
        field.satisfied_by(wanted, live)
    };
    let after = Some(wanted.clone()).filter(|wanted| !is_blank(wanted));
    (!satisfied).then(|| AttributeDiff {
        drift: drifted(resource, field, path, live),
        ..AttributeDiff::new(path, before(resource, path, live, wanted.marks), after)
    })
}

/// An origin attribute is a change only when its slot is new, under `replace_on`, or if it is a secret. One that was never
/// recorded, as on an adopted guest, has nothing to differ from.
fn origin(
    resource: &ResourceContext,
    desired: &Desired,
    field: &Field,
    path: &str,
    wanted: &Value,
    live: &Attributes,
    diff: &mut Diff,
) -> Option<AttributeDiff> {
    let is_slot = |slot: &&str| desired.attributes.contains_key(*slot);
    if path.rsplit_once('.').map(|(slot, _)| slot).filter(is_slot).is_some_and(|slot| !live.has(slot)) {
        return Some(AttributeDiff::new(path, None, Some(wanted.clone())));
    }
    let stored = kept(resource, path)?.value.as_ref()?;
    if wanted.awaits().is_none() && resource.digests.matches(stored, wanted) {
        return None;
    }
    let was = stored.shown(wanted.marks);
    if desired.lifecycle.replaces_on(path) {
        return Some(AttributeDiff::new(path, Some(was), Some(wanted.clone())));
    }
    // Whoever changes a password or takes out a key counts on the old one no longer working.
    let revokes =
        field.grants_access && (was.marks.is_secret() || !field.members_beyond(&was, &[&wanted.unmarked()]).is_empty());
    if (field.write_only || revokes) && wanted.awaits().is_none() {
        let problem = Problem::new(path, format!("`{path}` of {} can be set only at creation", desired.address));
        diff.unchangeable
            .push(problem.remedy(Remedy::IgnoreOrReplace { path: path.to_owned(), address: desired.address.clone() }));
        return Some(AttributeDiff::new(path, Some(was), Some(wanted.clone())));
    }
    if !wanted.is_unknown() {
        let text = format!("{path} changed from {was} to {wanted}, which matters only at creation");
        diff.note_with(text, Remedy::ReplaceToRebuild(desired.address.clone()));
    }
    None
}

fn resets(schema: &Schema, resource: &ResourceContext, desired: &Desired, live: &Attributes, diff: &mut Diff) {
    let written = resource.record.into_iter().flat_map(|record| &record.attributes).filter(|(_, kept)| kept.written);
    let mut removed_slot: Option<&str> = None;
    for (path, _) in written.filter(|(path, _)| !desired.attributes.has(path) && !resource.ignores(path)) {
        let (Some(field), Some(present)) = (schema.field(path), live.get(path)) else { continue };
        let is_default = field.default.is_some_and(|text| field.ty.satisfied_by(&field.ty.read(text), present));
        let goes_with_slot = removed_slot.is_some_and(|slot| is_within(path, slot));
        if field.kept || is_default || goes_with_slot || schema.mode(path) != FieldMode::Managed {
            continue;
        }
        if field.slots.is_some() {
            removed_slot = Some(path);
        }
        let drift = drifted(resource, field, path, Some(present));
        diff.attributes.push(AttributeDiff {
            drift,
            ..AttributeDiff::new(path, before(resource, path, Some(present), Marks::NONE), None)
        });
    }
}

/// The attributes of a live object without defaults, secrets and what Proxmox made up.
pub fn worth_declaring(schema: &Schema, live: &Attributes) -> Attributes {
    let mut attributes = live.clone();
    attributes.retain(|path, value| {
        schema.field(path).is_some_and(|field| {
            let is_default = field.default.is_some_and(|text| field.ty.read(text) == *value);
            // Without it a rebuild would get pxctl's initial value, so it has to be declared.
            let says_nothing = is_default && field.initial.is_none();
            !(says_nothing || field.generated || field.write_only || schema.mode(path) == FieldMode::Computed)
        })
    });
    attributes
}
