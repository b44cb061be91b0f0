//! `user`: an account in one of the cluster's realms.

use async_trait::async_trait;

use super::entry::{self, Anchor};
use super::group::Groups;
use super::rights::{self, Loss};
use super::{NAME, password, token, user_type};
use crate::model::Key;
use crate::pve::{Json, JsonExt, Request, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{
    Dependent, Diff, Lifecycle, Links, Live, Lock, Query, Reader, RequiredPrivileges, ResourceContext, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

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
            Field::new("name", user_type(), "Its name and realm: `ci@pve`.").wire(Self::ID).mode(FieldMode::Setting),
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
    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        if attributes.text("name").map(realm) == Some("pve") { vec!["password"] } else { Vec::new() }
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let unfit = attributes.text("password").is_some_and(|text| !(8..=64).contains(&text.chars().count()));
        Vec::from_iter(unfit.then(|| Problem::new("password", "a password has 8 to 64 characters")))
    }

    fn links(attributes: &Attributes) -> Links {
        Links {
            uses: attributes.texts("groups").into_iter().map(|id| Key::new("group", id)).collect(),
            ..Links::default()
        }
    }

    async fn enrich(_: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let tokens = rows.get(query.key.id()).filter(|_| query.goal.destroys()).into_iter().flat_map(token::of_user);
        live.dependents = tokens.map(|(id, _)| Dependent::new(Key::new("api_token", id), query.key.clone())).collect();
        Ok(())
    }

    fn refine(resource: &ResourceContext, diff: &mut Diff) {
        password::refine(resource, diff);
    }

    fn special(name: &str, _: &ResourceContext, diff: &Diff) -> Option<Step> {
        password::step(name, diff)
    }

    fn amend(resource: &ResourceContext, step: &mut Step) {
        password::believe(resource, step);
    }

    async fn consequences(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(key) = resource.key.filter(|_| resource.goal.destroys()) else { return Ok(()) };
        diff.lose(format!("the account {}, with its password, keys and second factors", key.id()));
        entry::weigh_grants(reader, Anchor::Subject("user", key.id()), diff).await
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        match attributes.text("name") {
            Some(name) => needs.on(&format!("/access/realm/{}", realm(name)), &["Realm.AllocateUser"]),
            None => needs.perhaps("/access/realm", &["Realm.AllocateUser"]),
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &ResourceContext<'_>, diff: &Diff) -> Result<()> {
        let name = resource.key.map_or("", Key::id);
        if resource.live().is_none() || resource.goal.destroys() {
            preflight.privilege("", &[&format!("/access/realm/{}", realm(name))], &["Realm.AllocateUser"]);
        }
        password::check(preflight, resource, diff);
        let groups = resource.goal.desired().map(|desired| desired.attributes.texts("groups")).unwrap_or_default();
        if diff.touches("groups") {
            let known = Groups::rows(preflight.reader).await?;
            for group in groups.iter().filter(|group| !known.contains_key(**group)) {
                preflight.missing("groups", Key::new("group", group), "group", known.keys().map(String::as_str));
            }
        }
        if rights::own_user(preflight.reader) != name {
            return Ok(());
        }
        if resource.goal.destroys() || rights::disables(diff) {
            return rights::guard(preflight, Loss::Everything).await;
        }
        match diff.attribute("groups") {
            Some(_) => rights::guard(preflight, Loss::Regrouping(groups)).await,
            None => Ok(()),
        }
    }
}
