//! Snippets that Proxmox's cloud-init drive is built from. The API neither writes nor reads them.

use super::check::Checker;
use super::cloud_init::{self, RAW};
use super::cloud_init_account::{self as account, PASSWORD};
use super::config::storage_of;
use super::{GuestContext, guest_of};
use crate::kinds::storage::preflight::contents;
use crate::resource::permissions::Permissions;
use crate::resource::{AttributeDiff, Desired, Diff, Reader};
use crate::schema::{Attributes, Problem};

pub const PATH: &str = "cloud_init.custom";
/// The snippet that corresponds to each of [`RAW`].
const COUNTERPARTS: [&str; 3] = ["cloud_init.custom.user", "cloud_init.custom.network", "cloud_init.custom.vendor"];

/// Whether the snippets of an imported VM count as its declared raw data. An ISO would make it repeat its first boot,
/// so they do until that data changes.
pub fn stand_for_raw_data(resource: &GuestContext, desired: &Desired, diff: &Diff) -> bool {
    let Some((live, guest)) = resource.live().zip(guest_of(resource)) else { return false };
    let is_being_imported = resource.record.is_none() && resource.marker.is_none();
    let recorded = |path: &str| resource.record?.attributes.get(path)?.value.as_ref();
    let is_unchanged = |(path, snippet): (&str, &str)| match (recorded(path), desired.attributes.get(path)) {
        (stored, None) => stored.is_none(),
        _ if !live.attributes.has(snippet) => false,
        (Some(stored), Some(value)) => resource.ignores(path) || resource.digests.matches(stored, value),
        (None, Some(_)) => true,
    };
    // Proxmox ignores the account beside a user snippet. An import cannot read the password, which is no change of it.
    let changes_account = |change: &AttributeDiff| {
        let is_unread = change.path == PASSWORD && change.before.is_some() && recorded(PASSWORD).is_none();
        desired.attributes.has(RAW[0]) && account::PATHS.contains(&change.path.as_str()) && !is_unread
    };
    (is_being_imported || resource.memory.cloud_init_snippets)
        && cloud_init::is_raw(&desired.attributes)
        && cloud_init::drive(guest).is_some_and(|drive| drive.is_cloud_init())
        && RAW.into_iter().zip(COUNTERPARTS).all(is_unchanged)
        && !diff.attributes.iter().any(changes_account)
}

/// Says so if a change of the account will have no effect.
pub fn note_overridden(declared: &Attributes, diff: &mut Diff) {
    for path in account::PATHS {
        if declared.has(COUNTERPARTS[0]) && declared.has(path) && diff.touches(path) {
            diff.note(format!("{path} has no effect: Proxmox gives the guest the snippet `custom.user` in its place"));
        }
    }
}

/// Whether a node is known to lack a snippet. Listing them takes `Datastore.Allocate`, and the sandbox has no files.
pub async fn is_missing(reader: &Reader, node: &str, volid: &str) -> bool {
    let storage = storage_of(volid).unwrap_or_default();
    let permissions = Permissions::read(reader).await;
    let may_list = permissions.is_ok_and(|it| it.allows(&format!("/storage/{storage}"), "Datastore.Allocate"));
    may_list
        && reader.cluster().server.has_snippets()
        && contents(reader, node, storage, "snippets").await.is_ok_and(|files| !files.contains_key(volid))
}

impl Checker<'_> {
    /// Proxmox accepts a snippet that is not there, and then fails to start the VM. `after` is what the VM will have.
    pub async fn snippets(&mut self, after: &Attributes, diff: &Diff, node: &str) {
        for (path, value) in after.below(PATH).filter(|(path, _)| diff.touches(path) || diff.touches("node")) {
            let Some((volid, storage)) = value.as_str().and_then(|volid| Some((volid, storage_of(volid)?))) else {
                continue;
            };
            if self.preflight.storage(path, node, storage, "snippets")
                && is_missing(self.preflight.reader, node, volid).await
            {
                let problem = Problem::new(path, format!("the snippet {value} is not on node {node}"));
                self.refuse(problem.hint("copy it there, or give its text as `user_data`, which pxctl uploads"));
            }
        }
    }
}
