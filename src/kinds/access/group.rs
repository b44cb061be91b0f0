//! `group`: users that are granted roles together.

use async_trait::async_trait;

use super::NAME;
use super::rights::{self, Loss};
use crate::kinds::names::USER;
use crate::kinds::text::COMMENT;
use crate::model::Key;
use crate::pve::{JsonExt, Result};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{Dependent, Diff, Lifecycle, Live, Lock, Query, Reader, RequiredPrivileges};
use crate::schema::{Attributes, Field, Schema};

pub struct Groups;

#[async_trait]
impl Table for Groups {
    const ENDPOINT: Endpoint = Endpoint {
        privileges: Privileges { see: "Sys.Audit", change: "Group.Allocate" },
        acl: "/access/groups",
        reset: Reset::Blank,
        ..Endpoint::new("/access/groups", "groupid")
    };

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", NAME, "Its name.").wire(Self::ENDPOINT.id).identity(),
            Field::new("comment", COMMENT, "A description."),
            Lifecycle::field(),
        ];
        Schema::new("group", "A group of users. They join it through their own `groups`.", fields)
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    /// Its row has the members that are hidden from the caller too.
    async fn enrich(_: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let members = rows.get(query.key.id()).and_then(|row| row.text("users")).filter(|_| query.goal.destroys());
        let members = members.unwrap_or_default().split(',').filter(|user| !user.is_empty());
        live.dependents =
            members.map(|user| Dependent::new(Key::new(USER, user), query.key.clone()).through("groups")).collect();
        Ok(())
    }

    fn is_visible(permissions: &Permissions, _: &str) -> bool {
        ["Sys.Audit", "User.Modify"].iter().any(|privilege| permissions.allows(Self::ENDPOINT.acl, privilege))
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.perhaps("/access", &["Sys.Audit"]);
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, _: &Diff) -> Result<()> {
        let Some(group) = resource.key.map(Key::id).filter(|_| resource.goal.destroys()) else { return Ok(()) };
        rights::guard(preflight, Loss::Membership(vec![group])).await
    }
}
