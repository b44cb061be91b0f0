//! A guest's replication jobs as the cluster has them, and the one set of attributes that they amount to.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{PATH, job_options};
use crate::model::Value;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::{Reader, row};
use crate::schema::Attributes;

pub struct Job {
    pub id: String,
    /// The node that it keeps a copy on.
    pub target: String,
    pub options: Attributes,
}

#[derive(Default)]
pub struct Jobs {
    pub vmid: u32,
    /// The node that the guest is on, if the cluster lists it.
    pub home: Option<String>,
    pub active: Vec<Job>,
    /// Deleting only marks a job. It stays until its next run has removed the copies.
    pub leaving: Vec<Job>,
    /// That of the whole file. Only an apply reads it.
    pub digest: Option<String>,
}

/// The rows of all the jobs that the caller may see.
pub async fn by_guest(reader: &Reader) -> Result<Arc<HashMap<u32, Vec<Json>>>> {
    let read = async {
        let mut by_guest: HashMap<u32, Vec<Json>> = HashMap::new();
        for job in reader.get(PATH).await?.rows() {
            if let Some(vmid) = job.integer("guest").and_then(|vmid| vmid.try_into().ok()) {
                by_guest.entry(vmid).or_default().push(job.clone());
            }
        }
        Ok(by_guest)
    };
    reader.per_plan("replication jobs by guest", read).await
}

impl Jobs {
    pub async fn read(reader: &Reader, vmid: u32) -> Result<Self> {
        // The same apply may have made or moved the guest.
        let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
        let mut jobs =
            Self { vmid, home: cluster.guests.get(&vmid).map(|guest| guest.node.clone()), ..Self::default() };
        for json in by_guest(reader).await?.get(&vmid).into_iter().flatten() {
            // After HA has recovered a guest, Proxmox turns the job round only at its next run.
            let is_reversed = json.text("target") == jobs.home.as_deref();
            let target = json.text("source").filter(|_| is_reversed).or(json.text("target")).unwrap_or_default();
            let mut options = Attributes::default();
            row::read(&mut options, "", &job_options(), json);
            let job = Job { id: json.text("id").unwrap_or_default().to_owned(), target: target.to_owned(), options };
            if json.text("remove_job").is_some() { jobs.leaving.push(job) } else { jobs.active.push(job) }
        }
        if let Some(job) = jobs.active.first().filter(|_| reader.is_applying()) {
            jobs.digest = reader.get(format!("{PATH}/{}", job.id)).await?.text("digest").map(str::to_owned);
        }
        Ok(jobs)
    }

    /// Where the jobs disagree, it takes a value that is not the `declared` one, so that the difference shows.
    pub fn attributes(&self, declared: Option<&Attributes>) -> Attributes {
        let mut attributes = Attributes::default();
        attributes.set("guest", i64::from(self.vmid));
        // A guest that is on none of the declared nodes is replicated to them all, and nothing is amiss.
        let counts = |home: &&str| declared.is_none_or(|declared| declared.texts("nodes").contains(home));
        let targets = self.active.iter().map(|job| job.target.as_str());
        let nodes: BTreeSet<&str> = targets.chain(self.home.as_deref().filter(counts)).collect();
        attributes.set("nodes", Value::list(nodes.into_iter().map(Value::from)));
        for field in job_options() {
            let values = || self.active.iter().map(|job| job.options.get(field.name));
            let telling = match declared.and_then(|declared| declared.get(field.name)) {
                Some(wanted) => values().find(|value| !field.satisfied_by(wanted, *value)),
                None => values().find(|value| value.is_some_and(|value| !field.is_default(value))),
            };
            if let Some(value) = telling.or_else(|| values().next()).flatten() {
                attributes.set(field.name, value.clone());
            }
        }
        attributes
    }

    /// Those of `nodes` that should have a job, and have none.
    pub fn lacking<'a>(&self, nodes: &[&'a str]) -> Vec<&'a str> {
        let is_served =
            |node: &str| self.home.as_deref() == Some(node) || self.active.iter().any(|it| it.target == node);
        nodes.iter().copied().filter(|node| !is_served(node)).collect()
    }

    /// The first ID that no job of the guest has.
    pub fn free_id(&self) -> String {
        let is_free = |id: &String| self.active.iter().chain(&self.leaving).all(|job| job.id != *id);
        let most = self.active.len() + self.leaving.len();
        (0..=most).map(|number| format!("{}-{number}", self.vmid)).find(is_free).unwrap_or_default()
    }
}
