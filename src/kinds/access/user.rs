//! `user`: an account in one of the cluster's realms.

use async_trait::async_trait;

use super::entry::{self, Anchor};
use super::group::Groups;
use super::rights::{self, Loss};
use super::{NAME, password, token, user_type};
use crate::kinds::plain::{Rows, Table};
use crate::kinds::preflight::Preflight;
use crate::kinds::row::Reset;
use crate::kinds::{Case, Diff, Lifecycle, Links, Live, Lock, Needs, Query, Reader, Step, User};
use crate::model::Key;
use crate::pve::{Json, JsonExt, Request, Result};
use crate::schema::{Field, Format, Leaves, Problem, Role, Schema, Type};

pub struct Users;

pub(super) fn realm(user: &str) -> &str {
    user.rsplit('@').next().unwrap_or_default()
}

#[async_trait]
impl Table for Users {
    const COLLECTION: &str = "/access/users";
    const ID: &str = "userid";
    const PRIVILEGES: (&str, &str) = ("Sys.Audit", "User.Modify");
    const RESET: Reset = Reset::Blank;

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", user_type(), "Its name and realm: `ci@pve`.").wire(Self::ID).role(Role::Setting),
            Field::new("comment", Type::TEXT, "A description."),
            Field::new("firstname", Type::TEXT, "A first name."),
            Field::new("lastname", Type::TEXT, "A last name."),
            Field::new("email", Type::pattern(r"([^\s@]+@[^\s@]+)?", "an email address"), "Where notifications go."),
            Field::new("groups", Type::set(NAME, ','), "Every group that it is in."),
            Field::new("enable", Type::Bool, "Whether it and its tokens can log in.").default("1"),
            Field::new("expire", Type::COUNT, "When it ends, in seconds since 1970. 0 is never.").default("0"),
            Field::new("password", Type::Text(Format::Exact), "Its password. A token can set one only at creation.")
                .kept()
                .write_only(),
            Lifecycle::field(false),
        ];
        Schema::new("user", "A user. One that has tokens is not deleted.", fields)
    }

    fn acl_path(_: &str) -> String {
        Groups::COLLECTION.to_owned()
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        reader.index(Request::get(Self::COLLECTION).with("full", 1), Self::ID).await
    }

    fn out_of_reach(row: &Json) -> Option<String> {
        (row.text(Self::ID) == Some("root@pam")).then(|| "is built into Proxmox".to_owned())
    }

    /// Other realms keep their passwords elsewhere.
    fn secrets(leaves: &Leaves) -> Vec<&'static str> {
        if leaves.text("name").map(realm) == Some("pve") { vec!["password"] } else { Vec::new() }
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn complete(leaves: &mut Leaves) -> Vec<Problem> {
        let unfit = leaves.text("password").is_some_and(|text| !(8..=64).contains(&text.chars().count()));
        Vec::from_iter(unfit.then(|| Problem::new("password", "a password has 8 to 64 characters")))
    }

    fn links(leaves: &Leaves) -> Links {
        Links { uses: leaves.texts("groups").into_iter().map(|id| Key::new("group", id)).collect(), ..Links::default() }
    }

    async fn enrich(_: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let tokens = rows.get(query.key.id()).filter(|_| query.goal.destroys()).into_iter().flat_map(token::of_user);
        live.users = tokens.map(|(id, _)| User::new(Key::new("api_token", id), query.key.clone())).collect();
        Ok(())
    }

    fn refine(case: &Case, diff: &mut Diff) {
        password::refine(case, diff);
    }

    fn special(name: &str, _: &Case, diff: &Diff) -> Option<Step> {
        password::step(name, diff)
    }

    fn amend(case: &Case, step: &mut Step) {
        password::believe(case, step);
    }

    async fn consequences(reader: &Reader, case: &Case<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = case.key.filter(|_| case.goal.destroys()) else { return Ok(()) };
        diff.lose(format!("the account {}, with its password, keys and second factors", key.id()));
        entry::weigh_grants(reader, Anchor::Subject("user", key.id()), diff).await
    }

    fn needs(leaves: &Leaves, needs: &mut Needs<'_>) {
        match leaves.text("name") {
            Some(name) => needs.on(&format!("/access/realm/{}", realm(name)), &["Realm.AllocateUser"]),
            None => needs.perhaps("/access/realm", &["Realm.AllocateUser"]),
        }
    }

    async fn check(preflight: &mut Preflight<'_>, case: &Case<'_>, diff: &Diff) -> Result<()> {
        let name = case.key.map_or("", Key::id);
        if case.live().is_none() || case.goal.destroys() {
            preflight.privilege("", &[&format!("/access/realm/{}", realm(name))], &["Realm.AllocateUser"]);
        }
        password::check(preflight, case, diff);
        let groups = case.goal.desired().map(|desired| desired.leaves.texts("groups")).unwrap_or_default();
        if diff.touches("groups") {
            let known = Groups::rows(preflight.reader).await?;
            for group in groups.iter().filter(|group| !known.contains_key(**group)) {
                preflight.missing("groups", Key::new("group", group), "group", known.keys().map(String::as_str));
            }
        }
        if rights::own_user(preflight.reader) != name {
            return Ok(());
        }
        if case.goal.destroys() || rights::disables(diff) {
            return rights::guard(preflight, Loss::Everything).await;
        }
        match diff.leaf("groups") {
            Some(_) => rights::guard(preflight, Loss::Regrouping(groups)).await,
            None => Ok(()),
        }
    }
}
