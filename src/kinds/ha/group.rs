//! `ha_group`: the nodes that guests run on, before Proxmox had rules.

use async_trait::async_trait;

use super::moves::{Constraint, Layout};
use super::{GROUPS, PRIVILEGES, Placement, lock, nodes, resources, vmid_of};
use crate::kinds::text;
use crate::model::Key;
use crate::pve::{Cluster, Json, JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, RestContext, Rows, Table};
use crate::resource::{Dependent, Diff, Lifecycle, Live, Lock, Query, Reader, ResourceContext, Step, row};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct Groups;

#[async_trait]
impl Table for Groups {
    const ENDPOINT: Endpoint = Endpoint { privileges: PRIVILEGES, ..Endpoint::new(GROUPS, "group") };

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", Type::CONFIG_ID, "What a guest's `ha.group` calls it.").identity(),
            nodes::field().required(),
            Field::new("restricted", Type::Bool, "Its guests run on no other node.").default("0"),
            Field::new("nofailback", Type::Bool, "Its guests stay put when a preferred node comes back.").default("0"),
            Field::new("comment", text::latin1(4096), "A description."),
            Lifecycle::field(),
        ];
        Schema::new("ha_group", "Where HA runs guests, on a cluster that has no HA rules yet.", fields)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        Ok(Placement::groups(reader).await?.unwrap_or_default())
    }

    fn locks() -> Vec<Lock> {
        vec![lock()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::from_iter(nodes::complete(attributes));
        if attributes.text("comment") == Some("0") {
            problems.push(Problem::new("comment", "Proxmox takes the comment `0` for none"));
        }
        problems
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        nodes::read(live);
        if query.goal.destroys() {
            let guests = members(reader, query.key).await?.into_iter().map(Key::guest);
            live.dependents = guests.map(|key| Dependent::new(key, query.key.clone())).collect();
        }
        Ok(())
    }

    fn amend(resource: &RestContext, step: &mut Step) {
        nodes::write(resource, step);
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        foresee(reader, resource, diff).await
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        if resource.live().is_none() && matches!(Placement::read(preflight.reader).await?, Placement::Rules) {
            preflight.problems.push(Placement::no_groups(""));
        }
        nodes::check(preflight, diff);
        Ok(())
    }
}

async fn foresee(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    let reshapes =
        diff.attributes.iter().any(|attribute| matches!(&*attribute.path, "nodes" | "restricted" | "nofailback"));
    let Some((key, live)) = resource.key.zip(resource.live()).filter(|_| reshapes) else { return Ok(()) };
    let (members, layout) = (members(reader, key).await?, Layout::read(reader, resource.cluster, &[]).await?);
    let after = Constraint::of(&diff.outcome(&live.attributes), members.clone(), resource.cluster);
    layout.with(after).foresee(&layout, &members, diff);
    Ok(())
}

/// What the group in `row` asks of a guest.
pub fn constraint(row: &Json, vmid: u32, cluster: &Cluster) -> Option<Constraint> {
    let mut attributes = Attributes::default();
    row::read(&mut attributes, "", Groups::schema().fields(), row);
    nodes::complete(&mut attributes);
    Constraint::of(&attributes, [vmid], cluster)
}

async fn members(reader: &Reader, group: &Key) -> Result<Vec<u32>> {
    let resources = resources(reader).await?;
    let members = resources.iter().filter(|(_, row)| row.text("group") == Some(group.id()));
    let mut vmids: Vec<u32> = members.filter_map(|(sid, _)| vmid_of(sid)).collect();
    vmids.sort_unstable();
    Ok(vmids)
}
