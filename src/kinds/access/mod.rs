//! Access control: `role`, `group`, `user`, `acl` and `api_token`. They share one file in Proxmox, which has no digest.

mod acl;
pub(super) mod entry;
mod group;
mod password;
mod rights;
mod role;
mod token;
mod user;

use super::Kind;
use super::plain::Plain;
use crate::schema::Type;

pub(super) fn kinds() -> Vec<Box<dyn Kind>> {
    vec![
        Plain::<role::Roles>::boxed(),
        Plain::<group::Groups>::boxed(),
        Plain::<user::Users>::boxed(),
        Plain::<token::Tokens>::boxed(),
        Box::new(acl::Acls::new()),
    ]
}

fn user_type() -> Type {
    Type::pattern(r"[^\s/:!,;]+@[A-Za-z][\w.-]+", "a user with its realm, such as ci@pve")
}

const NAME: Type = Type::pattern("[A-Za-z0-9_.-]+", "a name of letters, digits, `_`, `.` and `-`");
