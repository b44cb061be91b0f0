//! Serves the calls of every config section.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Edit, Endpoint, SECTIONS, Section, Shape, View, check_digest, digest, failed};
use crate::sandbox::api::call::{Answer, Call, data, list, nothing};
use crate::sandbox::api::router::Route;
use crate::sandbox::error::Result;
use crate::sandbox::generate::uuid;
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::schema::{Fields, Notation};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Entry;

/// The calls that a section can have.
#[derive(Clone, Copy, PartialEq)]
enum Operation {
    List,
    Read,
    Create,
    Update,
    Delete,
}

/// One operation of one section.
#[derive(Clone)]
struct Handler {
    section: &'static Section,
    operation: Operation,
    options: Arc<Fields>,
    create_only: Arc<Fields>,
}

/// The routes of all sections.
pub fn routes(notation: &mut Notation) -> Result<Vec<Route>, String> {
    use Operation::{Create, Delete, List, Read, Update};
    let mut routes = Vec::new();
    for &section in SECTIONS {
        let options = Arc::new(notation.read(section.options)?);
        let create_only = Arc::new(notation.read(section.create_only)?);
        let operations: &[Operation] = match section.shape {
            Shape::Collection { .. } => &[List, Read, Create, Update, Delete],
            Shape::Singleton => &[Read, Update],
        };
        for &operation in operations {
            routes.push(
                Handler { section, operation, options: options.clone(), create_only: create_only.clone() }.route(),
            );
        }
    }
    Ok(routes)
}

fn digest_of(entries: &[(String, Entry)]) -> String {
    digest(entries.iter().map(|(id, entry)| (id, json!(entry.options))).collect())
}

impl Handler {
    fn endpoint(&self) -> &'static Endpoint {
        match self.operation {
            Operation::List => &self.section.list,
            Operation::Read => &self.section.read,
            Operation::Create => &self.section.create,
            Operation::Update => &self.section.update,
            Operation::Delete => &self.section.delete,
        }
    }

    fn path(&self) -> String {
        let base = self.section.path;
        match (self.endpoint().suffix, self.section.shape, self.operation) {
            (Some(suffix), ..) => format!("{base}{suffix}"),
            (None, Shape::Singleton, _) | (None, _, Operation::List | Operation::Create) => base.to_owned(),
            (None, Shape::Collection { id }, _) => format!("{base}/{{{id}}}"),
        }
    }

    fn route(self) -> Route {
        let section = self.section;
        let endpoint = self.endpoint();
        let (method, options): (_, &[&str]) = match self.operation {
            Operation::List | Operation::Read => ("GET", &[]),
            Operation::Create => ("POST", &[section.options, section.create_only]),
            Operation::Update => ("PUT", &[section.options]),
            Operation::Delete => ("DELETE", &[]),
        };
        let mut route = Route::new(method, &self.path(), Box::new(move |cluster, call| self.answer(cluster, call)))
            .takes(&options.join(" "))
            .takes(endpoint.parameters)
            .since(section.since);
        if let Some(permission) = endpoint.permission {
            route = route.needs(permission.path, permission.any_of);
        }
        if method == "GET" || !endpoint.needs_quorum { route.without_quorum() } else { route }
    }

    fn answer(&self, cluster: &mut Cluster, call: &Call) -> Result<Answer> {
        let endpoint = self.endpoint();
        (endpoint.check)(cluster, call)?;
        if self.operation == Operation::List {
            return list(self.show(cluster, call, |view| {
                call.get("type").is_none_or(|wanted| view.option("type") == wanted) && (self.section.is_listed)(view)
            }));
        }
        let id = match self.section.shape {
            // Where a create need not name the entry, Proxmox makes up an ID.
            Shape::Collection { id } => {
                call.get(id).map_or_else(uuid, |id| id.strip_prefix(self.section.id_prefix).unwrap_or(id).into())
            }
            Shape::Singleton => String::new(),
        };
        if self.operation == Operation::Read {
            self.find(cluster, &id)?;
        } else if let Some(kind) = endpoint.task {
            return Ok(self.start_task(kind, call, &id));
        } else {
            self.write(cluster, call, &id)?;
            if endpoint.reply.is_none() {
                return nothing();
            }
        }
        data(self.show(cluster, call, |view| view.id == id).pop())
    }

    /// The wanted entries, as this endpoint shows them.
    fn show(&self, cluster: &Cluster, call: &Call, is_wanted: impl Fn(&View) -> bool) -> Vec<Value> {
        let entries = self.section.store.entries(cluster);
        let digest = &digest_of(&entries);
        let reply = self.endpoint().reply.unwrap_or(|view| view.row());
        let views = entries.iter().map(|(id, entry)| View {
            cluster,
            call,
            id,
            entry,
            digest,
            fields: &self.options,
            section: self.section,
        });
        views.filter(is_wanted).map(|view| reply(&view)).collect()
    }

    /// The stored entry, unless the endpoint refuses an ID that is missing, or one that is taken.
    fn find(&self, cluster: &Cluster, id: &str) -> Result<Option<Entry>> {
        let entry = self.section.store.get(cluster, id);
        let is_unexpected = if self.operation == Operation::Create { entry.is_some() } else { entry.is_none() };
        match self.endpoint().refusal {
            Some(refusal) if is_unexpected => Err(refusal(id)),
            _ => Ok(entry),
        }
    }

    fn start_task(&self, kind: &str, call: &Call, id: &str) -> Answer {
        let handler = self.clone();
        let task_call = call.clone();
        let task_id = id.to_owned();
        let job = Job::new(move |cluster| handler.write(cluster, &task_call, &task_id).map(|()| JobOutcome::default()));
        Answer::Task(job.task(call.node(), kind, id))
    }

    fn write(&self, cluster: &mut Cluster, call: &Call, id: &str) -> Result<()> {
        let written = if self.operation == Operation::Delete {
            self.delete(cluster, call, id)
        } else {
            self.save(cluster, call, id)
        };
        match self.endpoint().action {
            Some(action) => written.map_err(failed(action)),
            None => written,
        }
    }

    fn save(&self, cluster: &mut Cluster, call: &Call, id: &str) -> Result<()> {
        if call.get("digest").is_some() {
            check_digest(call, &digest_of(&self.section.store.entries(cluster)))?;
        }
        let stored = self.find(cluster, id)?;
        let mut edit = Edit {
            call,
            id,
            is_new: stored.is_none(),
            entry: stored.unwrap_or_else(|| call.among(&self.create_only).into()),
            set: call.among(&self.options),
            delete: call.list("delete").collect(),
            fields: &self.options,
            section: self.section,
        };
        (self.section.save)(cluster, &mut edit)
    }

    fn delete(&self, cluster: &mut Cluster, call: &Call, id: &str) -> Result<()> {
        self.find(cluster, id)?;
        (self.section.before_delete)(cluster, call, id)?;
        self.section.store.remove(cluster, id);
        Ok(())
    }
}
