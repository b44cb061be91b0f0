//! `replication`: all the replication jobs of one guest.
//!
//! When a guest migrates to a job's target, Proxmox points that job back at the node that the guest has left. So a
//! block declares the set of nodes that have the guest's volumes, which a migration does not change.

mod check;
mod jobs;
mod steps;

use async_trait::async_trait;
use jobs::Jobs;

use super::backup::schedule;
use super::names::{GUEST, NODE, REPLICATION};
use super::text;
use crate::model::{Address, Key, Record, Value};
use crate::pve::{JsonExt, Result, Version};
use crate::resource::compare::compare;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::{
    ContextOf, Desired, Diff, Kind, KindObservation, KindQuery, Lifecycle, Live, Next, Observation, Reader,
    RequiredPrivileges, outside_edits,
};
use crate::schema::{Attributes, Cost, Field, Format, Problem, Schema, Type, When};

const PATH: &str = "/cluster/replication";

pub struct Replications {
    schema: Schema,
}

/// The fields that each job has for itself.
fn job_options() -> Vec<Field> {
    vec![
        schedule::field().default("*/15"),
        Field::new("rate", Type::Number(1.0, f64::MAX), "The most that a job sends, in MB/s."),
        Field::new("disable", Type::Bool, "Keep the copies, and stop updating them.")
            .default("0")
            .on(When::SwitchedOn, Cost::Loses("the replication of what the guest writes from now on")),
        Field::new("comment", text::comment(4096), "A description."),
    ]
}

/// The privilege that writing a guest's jobs takes, after its path.
fn privilege(version: Version, vmid: &str) -> (String, &'static str) {
    if version < Version(9, 0) {
        return ("/storage".to_owned(), "Datastore.Allocate");
    }
    (format!("/vms/{vmid}"), "VM.Replicate")
}

impl Replications {
    pub fn new() -> Self {
        let mut fields = vec![
            Field::new("guest", Type::VMID, "The guest's VMID.").identity().required().dropped_with(GUEST),
            Field::new(
                "nodes",
                Type::set(Type::Text(Format::Id), ','),
                "The nodes that have its volumes, with its own.",
            )
            .required()
            .kept()
            .never_sensitive()
            .refers_to(NODE),
        ];
        fields.extend(job_options());
        fields.push(Lifecycle::field());
        let schema = Schema::new("replication", "The jobs that copy a guest's ZFS volumes to other nodes.", fields)
            .removal_loses("the copies of the volumes of VMID {id} on other nodes");
        Self { schema }
    }
}

#[async_trait]
impl Kind for Replications {
    type Observed = Jobs;
    type Memory = ();

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        Vec::from_iter(schedule::problem(attributes))
    }

    fn key(&self, id: &str) -> Option<Key> {
        id.parse::<u32>().ok().map(|vmid| Key::new(REPLICATION, vmid.to_string()))
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let by_guest = jobs::by_guest(reader).await?;
        let replicated = by_guest.iter().filter(|(_, jobs)| jobs.iter().any(|job| job.text("remove_job").is_none()));
        Ok(replicated.map(|(vmid, _)| Key::new(REPLICATION, vmid.to_string())).collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, ()>) -> Result<KindObservation<Jobs>> {
        let vmid: u32 = query.key.id().parse().unwrap_or_default();
        let jobs = Jobs::read(reader, vmid).await?;
        if jobs.active.is_empty() {
            let path = format!("/vms/{vmid}");
            if jobs.home.is_none() && !Permissions::read(reader).await?.allows(&path, "VM.Audit") {
                let reason = format!("{} cannot see {}: it lacks VM.Audit on {path}", reader.user(), query.key);
                return Ok(Observation::Blocked(reason).into());
            }
            return Ok(KindObservation::absent(jobs));
        }
        let attributes = jobs.attributes(query.goal.desired().map(|desired| &desired.attributes));
        let live = Live { title: format!("the replication of VMID {vmid}"), attributes, ..Live::default() };
        Ok(KindObservation::present(live, jobs))
    }

    fn diff(&self, resource: &ContextOf<Self>) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let (mut diff, jobs) = (compare(&self.schema, resource, desired), resource.observed);
        if !diff.touches("nodes") || desired.attributes.value("nodes").is_unknown() {
            return diff;
        }
        let nodes = desired.attributes.texts("nodes");
        for job in jobs.active.iter().filter(|job| !nodes.contains(&job.target.as_str())) {
            diff.lose(format!("the copies of the guest's volumes on {}", job.target));
        }
        if let Some(home) = jobs.home.as_deref().filter(|home| nodes == [*home]) {
            let problem = Problem::new("nodes", format!("`nodes` has only {home}, which the guest is on"));
            diff.problems.push(problem.hint("list every node that is to have its volumes"));
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ContextOf<'_, Self>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key else { return Ok(()) };
        let mut preflight = Preflight::new(reader, resource.cluster).await?;
        let (path, privilege) = privilege(resource.cluster.version, key.id());
        // A guest that has yet to be made may come to have the privilege through its pool.
        let is_in_reach = resource.cluster.guests.keys().any(|vmid| vmid.to_string() == key.id())
            || !preflight.permissions.allows_somewhere(privilege, |granted| granted.starts_with("/pool"));
        if is_in_reach {
            preflight.privilege("", &[&path], &[privilege]);
        }
        if let Some(desired) = resource.goal.desired().filter(|_| diff.touches("nodes")) {
            check::new_jobs(&mut preflight, &desired.attributes, resource.observed).await?;
        }
        preflight.finish(diff);
        Ok(())
    }

    /// Each job is a request of its own, so an interrupted create leaves only some of the nodes.
    fn is_as_requested(&self, resource: &ContextOf<Self>, record: &Record, live: &Live) -> bool {
        let mut whole = live.clone();
        if let Some(declared) = resource.goal.desired().map(|desired| &desired.attributes)
            && live.attributes.texts("nodes").iter().all(|node| declared.texts("nodes").contains(node))
        {
            whole.attributes.set("nodes", Value::unmarked(declared.value("nodes")));
        }
        let exported = self.export(&whole, resource.observed);
        outside_edits::is_as_requested(&self.schema, resource, record, &whole, &exported)
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let version = needs.reader.map_or(Version(9, 0), |reader| reader.cluster().version);
        match desired.attributes.number::<u32>("guest") {
            Some(vmid) => {
                let (path, privilege) = privilege(version, &vmid.to_string());
                needs.on(&path, &[privilege]);
                needs.on(&format!("/vms/{vmid}"), &["VM.Audit"]);
            }
            None => {
                let (path, privilege) = privilege(version, "");
                needs.perhaps(path.trim_end_matches('/'), &[privilege]);
                needs.perhaps("/vms", &["VM.Audit"]);
            }
        }
    }

    fn next(&self, resource: &ContextOf<Self>, diff: &Diff) -> Result<Next> {
        Ok(steps::next(resource, resource.observed, diff))
    }
}
