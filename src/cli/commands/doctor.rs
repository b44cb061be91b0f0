//! `pxctl doctor`.

use crate::cli::args::StackArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::saved_run::open_stack_if_any;
use crate::engine::doctor::{Grantee, RoleAdvice, Verdict};
use crate::render::shell_word;

pub async fn run(console: &Console, args: &StackArgs) -> Outcome {
    let workspace = open_stack_if_any(console, args)?;
    console.catch_signals();
    let diagnosis = workspace.doctor().await?;
    if let Some(advice) = &diagnosis.advice {
        let purpose = if matches!(advice.grantee, Grantee::Caller(_)) { "To grant" } else { "For a token with" };
        let lines: String = pveum_commands(advice).iter().map(|line| format!("  {line}\n")).collect();
        console.print(&format!("\n{purpose} the smallest role that is needed here, run this on a node:\n\n{lines}"));
        if let Grantee::OwnUser { user, token, token_exists: false, .. } = &advice.grantee {
            let id = format!("{user}!{token}=SECRET");
            console.print(&format!("\nThen set the secret that this prints: export PXCTL_TOKEN={}\n", shell_word(&id)));
        }
    }
    if diagnosis.verdict == Verdict::Failed { Err(Failure::new("not everything is in order")) } else { Ok(Exit::Done) }
}

/// The flags of `pveum acl modify` that name a user or a token.
fn subject_flags(id: &str) -> String {
    let user = id.rsplit_once('!').map_or(id, |(user, _)| user);
    let mut flags = String::new();
    // A token with privileges of its own has only those that its user has too.
    if user != "root@pam" {
        flags += &format!(" --users {}", shell_word(user));
    }
    if id != user {
        flags += &format!(" --tokens {}", shell_word(id));
    }
    flags
}

fn pveum_commands(RoleAdvice { role, role_exists, grant, by_version, grantee }: &RoleAdvice) -> Vec<String> {
    let verb = if *role_exists { "modify" } else { "add" };
    let privileges = Vec::from_iter(grant.privileges.iter().copied()).join(",");
    let mut lines = vec![format!("pveum role {verb} {role} --privs {privileges}")];
    let append = format!("pveum role modify {role} --append 1 --privs");
    lines.extend(by_version.iter().map(|(new, old)| format!("{append} {new} 2>/dev/null || {append} {old}")));
    if let Grantee::OwnUser { user, user_exists: false, .. } = grantee {
        lines.push(format!("pveum user add {user}"));
    }
    let (Grantee::Caller(id) | Grantee::OwnUser { user: id, .. }) = grantee;
    for (path, propagates) in &grant.paths {
        let reach = if *propagates { "" } else { " --propagate 0" };
        lines.push(format!("pveum acl modify {} --roles {role}{}{reach}", shell_word(path), subject_flags(id)));
    }
    if let Grantee::OwnUser { user, token, token_exists: false, .. } = grantee {
        lines.push(format!("pveum user token add {user} {token} --privsep 0"));
    }
    lines
}
