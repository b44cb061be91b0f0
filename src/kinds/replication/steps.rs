//! The requests that bring a guest's replication jobs to their goal, one job at a time.

use std::time::Duration;

use super::jobs::{Job, Jobs};
use super::{PATH, job_options};
use crate::pve::{Json, Request};
use crate::resource::row::{self, Reset};
use crate::resource::{AttributeDiff, Diff, Goal, Lock, Next, ResourceContext, Step};
use crate::schema::Attributes;

/// Proxmox looks for due jobs once a minute, and runs one at a time on each node.
const LONGEST_REMOVAL: Duration = Duration::from_secs(15 * 60);

pub fn next(resource: &ResourceContext, jobs: &Jobs, diff: &Diff) -> Next {
    let next = match resource.goal {
        Goal::Match(desired) => towards(resource, &desired.attributes, jobs, diff),
        Goal::Destroy(_) => away(jobs),
        _ => Next::Done,
    };
    match next {
        Next::Send(step) => step.lock(Lock::new(PATH, 1)).into(),
        other => other,
    }
}

/// New jobs come before old ones go, so that the guest always has a copy.
fn towards(resource: &ResourceContext, declared: &Attributes, jobs: &Jobs, diff: &Diff) -> Next {
    if let Some(step) = jobs.active.iter().find_map(|job| update(job, jobs, diff)) {
        return step.into();
    }
    if !diff.touches("nodes") {
        return Next::Done;
    }
    let nodes = declared.texts("nodes");
    if let Some(target) = jobs.lacking(&nodes).first() {
        if let Some(job) = jobs.leaving.iter().find(|job| job.target == *target) {
            return await_removal(job);
        }
        let present = resource.live().map(|live| live.attributes.clone()).unwrap_or_default();
        return create(jobs, target, &diff.outcome(&present), diff).into();
    }
    match jobs.active.iter().find(|job| !nodes.contains(&job.target.as_str())) {
        Some(job) => remove(job).writing("nodes").into(),
        None => Next::Done,
    }
}

/// It waits for the copies to be gone, since destroying the guest would drop the marked jobs and leave those.
fn away(jobs: &Jobs) -> Next {
    match (&jobs.active[..], jobs.leaving.first()) {
        ([last], _) => remove(last).into(),
        ([job, ..], _) => remove(job).writing("nodes").into(),
        ([], Some(job)) => await_removal(job),
        ([], None) => Next::Done,
    }
}

fn await_removal(job: &Job) -> Next {
    Next::Wait { what: format!("Proxmox to remove job {} and its copies", job.id), limit: LONGEST_REMOVAL }
}

fn remove(job: &Job) -> Step {
    Step::new(format!("ending the replication to {}", job.target), Request::delete(format!("{PATH}/{}", job.id)))
}

fn create(jobs: &Jobs, target: &str, attributes: &Attributes, diff: &Diff) -> Step {
    let mut request = Request::post(PATH).with("id", jobs.free_id()).with("type", "local").with("target", target);
    for field in job_options() {
        request = request.with_some(field.wire, attributes.get(field.name).map(|value| field.ty.write(value)));
    }
    let writes = diff.attributes.iter().map(|change| change.path.clone()).collect();
    Step { writes, ..Step::new(format!("replicating to {target}"), request) }
}

fn update(job: &Job, jobs: &Jobs, diff: &Diff) -> Option<Step> {
    let fields = job_options();
    let is_due = |change: &&AttributeDiff| {
        let Some(field) = fields.iter().find(|field| field.name == change.path) else { return false };
        let present = job.options.get(field.name);
        match &change.after {
            Some(wanted) => !field.satisfied_by(wanted, present),
            None => present.is_some(),
        }
    };
    let request = Request::put(format!("{PATH}/{}", job.id)).with_some("digest", jobs.digest.as_ref());
    let mut step = Step::new(format!("updating job {}", job.id), request);
    row::carry(&mut step, ("", &fields), &Json::Null, diff.attributes.iter().filter(is_due), Reset::Delete);
    Some(step).filter(|step| !step.writes.is_empty())
}
