//! `group`: users that are granted roles together.

use async_trait::async_trait;

use super::NAME;
use super::entry::{self, Anchor};
use super::rights::{self, Loss};
use crate::model::Key;
use crate::pve::{JsonExt, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{Dependent, Diff, Lifecycle, Live, Lock, Query, Reader, RequiredPrivileges, ResourceContext};
use crate::schema::{Attributes, Field, FieldMode, Schema, Type};

pub struct Groups;

#[async_trait]
impl Table for Groups {
    const COLLECTION: &str = "/access/groups";
    const ID: &str = "groupid";
    const PRIVILEGES: (&str, &str) = ("Sys.Audit", "Group.Allocate");
    const RESET: Reset = Reset::Blank;

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", NAME, "Its name.").wire(Self::ID).mode(FieldMode::Setting),
            Field::new("comment", Type::TEXT, "A description."),
            Lifecycle::field(false),
        ];
        Schema::new("group", "A group of users. They join it through their own `groups`.", fields)
    }

    fn acl_path(_: &str) -> String {
        Self::COLLECTION.to_owned()
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    async fn enrich(_: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let members = rows.get(query.key.id()).and_then(|row| row.text("users")).filter(|_| query.goal.destroys());
        let members = members.unwrap_or_default().split(',').filter(|user| !user.is_empty());
        live.dependents =
            members.map(|user| Dependent::new(Key::new("user", user), query.key.clone()).through("groups")).collect();
        Ok(())
    }

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key.filter(|_| resource.goal.destroys()) else { return Ok(()) };
        entry::weigh_grants(reader, Anchor::Subject("group", key.id()), diff).await
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.perhaps("/access", &["Sys.Audit"]);
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, _: &Diff) -> Result<()> {
        let Some(group) = resource.key.map(Key::id).filter(|_| resource.goal.destroys()) else { return Ok(()) };
        rights::guard(preflight, Loss::Membership(vec![group])).await
    }
}
