//! Where the objects of a REST-backed kind are, and how they are addressed.

use std::collections::HashMap;
use std::sync::Arc;

use super::Rows;
use crate::pve::{Cluster, Error, Method, Request, Result, escape};
use crate::resource::row::Reset;
use crate::resource::{ImportPolicy, Reader};
use crate::schema::Variant;

const PARENT: &str = "{parent}";
const VARIANT: &str = "{type}";

/// A collection in the API, or a singleton. Start from [`Endpoint::new`].
#[derive(Clone, Copy)]
pub struct Endpoint {
    /// Where the objects are listed. `{parent}` stands for what [`Endpoint::parent`] says. `{type}` stands for an
    /// object's variant, and then [`super::Table::rows`] has to read them all.
    pub path: &'static str,
    /// The parameter that names a new object.
    pub id: &'static str,
    /// The column of the listing that names an object.
    pub id_column: &'static str,
    pub id_case: IdCase,
    pub parent: Parent,
    /// What stands between a parent and a name in an ID.
    pub separator: &'static str,
    pub privileges: Privileges,
    /// The path at which privileges on an object are granted. `{id}` stands for its ID.
    pub acl: &'static str,
    /// If the listing lacks options: what to add to an object's own path to read them.
    pub details: Option<&'static str>,
    pub other_columns: OtherColumns,
    pub create: Create,
    pub writes: Writes,
    pub reset: Reset,
    pub digest: Digest,
    /// Options that every update has to carry, changed or not.
    pub resent: &'static [&'static str],
    /// Fields that [`super::Table::special`] writes.
    pub special: &'static [&'static str],
    /// Fields whose value has to be a `name` in another listing, each with the path of that, which may have `{parent}`.
    pub choices: &'static [(&'static str, &'static str)],
    /// See [`crate::resource::Capabilities::permanent`].
    pub permanent: &'static [&'static str],
    pub import: ImportPolicy,
}

/// The privileges to see an object and to change one.
#[derive(Clone, Copy)]
pub struct Privileges {
    pub see: &'static str,
    pub change: &'static str,
}

impl Privileges {
    /// Those of the cluster's own settings.
    pub const SYSTEM: Self = Self { see: "Sys.Audit", change: "Sys.Modify" };
}

/// What `{parent}` stands for in an endpoint's path.
#[derive(Clone, Copy)]
pub enum Parent {
    None,
    /// The first part of an object's ID, such as its node. The function lists the parents that can be read.
    Each(fn(&Cluster) -> Vec<&str>),
    /// The same, where [`super::Table::rows`] reads the objects of all parents at once.
    InId,
    /// A node that answers. The objects belong to the whole cluster.
    AnyNode,
}

/// Whether two IDs that differ only in case are the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdCase {
    Counts,
    Ignored,
}

/// What the columns of a row are that no field covers. An export names the settings that it leaves out.
#[derive(Clone, Copy)]
pub enum OtherColumns {
    /// Settings, except for these.
    SettingsBut(&'static [&'static str]),
    ReadOnly,
}

/// Where the POST goes that makes an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Create {
    InCollection,
    /// The same, but Proxmox does not refuse a name that is taken.
    InCollectionOverwriting,
    AtOwnPath,
}

/// How a write ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    WithTheReply,
    /// It starts a task whose ID is the object's name, on the node in the path.
    AsTasks,
}

/// Whether an update takes the `digest` of its row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Digest {
    Sent,
    NotSent,
}

impl Endpoint {
    /// A collection of the cluster's own settings, which behaves as most do.
    pub const fn new(path: &'static str, id: &'static str) -> Self {
        Self {
            path,
            id,
            id_column: id,
            id_case: IdCase::Counts,
            parent: Parent::None,
            separator: "/",
            privileges: Privileges::SYSTEM,
            acl: "/",
            details: None,
            other_columns: OtherColumns::SettingsBut(&[]),
            create: Create::InCollection,
            writes: Writes::WithTheReply,
            reset: Reset::Delete,
            digest: Digest::Sent,
            resent: &[],
            special: &[],
            choices: &[],
            permanent: &[],
            import: ImportPolicy::Always,
        }
    }

    pub fn acl_path(&self, id: &str) -> String {
        self.acl.replace("{id}", id)
    }

