//! `group`: users that are granted roles together.

use async_trait::async_trait;

use super::rights::{self, Loss};
use super::{NAME, entry};
use crate::kinds::plain::{Rows, Table};
use crate::kinds::preflight::Preflight;
use crate::kinds::row::Reset;
use crate::kinds::{Case, Diff, Lifecycle, Live, Lock, Query, Reader, User};
use crate::model::Key;
use crate::pve::{JsonExt, Result};
use crate::schema::{Field, Role, Schema, Type};

pub struct Groups;

#[async_trait]
impl Table for Groups {
    const COLLECTION: &str = "/access/groups";
    const ID: &str = "groupid";
    const PRIVILEGES: (&str, &str) = ("Sys.Audit", "Group.Allocate");
    const RESET: Reset = Reset::Blank;

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", NAME, "Its name.").wire(Self::ID).role(Role::Setting),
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
        live.users = members.map(|user| User { key: Key::new("user", user), uses: query.key.clone() }).collect();
        Ok(())
    }

    async fn check(preflight: &mut Preflight<'_>, case: &Case<'_>, _: &Diff) -> Result<()> {
        let Some(group) = case.key.map(Key::id).filter(|_| case.goal.destroys()) else { return Ok(()) };
        entry::mention_losses(preflight, |entry| entry.is_for("group", group)).await?;
        rights::guard(preflight, Loss::Membership(vec![group])).await
    }
}
