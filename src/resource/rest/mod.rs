//! The kind that serves every object which is a row in a listing, written by POST, PUT and DELETE.
//!
//! Such a kind is a [`Table`]: an [`Endpoint`], a field table, and whichever hooks it needs.

mod endpoint;
mod kind;
mod reading;
mod writing;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
pub use endpoint::{Create, Digest, Endpoint, IdCase, OtherColumns, Parent, Privileges, Writes};
pub use kind::kind;
pub use reading::is_unclaimed;

use super::permissions::Permissions;
use super::preflight::Preflight;
use super::{Diff, KindContext, Links, Live, Lock, Query, Reader, RequiredPrivileges, Step};
use crate::model::{Address, Key, TypedMemory};
use crate::pve::{Cluster, Json, Method, Request, Result};
use crate::schema::{Attributes, Problem, Schema, Type};

/// The rows of a listing, by the ID of their key.
pub type Rows = Arc<HashMap<String, Json>>;

/// What is read of an object besides its attributes.
#[derive(Default)]
pub struct Row<E> {
    /// Its row in the listing. Null if there is none.
    pub json: Json,
    /// For [`Parent::AnyNode`]: the node that answered.
    node: Option<String>,
    /// What [`Table::enrich`] returned.
    pub extra: E,
}

/// The context that the hooks of a [`Table`] get.
pub type RestContext<'a, E = (), M = ()> = KindContext<'a, Row<E>, M>;

/// What sets one such kind apart. Only `ENDPOINT` and `schema` are required.
///
/// `E` is what it reads of an object beyond the row, and `M` what it remembers.
#[async_trait]
pub trait Table<E: Default + Send + Sync + 'static = (), M: TypedMemory = ()>: Send + Sync + 'static {
    /// Where the objects are, and how they are written.
    const ENDPOINT: Endpoint;

    /// Its objects are users, tokens or roles, which an import leaves out if they are pxctl's own.
    const IS_ACCOUNT: bool = false;

    /// See [`super::Capabilities::shares_lock_of`].
    const SHARES_LOCK_OF: Option<&'static dyn super::Stage> = None;

    /// The field table, whose name is the kind's.
    fn schema() -> Schema;

    /// Reads the listing.
    async fn rows(reader: &Reader) -> Result<Rows> {
        Self::ENDPOINT.rows(reader).await
    }

    /// The IDs of the objects, if the cluster's own listing shows them. That is then read again after each write.
    fn in_cluster_listing(_cluster: &Cluster) -> Option<Vec<&str>> {
        None
    }

    /// Whether the listing would show the caller an object with this ID.
    fn is_visible(permissions: &Permissions, id: &str) -> bool {
        permissions.allows(&Self::ENDPOINT.acl_path(id), Self::ENDPOINT.privileges.see)
    }

    /// Gives the options of a row, with its details, the names and spellings that a write has for them.
    fn tidy_row(_row: &mut Json) {}

    /// Whether the object comes with Proxmox, so that no manifest can declare it.
    fn is_built_in(_row: &Json) -> bool {
        false
    }

    /// Whether the object comes with Proxmox and has not been edited. A manifest may take it over, and an import of
    /// everything passes it over.
    fn is_untouched_default(_row: &Json) -> bool {
        false
    }

    /// The request that creates (POST), updates (PUT) or deletes the object, without its attributes.
    fn request(method: Method, id: &str) -> Request {
        Self::ENDPOINT.request(method, id)
    }

    /// The locks that its writes take. Each collection is one file, so they would only make each other's digests stale.
    fn locks() -> Vec<Lock> {
        vec![Lock::new(Self::ENDPOINT.path, 1)]
    }

    /// Checks what involves several fields, and settles spellings. Needs no cluster.
    fn complete(_attributes: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// How an instance relates to others, beyond the references that its fields declare.
    fn links(_attributes: &Attributes) -> Links {
        Links::default()
    }

    /// Puts right the `attributes` that were read from `row`, which has the object's details too.
    fn respell(_row: &Json, _attributes: &mut Attributes) {}

    /// Adds to `live` what the object's row lacks or spells oddly, and returns what else the hooks will need.
    async fn enrich(_reader: &Reader, _query: &Query<'_>, _rows: &Rows, _live: &mut Live) -> Result<E> {
        Ok(E::default())
    }

    /// Why an apply has to wait before it writes the object, if it has to.
    async fn reason_to_wait(_reader: &Reader, _query: &Query<'_>) -> Result<Option<String>> {
        Ok(None)
    }

    /// Adds to what comparing attributes has shown. It reads nothing.
    fn refine(_resource: &RestContext<E, M>, _diff: &mut Diff) {}

    /// A step that the ordinary requests cannot express. It comes before them, once the object exists.
    fn special(_id: &str, _resource: &RestContext<E, M>, _diff: &Diff) -> Option<Step> {
        None
    }

    /// Alters an ordinary create, update or delete.
    fn amend(_resource: &RestContext<E, M>, _step: &mut Step) {}

    /// Checks at plan, beyond the privilege, the references and the versions of the fields.
    async fn check(_preflight: &mut Preflight<'_>, _resource: &RestContext<'_, E, M>, _diff: &Diff) -> Result<()> {
        Ok(())
    }

    /// Adds the losses and interruptions that the fields cannot declare.
    async fn consequences(_reader: &Reader, _resource: &RestContext<'_, E, M>, _diff: &mut Diff) -> Result<()> {
        Ok(())
    }

    /// What is lost when something that the object at `key` refers to is disabled. It completes "loses …".
    fn loss_without_target(key: &Key) -> String {
        format!("what {key} does with it")
    }

    /// Adds the privileges that it takes beyond those of the endpoint and the references.
    fn needs(_attributes: &Attributes, _needs: &mut RequiredPrivileges<'_>) {}

    /// Takes out of an export what Proxmox would make up again.
    fn tidy_export(_attributes: &mut Attributes) {}

    /// The secrets that an object with these attributes has, and of which Proxmox shows no sign.
    fn secrets(_attributes: &Attributes) -> Vec<&'static str> {
        Vec::new()
    }
}

/// Gives `name` its default, which has to be a valid one.
pub fn default_name(schema: &Schema, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
    let Some(field) = schema.field("name").filter(|_| !attributes.contains_key("name")) else { return Vec::new() };
    let name = address.default_name();
    attributes.set("name", name.as_str());
    let Type::Text(format) = field.ty else { return Vec::new() };
    let Some(expected) = format.fault(&name) else { return Vec::new() };
    vec![
        Problem::new("", format!("`{name}` cannot name a {}: expected {expected}", schema.name())).hint("set a `name`"),
    ]
}
