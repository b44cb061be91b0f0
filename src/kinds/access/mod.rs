//! Access control: `role`, `group`, `user`, `acl` and `api_token`. They share one file in Proxmox, which has no digest.

mod acl;
mod entry;
mod group;
mod password;
mod rights;
mod role;
mod token;
mod user;

use crate::model::Key;
use crate::resource::{Kind, Live, erase, rest};
use crate::schema::Type;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    vec![
        rest::kind(role::Roles),
        rest::kind(group::Groups),
        rest::kind(user::Users),
        rest::kind(token::Tokens),
        erase(acl::Acls::new()),
    ]
}

fn user_type() -> Type {
    Type::pattern(r"[^\s/:!,;]+@[A-Za-z][\w.-]+", "a user with its realm, such as ci@pve")
}

const NAME: Type = Type::pattern("[A-Za-z0-9_.-]+", "a name of letters, digits, `_`, `.` and `-`");

/// Whether an object is a user, token or role whose name `matters`, or grants rights to or with one.
pub fn concerns_account(kind: &dyn Kind, key: &Key, live: &Live, matters: impl Fn(&str) -> bool) -> bool {
    match kind.name() {
        "user" | "role" | "api_token" => matters(key.id()),
        "acl" => ["roles", "users", "tokens"].iter().flat_map(|path| live.attributes.texts(path)).any(matters),
        _ => false,
    }
}
