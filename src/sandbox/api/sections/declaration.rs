//! What a config section declares about itself.

use serde_json::Value;

use super::{Edit, View};
use crate::sandbox::api::Call;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::sections::Store;

/// One config section. Start from `Section::new`, and set what differs.
pub struct Section {
    /// The path of the listing, or of a singleton.
    pub path: &'static str,
    pub shape: Shape,
    pub store: Store,
    /// The first major version that has the section.
    pub since: u8,
    /// What a caller may put before an ID, and is no part of it.
    pub id_prefix: &'static str,
    /// The options that a create and an update take, in the notation of `schema`.
    pub options: &'static str,
    /// The options that only a create takes.
    pub create_only: &'static str,
    /// The options that each value of `type` has. With no variants, every entry may have every option.
    pub variants: &'static [Variant],
    /// The options that are kept as hashes and never read back.
    pub write_only: &'static [&'static str],
    /// The options whose items read back sorted and without duplicates.
    pub sets: &'static [&'static str],
    pub built_in: &'static [BuiltIn],
    pub list: Endpoint,
    pub read: Endpoint,
    pub create: Endpoint,
    pub update: Endpoint,
    pub delete: Endpoint,
    /// Whether the listing shows an entry to this caller.
    pub is_listed: fn(&View) -> bool,
    /// Carries out a create or an update. A section puts its own checks around `Edit::merge` and `Edit::store`.
    pub save: fn(&mut Cluster, &mut Edit) -> Result<()>,
    /// Runs before the entry with this ID is removed, to refuse that or to remove what depends on the entry.
    pub before_delete: fn(&mut Cluster, &Call, &str) -> Result<()>,
}

/// How many entries a section has.
#[derive(Clone, Copy)]
pub enum Shape {
    /// Any number, each named by the parameter `id`.
    Collection { id: &'static str },
    /// Exactly one, which can only be read and updated.
    Singleton,
}

/// The options of the entries that have one `type`. Each list is separated by spaces.
pub struct Variant {
    pub name: &'static str,
    pub required: &'static str,
    pub optional: &'static [&'static str],
    /// The options that an update may neither set nor delete.
    pub fixed: &'static str,
}

/// An entry that a cluster has from the start.
pub struct BuiltIn {
    pub id: &'static str,
    pub options: &'static [(&'static str, &'static str)],
}

/// An ACL path, and the `|`-separated privileges of which a caller needs one there.
#[derive(Clone, Copy)]
pub struct Permission {
    pub path: &'static str,
    pub any_of: &'static str,
}

/// What is particular to one of a section's calls.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub(super) suffix: Option<&'static str>,
    pub(super) parameters: &'static str,
    pub(super) permission: Option<Permission>,
    pub(super) needs_quorum: bool,
    pub(super) check: fn(&Cluster, &Call) -> Result<()>,
    pub(super) refusal: Option<fn(&str) -> Error>,
    pub(super) action: Option<&'static str>,
    pub(super) task: Option<&'static str>,
    pub(super) reply: Option<fn(&View) -> Value>,
}

impl Section {
    /// A section with no options, whose calls are open to everyone.
    pub const fn new(path: &'static str, shape: Shape, store: Store) -> Self {
        Self {
            path,
            shape,
            store,
            since: 0,
            id_prefix: "",
            options: "",
            create_only: "",
            variants: &[],
            write_only: &[],
            sets: &[],
            built_in: &[],
            list: Endpoint::OPEN,
            read: Endpoint::OPEN,
            create: Endpoint::OPEN,
            update: Endpoint::OPEN,
            delete: Endpoint::OPEN,
            is_listed: |_| true,
            save: |cluster, edit| edit.merge().map(|()| edit.store(cluster)),
            before_delete: |_, _, _| Ok(()),
        }
    }
}

impl Variant {
    /// Whether entries of this type can have the option.
    pub fn has(&self, key: &str) -> bool {
        self.requires(key) || self.optional.iter().any(|names| lists(names, key))
    }

    pub fn requires(&self, key: &str) -> bool {
        lists(self.required, key)
    }

    pub fn fixes(&self, key: &str) -> bool {
        lists(self.fixed, key)
    }
}

fn lists(names: &str, key: &str) -> bool {
    names.split_whitespace().any(|name| name == key)
}

impl Endpoint {
    /// A call that anyone who is logged in may make.
    pub const OPEN: Self = Self {
        suffix: None,
        parameters: "",
        permission: None,
        needs_quorum: true,
        check: |_, _| Ok(()),
        refusal: None,
        action: None,
        task: None,
        reply: None,
    };

    /// A call that needs one of the `|`-separated privileges on a path, which may end in a `{parameter}`.
    pub const fn needs(path: &'static str, any_of: &'static str) -> Self {
        Self { permission: Some(Permission { path, any_of }), ..Self::OPEN }
    }

    /// Sets what follows the section's path, where that is not the usual: nothing, or the ID.
    pub const fn at(self, suffix: &'static str) -> Self {
        Self { suffix: Some(suffix), ..self }
    }

    /// Declares the parameters that are not stored as options, such as the ID, `delete` and `digest`.
    pub const fn takes(self, parameters: &'static str) -> Self {
        Self { parameters, ..self }
    }

    /// Marks a write that does not go to the cluster's file system.
    pub const fn without_quorum(self) -> Self {
        Self { needs_quorum: false, ..self }
    }

    /// Sets a check that runs first: before the file is locked, and before any task starts.
    pub const fn checks(self, check: fn(&Cluster, &Call) -> Result<()>) -> Self {
        Self { check, ..self }
    }

    /// Sets the error for an ID that is missing, or on a create for one that is taken. Without it the call goes on.
    pub const fn refuses(self, refusal: fn(&str) -> Error) -> Self {
        Self { refusal: Some(refusal), ..self }
    }

    /// Makes the errors of a write start with `ACTION failed: `.
    pub const fn fails_as(self, action: &'static str) -> Self {
        Self { action: Some(action), ..self }
    }

    /// Makes a write run as a task of this type, on the node in its path.
    pub const fn as_task(self, kind: &'static str) -> Self {
        Self { task: Some(kind), ..self }
    }

    /// Sets how the reply shows the entry. By default a read gives `View::row`, and a write null.
    pub const fn replies(self, reply: fn(&View) -> Value) -> Self {
        Self { reply: Some(reply), ..self }
    }
}
