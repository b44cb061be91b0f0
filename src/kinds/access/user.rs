//! `user`: an account in one of the cluster's realms.

use async_trait::async_trait;

use super::group::Groups;
use super::rights::{self, Loss};
use super::{NAME, password, user_type};
use crate::kinds::names::{GROUP, REALM};
use crate::kinds::text;
use crate::model::Key;
use crate::pve::{Json, JsonExt, Method, Request, Result, escape};
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{Diff, Lifecycle, Links, Lock, Reader, RequiredPrivileges, Step};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

pub struct Users;

pub(super) fn realm(user: &str) -> &str {
    user.rsplit('@').next().unwrap_or_default()
}

/// The path of a user. Proxmox reads each escape in a path as one character, and not as a byte of UTF-8.
pub(super) fn path(user: &str) -> String {
    let escaped = |character: char| match u8::try_from(character) {
        Ok(byte) if !byte.is_ascii() => format!("%{byte:02X}"),
        _ => escape(character),
    };
    format!("{}/{}", Users::ENDPOINT.path, user.chars().map(escaped).collect::<String>())
}

/// Why no user can be made under this name. An access control list would take a leading `@` for a group's.
fn name_problem(name: &str) -> Option<Problem> {
    let expected = Format::Latin1(64).fault(name).or(name.starts_with('@').then(|| "no `@` at its start".into()))?;
    Some(Problem::new("name", format!("`name`: expected {expected}")))
}

#[async_trait]
impl Table for Users {
    const ENDPOINT: Endpoint = Endpoint {
        privileges: Privileges { see: "Sys.Audit", change: "User.Modify" },
        acl: Groups::ENDPOINT.acl,
        reset: Reset::Blank,
        ..Endpoint::new("/access/users", "userid")
    };

    const IS_ACCOUNT: bool = true;

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", user_type(), "Its name and realm: `ci@pve`.").wire(Self::ENDPOINT.id).identity(),
            Field::new("comment", text::comment(2048), "A description."),
            Field::new("firstname", text::comment(1024), "A first name."),
            Field::new("lastname", text::comment(1024), "A last name."),
            Field::new("email", text::EMAIL, "Where notifications go."),
            Field::new("groups", Type::set(NAME, ','), "Every group that it is in.").refers_to(GROUP),
            Field::new("enable", Type::Bool, "Whether it and its tokens can log in.").default("1"),
            Field::new("expire", Type::COUNT, "When it ends, in seconds since 1970. 0 is never.").default("0"),
            Field::new("password", Type::Text(Format::Exact), "Its password. A token can set one only at creation.")
                .kept()
                .write_only(),
            Lifecycle::field(),
        ];
        Schema::new("user", "A user. One that has tokens is not deleted.", fields)
            .removal_loses("the account {id}, with its password, keys and second factors")
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        reader.index(Request::get(Self::ENDPOINT.path).with("full", 1), Self::ENDPOINT.id).await
    }

    fn request(method: Method, name: &str) -> Request {
        match method {
            Method::POST => Self::ENDPOINT.request(method, name),
            _ => Request::new(method, path(name)),
        }
    }

    fn is_built_in(row: &Json) -> bool {
        row.text(Self::ENDPOINT.id) == Some("root@pam")
    }

    fn is_visible(permissions: &Permissions, id: &str) -> bool {
        Groups::is_visible(permissions, id)
    }

    /// Other realms keep their passwords elsewhere.
    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        if attributes.text("name").map(realm) == Some("pve") { vec!["password"] } else { Vec::new() }
    }

    fn locks() -> Vec<Lock> {
        vec![Lock::user_config()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        if attributes.text("password").is_some_and(|text| !(8..=64).contains(&text.chars().count())) {
            problems.push(Problem::new("password", "a password has 8 to 64 characters"));
        }
        if attributes.text("email").is_some_and(|text| text.len() > 254) {
            problems.push(Problem::new("email", "an email address has at most 254 characters"));
        }
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        let realm = attributes.text("name").map(realm).filter(|realm| !super::realm::BUILT_IN.contains(realm));
        Links { uses: Vec::from_iter(realm.map(|realm| Key::new(REALM, realm))), ..Links::default() }
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        password::refine(resource, diff);
    }

    fn special(name: &str, _: &RestContext, diff: &Diff) -> Option<Step> {
        password::step(name, diff)
    }

    fn amend(resource: &RestContext, step: &mut Step) {
        password::believe(resource, step);
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        match attributes.text("name") {
            Some(name) => needs.on(&format!("/access/realm/{}", realm(name)), &["Realm.AllocateUser"]),
            None => needs.perhaps("/access/realm", &["Realm.AllocateUser"]),
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let name = resource.key.map_or("", Key::id);
        if resource.live().is_none() || resource.goal.destroys() {
            preflight.privilege("", &[&format!("/access/realm/{}", realm(name))], &["Realm.AllocateUser"]);
        }
        if resource.live().is_none() {
            preflight.problems.extend(name_problem(name));
        }
        password::check(preflight, resource, diff);
        let groups = resource.goal.desired().map(|desired| desired.attributes.texts("groups")).unwrap_or_default();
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
