//! What a handler is given, and what it gives back.

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::sandbox::error::{Error, Result};
use crate::sandbox::inspector::ReceivedFile;
use crate::sandbox::jobs::{Job, Task};
use crate::sandbox::schema::Fields;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::access::Caller;
use crate::sandbox::state::guest::{Guest, GuestType};
use crate::sandbox::text::{Map, split_list};

/// A request. By the time a handler sees it, its parameters are valid and include those in its path.
#[derive(Clone)]
pub struct Call {
    pub method: String,
    /// Decoded, and without `/api2/json`.
    pub path: String,
    pub params: Map,
    pub caller: Caller,
    pub upload: Option<ReceivedFile>,
    /// The node at whose own port it arrived, if it did not come to the common one.
    pub via: Option<String>,
}

/// What a handler returns: the reply, or the work that the reply waits for or announces.
pub enum Answer {
    Data(Value),
    /// The whole reply, for one that has members beside `data`.
    Envelope(Value),
    /// Part of a longer list.
    Page {
        rows: Vec<Value>,
        total: usize,
    },
    /// The reply is what another server has to say.
    Fetched(BoxFuture<'static, Result<Value>>),
    /// The reply is null, and is sent once the job is done.
    After(Job),
    /// The reply is the task's UPID.
    Task(Task),
    /// The reply is null, although a task runs.
    UnannouncedTask(Task),
}

pub fn data(value: impl Into<Value>) -> Result<Answer> {
    Ok(Answer::Data(value.into()))
}

pub fn list(rows: impl IntoIterator<Item = Value>) -> Result<Answer> {
    data(Value::from_iter(rows))
}

pub fn nothing() -> Result<Answer> {
    data(Value::Null)
}

/// Leaves out an object's null and empty members, as Proxmox does for what is unset.
pub fn sparse(mut row: Value) -> Value {
    if let Some(members) = row.as_object_mut() {
        members.retain(|_, value| !value.is_null() && *value != "");
    }
    row
}

/// One object with the members of both.
pub fn merged(mut row: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (row.as_object_mut(), more) {
        members.extend(more);
    }
    row
}

impl Call {
    pub fn new(method: &str, path: &str, params: Map) -> Self {
        let path = path.trim_end_matches('/').to_owned();
        Self { method: method.to_owned(), path, params, caller: Caller::default(), upload: None, via: None }
    }

    /// The node that took the request.
    pub fn contacted_node<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.via.as_deref().unwrap_or(cluster.contacted_node())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.params.get(name).map(String::as_str)
    }

    /// A parameter, or empty if it was not sent.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    /// A boolean parameter, or `None` if it was not sent.
    pub fn optional_flag(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value == "1")
    }

    /// Whether a boolean parameter was sent and is on.
    pub fn flag(&self, name: &str) -> bool {
        self.optional_flag(name) == Some(true)
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        split_list(self.text(name))
    }

    /// The parameters that are among `fields`.
    pub fn among(&self, fields: &Fields) -> Map {
        self.params.iter().filter(|(name, _)| fields.contains(name)).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    pub fn node(&self) -> &str {
        self.text("node")
    }

    pub fn vmid(&self) -> u32 {
        self.number("vmid").unwrap_or(0)
    }

    /// The kind of guest that the path names.
    pub fn kind(&self) -> GuestType {
        if self.path.split('/').nth(3) == Some("lxc") { GuestType::Container } else { GuestType::Vm }
    }

    pub fn guest<'a>(&self, cluster: &'a Cluster) -> Result<&'a Guest> {
        cluster.guest(self.kind(), self.node(), self.vmid())
    }

    /// The guest, unless its config is locked and the call does not skip that.
    pub fn unlocked_guest<'a>(&self, cluster: &'a Cluster) -> Result<&'a Guest> {
        let guest = self.guest(cluster)?;
        if !self.flag("skiplock") {
            guest.check_unlocked()?;
        }
        Ok(guest)
    }

    /// Refuses these parameters to anyone but root.
    pub fn reserve_for_root(&self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| !matches!(self.text(name), "" | "0") && !self.caller.is_root()) {
            Some(name) => Err(Error::parameter(name, "Only root may use this option.")),
            None => Ok(()),
        }
    }
}
