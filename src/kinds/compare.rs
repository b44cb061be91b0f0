//! The per-leaf comparison that every kind starts from.

use super::{Case, Desired, Diff, LeafChange};
use crate::model::{Kept, Marks, Stored, Value};
use crate::schema::{Field, Leaves, Problem, Role, Schema, is_blank, is_within};

/// Stated leaves that differ, and leaves that pxctl wrote and the manifest no longer states.
pub(super) fn compare(schema: &Schema, case: &Case, desired: &Desired) -> Diff {
    let mut diff = Diff::default();
    for (path, wanted) in desired.leaves.iter().filter(|(path, _)| !case.ignores(path)) {
        let Some(field) = schema.field(path) else { continue };
        let change = match (schema.role(path), case.live()) {
            (Role::Setting | Role::Computed, _) => None,
            (_, None) => (!is_blank(wanted)).then(|| LeafChange::new(path, None, Some(wanted.clone()))),
            (Role::Origin, Some(live)) => origin(case, desired, field, path, wanted, &live.leaves, &mut diff),
            (_, Some(live)) => stated(case, field, path, wanted, live.leaves.get(path)),
        };
        diff.leaves.extend(change);
    }
    if let Some(live) = case.live() {
        resets(schema, case, desired, &live.leaves, &mut diff);
        // A fixed leaf of a slot that is being added is no change of anything.
        let fixed =
            |leaf: &&LeafChange| schema.role(&leaf.path) == Role::Fixed && parent_is_there(&live.leaves, &leaf.path);
        let unchangeable = diff.leaves.iter().filter(fixed).map(|leaf| needs_replacing(desired, &leaf.path));
        let unchangeable: Vec<Problem> = unchangeable.collect();
        diff.unchangeable.extend(unchangeable);
    }
    diff
}

pub(super) fn needs_replacing(desired: &Desired, path: &str) -> Problem {
    let address = &desired.address;
    Problem::new(path, format!("`{path}` of {address} cannot be changed in place"))
        .hint(format!("put the old value back, or pass --replace '{address}' to destroy it and make it anew"))
}

fn parent_is_there(live: &Leaves, path: &str) -> bool {
    path.rsplit_once('.').is_none_or(|(parent, _)| live.has(parent))
}

fn kept<'a>(case: &Case<'a>, path: &str) -> Option<&'a Kept> {
    case.record?.leaves.get(path)
}

/// The cluster's value, as secret as the stated or recorded one.
fn before(case: &Case, path: &str, live: Option<&Value>, marks: Marks) -> Option<Value> {
    let was_secret = kept(case, path).is_some_and(|kept| matches!(kept.value, Some(Stored::Digest(_))));
    let marks = if marks.is_secret() || was_secret { Marks::SENSITIVE } else { Marks::NONE };
    live.map(|value| value.clone().marked(marks))
}

fn drifted(case: &Case, field: &Field, path: &str, live: Option<&Value>) -> bool {
    match kept(case, path).and_then(|kept| kept.value.as_ref()) {
        Some(Stored::Value(_)) if field.is_branch() && !matches!(field.ty, crate::schema::Type::Open) => live.is_none(),
        Some(Stored::Value(json)) => !field.satisfied_by(&Value::from_json(json), live),
        Some(Stored::Digest(_)) if field.write_only => live.is_none(),
        Some(stored) => live.is_none_or(|live| !case.digests.matches(stored, live)),
        None => false,
    }
}

fn stated(case: &Case, field: &Field, path: &str, wanted: &Value, live: Option<&Value>) -> Option<LeafChange> {
    let satisfied = if field.write_only && !is_blank(wanted) {
        let recorded = kept(case, path).and_then(|kept| kept.value.as_ref());
        live.is_some() && !wanted.is_unknown() && recorded.is_some_and(|stored| case.digests.matches(stored, wanted))
    } else {
        field.satisfied_by(wanted, live)
    };
    let after = Some(wanted.clone()).filter(|wanted| !is_blank(wanted));
    (!satisfied).then(|| LeafChange {
        drift: drifted(case, field, path, live),
        ..LeafChange::new(path, before(case, path, live, wanted.marks), after)
    })
}

