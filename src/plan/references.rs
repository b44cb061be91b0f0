//! What follows from the references that fields declare: that a target exists, who depends on it, and what its loss
//! costs them. Every kind is asked alike.

use std::collections::HashSet;
use std::sync::Arc;

use crate::kinds;
use crate::model::{Key, KindName};
use crate::pve::Result;
use crate::resource::preflight::Preflight;
use crate::resource::{
    AnyKind, Desired, Diff, Existence, Observation, Query, Reader, RequiredPrivileges, ResourceContext, costs,
};
use crate::schema::{Named, Target};

/// Observes an object. If it is about to go, that includes all that holds on to it.
pub async fn observe(kind: &dyn AnyKind, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
    let mut observation = kind.observe_redacting(reader, query).await?;
    if let Observation::Present(live) = &mut observation
        && query.goal.destroys()
    {
        for source in kinds::one_per_key_kind() {
            let mut found = source.referrers(reader, query.key).await?;
            found.retain(|dependent| !live.dependents.contains(dependent));
            Arc::make_mut(live).dependents.extend(found);
        }
    }
    Ok(observation)
}

/// Adds to `diff` what would make the cluster refuse the change: its kind's checks, and those of its references.
pub async fn check(kind: &dyn AnyKind, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    kind.check(reader, resource, diff).await?;
    let Some(desired) = resource.goal.desired() else { return Ok(()) };
    let named: Vec<Named> = newly_named(kind, resource, desired, diff).collect();
    if named.is_empty() {
        return Ok(());
    }
    // What the kind itself found wrong with an attribute says more than this could.
    let faulted: HashSet<&str> = diff.problems.iter().map(|problem| problem.path.as_str()).collect();
    let mut preflight = Preflight::new(reader, resource.cluster).await?;
    for Named { path, key, reference } in named.into_iter().filter(|named| !faulted.contains(named.path)) {
        if *key.kind() == KindName::NODE {
            preflight.node(path, key.id());
        }
        let Some(target) = kinds::for_keys(key.kind()) else { continue };
        if reference.must_exist
            && let Existence::Missing(mut problem) = target.existence(reader, &key).await?
        {
            path.clone_into(&mut problem.path);
            preflight.problems.push(problem.unless(key.clone()));
        }
        if let Some(object) = target.acl_path(key.id()).filter(|_| !reference.privileges.is_empty()) {
            preflight.privilege(path, &[&object], reference.privileges);
        }
    }
    preflight.finish(diff);
    Ok(())
}

/// The objects that a change comes to name. What the object names already is no concern of this change.
fn newly_named<'a>(
    kind: &'a dyn AnyKind,
    resource: &ResourceContext,
    desired: &'a Desired,
    diff: &Diff,
) -> impl Iterator<Item = Named<'a>> {
    let schema = kind.schema();
    schema.named(&desired.attributes).filter(move |named| match diff.attribute(named.path) {
        Some(change) => {
            let mut before = change.before.iter().flat_map(|value| schema.named_by(named.path, value));
            before.all(|earlier| earlier.key != named.key)
        }
        None => resource.live().is_none(),
    })
}

/// Adds to `diff` what deleting, disabling or repointing the object does to those that refer to it.
pub async fn add_referrer_costs(
    kind: &dyn AnyKind,
    reader: &Reader,
    resource: &ResourceContext<'_>,
    diff: &mut Diff,
) -> Result<()> {
    let Some(event) = costs::target_event(kind.schema(), resource, diff) else { return Ok(()) };
    for source in kinds::one_per_key_kind() {
        source.add_referrer_costs(reader, resource, event, diff).await?;
    }
    Ok(())
}

/// The privileges that it takes to make, keep and remove these instances.
pub async fn required_privileges<'a>(instances: &[&'a Desired], reader: Option<&'a Reader>) -> RequiredPrivileges<'a> {
    let with_kind = |desired: &&'a Desired| Some((kinds::by_name(&desired.address.kind)?, *desired));
    let instances: Vec<(&dyn AnyKind, &Desired)> = instances.iter().filter_map(with_kind).collect();
    let mut needs = RequiredPrivileges::of(&instances, reader).await;
    for (kind, desired) in instances {
        kinds::all().for_each(|source| source.add_referrer_needs(&kind.key_kind(), &mut needs));
        add_target_needs(kind, desired, &mut needs);
    }
    needs
}

/// Adds the privileges that an instance's references take on their targets.
fn add_target_needs(kind: &dyn AnyKind, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
    for (path, value) in desired.attributes.iter() {
        let Some(reference) = kind.schema().field(path).and_then(|field| field.reference.as_ref()) else { continue };
        let (Target::Kind(name), [to_grant, ..]) = (&reference.target, reference.privileges) else { continue };
        let acl_path = |id: &str| kinds::for_keys(name)?.acl_path(id);
        if value.awaits().is_some() || value.marks.is_secret() {
            if let Some(all) = acl_path("") {
                needs.perhaps(all.trim_end_matches('/'), &[to_grant]);
            }
            continue;
        }
        let keys: Vec<Key> = kind.schema().named_by(path, value).into_iter().map(|named| named.key).collect();
        for object in keys.iter().filter_map(|key| acl_path(key.id())) {
            needs.any(&[object], reference.privileges);
        }
    }
}
