//! The smallest role that a stack needs, and whom to grant it.

use crate::pve::JsonExt;
use crate::resource::{Grant, Reader};

/// How the names of the roles and users that the doctor advises begin.
pub const ADVISED_PREFIX: &str = "pxctl-";
const TOKEN: &str = "pxctl";
const RENAMED_IN_9: [(&str, &str); 3] = [
    ("VM.GuestAgent.Audit", "VM.Monitor"),
    ("VM.GuestAgent.FileRead", "VM.Monitor"),
    ("VM.GuestAgent.Unrestricted", "VM.Monitor"),
];

/// A role to make or bring up to date.
pub struct RoleAdvice {
    pub role: String,
    pub role_exists: bool,
    pub grant: Grant,
    /// Where the version is not known: privileges of version 9, each with what version 8 has in its place.
    pub by_version: Vec<(&'static str, &'static str)>,
    pub grantee: Grantee,
}

/// Who is to get the role.
pub enum Grantee {
    /// The user or token that pxctl runs as, which lacks privileges.
    Caller(String),
    /// A user of the stack's own, with a token that has all of that user's privileges.
    OwnUser { user: String, user_exists: bool, token: &'static str, token_exists: bool },
}

/// Whether a listing has a row with this value. What cannot be seen counts as absent.
async fn is_listed(reader: Option<&Reader>, path: &str, column: &str, value: &str) -> bool {
    let Some(reader) = reader else { return false };
    reader.get(path).await.is_ok_and(|listing| listing.rows().iter().any(|row| row.text(column) == Some(value)))
}

fn role_name(stack: &str) -> String {
    format!("{ADVISED_PREFIX}{}", stack.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_"))
}

/// A user for each stack, since a token has all that its user is granted.
fn own_user(stack: &str) -> String {
    let role = role_name(stack);
    format!("{}@pve", &role[..role.len().min(60)])
}

fn is_own_token(reader: &Reader, stack: &str) -> bool {
    reader.user() == format!("{}!{TOKEN}", own_user(stack))
}

async fn advice(stack: &str, mut grant: Grant, grantee: Grantee, reader: Option<&Reader>) -> Option<RoleAdvice> {
    if grant.privileges.is_empty() {
        return None;
    }
    let role = role_name(stack);
    let role_exists = is_listed(reader, "/access/roles", "roleid", &role).await;
    let by_version =
        RENAMED_IN_9.into_iter().filter(|(new, _)| reader.is_none() && grant.privileges.remove(new)).collect();
    Some(RoleAdvice { role, role_exists, grant, by_version, grantee })
}

/// The advice for a caller that lacks privileges.
pub(super) async fn for_caller(stack: &str, grant: Grant, reader: &Reader) -> Option<RoleAdvice> {
    let caller = if is_own_token(reader, stack) { own_user(stack) } else { reader.user().to_owned() };
    advice(stack, grant, Grantee::Caller(caller), Some(reader)).await
}

/// The advice for a caller that has enough, or is not known. There is none if it is that token already.
pub(super) async fn for_new_token(stack: &str, grant: Grant, reader: Option<&Reader>) -> Option<RoleAdvice> {
    if reader.is_some_and(|reader| is_own_token(reader, stack)) {
        return None;
    }
    let user = own_user(stack);
    let user_exists = is_listed(reader, "/access/users", "userid", &user).await;
    let token_exists = is_listed(reader, &format!("/access/users/{user}/token"), "tokenid", TOKEN).await;
    advice(stack, grant, Grantee::OwnUser { user, user_exists, token: TOKEN, token_exists }, reader).await
}