    /// The parent in an ID, if it has one, and the name.
    pub(super) fn split<'a>(&self, id: &'a str) -> (Option<&'a str>, &'a str) {
        match (self.parent, id.split_once(self.separator)) {
            (Parent::Each(_) | Parent::InId, Some((parent, name))) => (Some(parent), name),
            _ => (None, id),
        }
    }

    /// `path` for this parent. Without one, the placeholder stays for a later call.
    pub(super) fn below(path: &str, parent: Option<&str>) -> String {
        parent.map_or_else(|| path.to_owned(), |parent| path.replace(PARENT, &escape(parent)))
    }

    /// Moves the variant of `request` into its path, if that has a place for it.
    pub(super) fn for_variant(request: &mut Request, variant: Option<&str>) {
        if let Some(variant) = variant.filter(|_| request.path.contains(VARIANT)) {
            request.path = request.path.replace(VARIANT, &escape(variant));
            request.params.retain(|(name, _)| name != Variant::FIELD);
        }
    }

    pub(super) fn own_path(&self, id: &str) -> String {
        let (parent, name) = self.split(id);
        format!("{}/{}", Self::below(self.path, parent), escape(name))
    }

    pub fn request(&self, method: Method, id: &str) -> Request {
        let (parent, name) = self.split(id);
        if method == Method::POST && self.create != Create::AtOwnPath {
            return Request::post(Self::below(self.path, parent)).with(self.id, name);
        }
        Request::new(method, self.own_path(id))
    }

    async fn listing(&self, reader: &Reader, parent: Option<&str>) -> Result<Rows> {
        reader.index(Request::get(Self::below(self.path, parent)), self.id_column).await
    }

    /// The rows of one parent, by their full IDs.
    pub(super) async fn rows_of(&self, reader: &Reader, parent: &str) -> Result<Rows> {
        let read = async {
            let rows = self.listing(reader, Some(parent)).await?;
            Ok(rows.iter().map(|(name, row)| (format!("{parent}{}{name}", self.separator), row.clone())).collect())
        };
        reader.per_plan(&format!("{} of {parent}", self.path), read).await
    }

    /// The first online node that answers the listing. Some may lack what serves it.
    async fn answering_node(&self, reader: &Reader) -> Result<Arc<String>> {
        let find = async {
            let cluster = reader.cluster();
            let mut first_failure = None;
            for node in cluster.online_nodes() {
                match self.listing(reader, Some(node)).await {
                    Ok(_) => return Ok(node.to_owned()),
                    Err(error) => _ = first_failure.get_or_insert(error),
                }
            }
            Err(first_failure.unwrap_or_else(|| Error::other("no node is online")))
        };
        reader.once(&format!("the node for {}", self.path), find).await
    }

    /// The node that requests go to, if the endpoint takes any that answers.
    pub(super) async fn node_to_ask(&self, reader: &Reader) -> Result<Option<String>> {
        match self.parent {
            Parent::AnyNode => Ok(Some(self.answering_node(reader).await?.to_string())),
            _ => Ok(None),
        }
    }

    /// All the rows that the caller may see.
    pub async fn rows(&self, reader: &Reader) -> Result<Rows> {
        match self.parent {
            Parent::AnyNode => self.listing(reader, Some(&self.answering_node(reader).await?)).await,
            Parent::Each(parents) => {
                let (cluster, mut all) = (reader.cluster(), HashMap::new());
                for parent in parents(&cluster) {
                    all.extend(Arc::unwrap_or_clone(self.rows_of(reader, parent).await?));
                }
                Ok(Arc::new(all))
            }
            _ if self.id_case == IdCase::Ignored => {
                let read = async {
                    let rows = self.listing(reader, None).await?;
                    Ok(rows.iter().map(|(name, row)| (name.to_lowercase(), row.clone())).collect())
                };
                reader.per_plan(&format!("{} in lower case", self.path), read).await
            }
            _ => self.listing(reader, None).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_has_its_requests() {
        let plain = Endpoint::new("/things", "id");
        let at_own_path = Endpoint { create: Create::AtOwnPath, ..plain };
        let per_node =
            Endpoint { parent: Parent::Each(|_| Vec::new()), ..Endpoint::new("/nodes/{parent}/things", "id") };
        for (endpoint, method, id, path, form) in [
            (plain, Method::POST, "a", "/things", "id=a"),
            (plain, Method::PUT, "a/b", "/things/a%2Fb", ""),
            (at_own_path, Method::POST, "a", "/things/a", ""),
            (per_node, Method::POST, "pve1/a", "/nodes/pve1/things", "id=a"),
            (per_node, Method::DELETE, "pve1/a", "/nodes/pve1/things/a", ""),
        ] {
            let request = endpoint.request(method, id);
            assert_eq!((request.path.as_str(), request.form().as_str()), (path, form));
        }
    }
}
