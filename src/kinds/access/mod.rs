//! Access control: `role`, `group`, `user`, `acl` and `api_token`. They share one file in Proxmox, which has no digest.
//! `realm` and `realm_sync` say where users come from.

mod acl;
mod entry;
mod grantable;
mod group;
mod password;
mod realm;
mod realm_sync;
mod rights;
mod role;
mod token;
mod user;

pub use entry::grant_key;

use crate::resource::{AnyKind, erase, rest};
use crate::schema::Type;

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    vec![
        rest::kind(role::Roles),
        rest::kind(group::Groups),
        rest::kind(user::Users),
        rest::kind(token::Tokens),
        erase(acl::Acls::new()),
        rest::kind(realm::Realms),
        rest::kind(realm_sync::SyncJobs),
    ]
}

fn user_type() -> Type {
    Type::pattern(r"[^\s/:!,;]+@[A-Za-z][A-Za-z0-9_.-]+", "a user with its realm, such as ci@pve")
}

const NAME: Type =
    Type::pattern("[A-Za-z1-9_.-]|[A-Za-z0-9_.-]{2,}", "a name of letters, digits, `_`, `.` and `-`, other than `0`");