/// An origin leaf is a change only when its slot is new, under `replace_on`, or if it is a secret. One that was never
/// recorded, as on an adopted guest, has nothing to differ from.
fn origin(
    case: &Case,
    desired: &Desired,
    field: &Field,
    path: &str,
    wanted: &Value,
    live: &Leaves,
    diff: &mut Diff,
) -> Option<LeafChange> {
    let is_slot = |slot: &&str| desired.leaves.contains_key(*slot);
    if path.rsplit_once('.').map(|(slot, _)| slot).filter(is_slot).is_some_and(|slot| !live.has(slot)) {
        return Some(LeafChange::new(path, None, Some(wanted.clone())));
    }
    let stored = kept(case, path)?.value.as_ref()?;
    if !wanted.is_unknown() && case.digests.matches(stored, wanted) {
        return None;
    }
    let was = stored.shown(wanted.marks);
    if desired.lifecycle.replaces_on(path) {
        return Some(LeafChange::new(path, Some(was), Some(wanted.clone())));
    }
    // Whoever changes a password or takes out a key counts on the old one no longer working.
    let revokes =
        field.grants_access && (was.marks.is_secret() || !field.members_beyond(&was, &[&wanted.unmarked()]).is_empty());
    if (field.write_only || revokes) && wanted.awaits().is_none() {
        let problem = Problem::new(path, format!("`{path}` of {} can be set only at creation", desired.address));
        diff.unchangeable.push(problem.hint(format!(
            "change it by hand and add `{path}` to lifecycle.ignore_changes, or pass --replace '{}' to make it anew",
            desired.address
        )));
        return Some(LeafChange::new(path, Some(was), Some(wanted.clone())));
    }
    if !wanted.is_unknown() {
        diff.notes.push(format!(
            "{path} changed from {was} to {wanted}, which matters only at creation; \
             --replace or lifecycle.replace_on would rebuild it"
        ));
    }
    None
}

fn resets(schema: &Schema, case: &Case, desired: &Desired, live: &Leaves, diff: &mut Diff) {
    let written = case.record.into_iter().flat_map(|record| &record.leaves).filter(|(_, kept)| kept.written);
    let mut removed_slot: Option<&str> = None;
    for (path, _) in written.filter(|(path, _)| !desired.leaves.has(path) && !case.ignores(path)) {
        let (Some(field), Some(present)) = (schema.field(path), live.get(path)) else { continue };
        let is_default = field.default.is_some_and(|text| field.ty.satisfied_by(&field.ty.read(text), present));
        let goes_with_slot = removed_slot.is_some_and(|slot| is_within(path, slot));
        if field.kept || is_default || goes_with_slot || schema.role(path) != Role::Managed {
            continue;
        }
        if field.slots.is_some() {
            removed_slot = Some(path);
        }
        let drift = drifted(case, field, path, Some(present));
        diff.leaves
            .push(LeafChange { drift, ..LeafChange::new(path, before(case, path, Some(present), Marks::NONE), None) });
    }
}

/// The leaves of a live object without defaults, secrets and what Proxmox made up.
pub(super) fn worth_stating(schema: &Schema, live: &Leaves) -> Leaves {
    let mut leaves = live.clone();
    leaves.retain(|path, value| {
        schema.field(path).is_some_and(|field| {
            let is_default = field.default.is_some_and(|text| field.ty.read(text) == *value);
            // Without it a rebuild would get pxctl's initial value, so it has to be stated.
            let says_nothing = is_default && field.initial.is_none();
            !(says_nothing || field.generated || field.write_only || schema.role(path) == Role::Computed)
        })
    });
    leaves
}
