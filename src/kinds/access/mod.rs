//! Access control: `role`, `group`, `user`, `acl` and `api_token`. They share one file in Proxmox, which has no digest.

mod acl;
pub(super) mod entry;
mod group;
mod password;
mod rights;
mod role;
mod token;
mod user;

use crate::resource::Kind;
use crate::resource::rest::RestKind;
use crate::schema::Type;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    vec![
        RestKind::<role::Roles>::boxed(),
        RestKind::<group::Groups>::boxed(),
        RestKind::<user::Users>::boxed(),
        RestKind::<token::Tokens>::boxed(),
        Box::new(acl::Acls::new()),
    ]
}

fn user_type() -> Type {
    Type::pattern(r"[^\s/:!,;]+@[A-Za-z][\w.-]+", "a user with its realm, such as ci@pve")
}

const NAME: Type = Type::pattern("[A-Za-z0-9_.-]+", "a name of letters, digits, `_`, `.` and `-`");
