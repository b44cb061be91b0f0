//! `role`: a named set of privileges.

use async_trait::async_trait;

use super::NAME;
use super::rights::{self, Loss};
use crate::model::Key;
use crate::pve::{Json, JsonExt, Result};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::rest::{Endpoint, RestContext, Table};
use crate::resource::row::Reset;
use crate::resource::{Diff, Lifecycle, Lock};
use crate::schema::{Attributes, Field, Problem, Schema, Type};

pub struct Roles;

/// The privileges in a row of the listing.
pub fn privileges(row: &Json) -> impl Iterator<Item = &str> + Clone {
    row.text("privs").unwrap_or_default().split(',').filter(|name| !name.is_empty())
}

#[async_trait]
impl Table for Roles {
    const ENDPOINT: Endpoint =
        Endpoint { acl: "/access", reset: Reset::Blank, ..Endpoint::new("/access/roles", "roleid") };

    const IS_ACCOUNT: bool = true;

    fn schema() -> Schema {
        let privilege = Type::pattern(r"[A-Za-z]+(\.[A-Za-z]+)+", "a privilege, such as VM.Audit");
        let fields = vec![
            Field::new("name", NAME, "Its name, which may not begin with `PVE`.").wire(Self::ENDPOINT.id).identity(),
            Field::new("privs", Type::set(privilege, ','), "Its privileges."),
            Lifecycle::field(),
        ];
        Schema::new("role", "A set of privileges that an `acl` can grant.", fields)
    }

    fn is_built_in(row: &Json) -> bool {
        row.flag("special")
    }

    /// Anyone may list the roles.
    fn is_visible(_: &Permissions, _: &str) -> bool {
        true
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let reserved = attributes.text("name").is_some_and(|name| name.to_uppercase().starts_with("PVE"));
        Vec::from_iter(
            reserved.then(|| Problem::new("name", "Proxmox keeps names that begin with `PVE` for its own roles")),
        )
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let name = resource.key.map_or("", Key::id);
        let kept = match resource.goal.desired() {
            Some(desired) if diff.attribute("privs").is_some_and(|attribute| !attribute.is_unknown()) => {
                desired.attributes.texts("privs")
            }
            None if resource.goal.destroys() => Vec::new(),
            _ => return Ok(()),
        };
        // The administrator has every privilege that this version knows.
        let roles = Self::rows(preflight.reader).await?;
        let known = roles.get("Administrator").into_iter().flat_map(privileges);
        for unknown in kept.iter().filter(|name| known.clone().all(|known| known != **name)) {
            let hint = match *unknown {
                "VM.Monitor" => {
                    "version 9 has VM.GuestAgent.Audit and its siblings for the agent, and Sys.Audit for the monitor"
                        .into()
                }
                _ if unknown.starts_with("VM.GuestAgent.") && resource.cluster.version.0 < 9 => {
                    "version 8 has VM.Monitor for the agent".into()
                }
                _ => choices(unknown, "privileges", known.clone()),
            };
            let message = format!("Proxmox VE {} has no privilege `{unknown}`", resource.cluster.version);
            preflight.problems.push(Problem::new("privs", message).hint(hint));
        }
        rights::guard(preflight, Loss::Privileges { role: name, kept }).await
    }
}
