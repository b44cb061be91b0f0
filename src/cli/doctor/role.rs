//! The `pveum` commands that make the smallest role and grant it.

use super::ADVISED;
use crate::pve::{Json, JsonExt};
use crate::render::shell_word;
use crate::resource::{Grant, Reader};

const TOKEN: &str = "pxctl";

/// Whether a listing has such a row. What cannot be seen counts as absent.
async fn has(reader: Option<&Reader>, path: &str, is_it: impl Fn(&Json) -> bool) -> bool {
    let Some(reader) = reader else { return false };
    reader.get(path).await.is_ok_and(|listing| listing.rows().iter().any(is_it))
}

/// The role is granted to the caller if it is `wanting` privileges, and else to a token of its own.
pub async fn commands(stack: &str, grant: &Grant, reader: Option<&Reader>, wanting: bool) -> String {
    let role = format!("{ADVISED}{}", stack.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_"));
    // A user for each stack, since a token has all that its user is granted.
    let account = format!("{}@pve", &role[..role.len().min(60)]);
    let is_advised = reader.is_some_and(|reader| reader.user() == format!("{account}!{TOKEN}"));
    if grant.privileges.is_empty() || is_advised && !wanting {
        return String::new();
    }
    let verb =
        if has(reader, "/access/roles", |row| row.text("roleid") == Some(&role)).await { "modify" } else { "add" };
    let privileges = Vec::from_iter(grant.privileges.iter().copied()).join(",");
    let mut lines = vec![format!("pveum role {verb} {role} --privs {privileges}")];
    if !wanting && !has(reader, "/access/users", |row| row.text("userid") == Some(&account)).await {
        lines.push(format!("pveum user add {account}"));
    }
    let caller = reader.filter(|_| wanting && !is_advised).map_or(account.as_str(), Reader::user);
    let user = caller.rsplit_once('!').map_or(caller, |(user, _)| user);
    // A token with privileges of its own has only those that its user has too.
    let subjects = [("users", user, user != "root@pam"), ("tokens", caller, caller != user)];
    let subjects = subjects.iter().filter(|(.., applies)| *applies);
    let subjects: String = subjects.map(|(flag, id, _)| format!(" --{flag} {}", shell_word(id))).collect();
    for (path, reaches_down) in &grant.paths {
        let reach = if *reaches_down { "" } else { " --propagate 0" };
        lines.push(format!("pveum acl modify {} --roles {role}{subjects}{reach}", shell_word(path)));
    }
    let tokens = format!("/access/users/{account}/token");
    if !wanting && !has(reader, &tokens, |row| row.text("tokenid") == Some(TOKEN)).await {
        lines.push(format!("pveum user token add {account} {TOKEN} --privsep 0"));
    }
    let purpose = if wanting { "To grant" } else { "For a token with" };
    let lines: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    format!("\n{purpose} the smallest role that is needed here, run this on a node:\n\n{lines}")
}
