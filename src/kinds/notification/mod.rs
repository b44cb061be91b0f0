//! Notifications: `notification_target` and `notification_matcher`. They share one file, and so their names.

mod matcher;
mod target;
mod webhook;

use crate::pve::{Json, JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{self, Endpoint, OtherColumns, Privileges, RestContext, Table};
use crate::resource::row::Reset;
use crate::resource::{AnyKind, Claim, ImportPolicy, Links, Lock};
use crate::schema::{Attributes, Field, Problem, Type};

const ACL_PATH: &str = "/mapping/notifications";
const NAME: Type =
    Type::pattern("[A-Za-z][A-Za-z0-9_-]{1,31}", "a letter and then 1 to 31 letters, digits, `_` or `-`");

pub(super) fn kinds() -> Vec<Box<dyn AnyKind>> {
    vec![rest::kind(target::Targets), rest::kind(matcher::Matchers)]
}

/// `built_in` has the entry that Proxmox puts back when it is deleted.
const fn endpoint(path: &'static str, built_in: &'static [&'static str]) -> Endpoint {
    Endpoint {
        privileges: Privileges { see: "Mapping.Audit", change: "Mapping.Modify" },
        acl: ACL_PATH,
        details: Some(""),
        other_columns: OtherColumns::SettingsBut(&["origin"]),
        reset: Reset::DeleteEach,
        permanent: built_in,
        import: ImportPolicy::OnRequest,
        ..Endpoint::new(path, "name")
    }
}

fn comment() -> Field {
    Field::new("comment", super::text::latin1(128), "A description.")
}

fn locks() -> Vec<Lock> {
    vec![Lock::new("notifications.cfg", 1)]
}

fn links(attributes: &Attributes) -> Links {
    let claim = attributes.text("name").map(|name| Claim::new("notification name", name, "name"));
    Links { claims: Vec::from_iter(claim), ..Links::default() }
}

fn is_untouched_default(row: &Json) -> bool {
    row.text("origin") == Some("builtin")
}

/// Checks that a new entry's name is not that of an `Other`, and that a built-in one is not replaced.
async fn check_name<Other: Table>(preflight: &mut Preflight<'_>, resource: &RestContext<'_>) -> Result<()> {
    let Some(key) = resource.key else { return Ok(()) };
    let is_built_in = resource.observed.json.text("origin").is_some_and(|origin| origin != "user-created");
    if resource.goal.destroys() && is_built_in {
        let problem = Problem::new("", format!("Proxmox always has the {key}, and would put it back at once"));
        preflight.problems.push(problem.hint("set `disable: true` to stop using it"));
    }
    if resource.live().is_none() && Other::rows(preflight.reader).await?.contains_key(key.id()) {
        let problem = Problem::new("name", format!("a {} is named `{}` already", Other::schema().name(), key.id()));
        preflight.problems.push(problem.hint("targets and matchers share their names"));
    }
    Ok(())
}
