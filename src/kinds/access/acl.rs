//! `acl`: each of some roles for each of some subjects, at one path. It owns only the entries that it declares.
//!
//! Proxmox has no name for such a set, so the record holds the entries, each as a fact.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::entry::{self, Entries, Entry, SUBJECTS};
use super::group::Groups;
use super::rights::{self, Loss};
use super::role::Roles;
use super::token::Tokens;
use super::user::Users;
use super::{NAME, user_type};
use crate::model::{Address, Digests, Facts, Key, Record, Stored, Value};
use crate::pve::{Cluster, Request, Result};
use crate::resource::compare::compare;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Table, default_name};
use crate::resource::{
    AttributeDiff, DataLoss, Desired, Detail, Diff, Goal, Identity, Kind, Lifecycle, Links, Live, Lock, Next,
    Observation, Query, Reader, RequiredPrivileges, ResourceContext, Step,
};
use crate::schema::{Attributes, Field, FieldMode, Problem, Schema, Type, is_blank};

const FIELDS: [&str; 6] = ["path", "roles", "users", "groups", "tokens", "propagate"];
const PATHS: &str = r"/|/(access(/(groups|realm)(/[\w.-]+)?)?|(nodes|storage)(/[\w.-]+)?|vms(/[1-9]\d{2,})?|(pool|mapping|sdn)(/[\w.-]+){0,4})/?";

pub struct Acls(Schema);

fn declared(attributes: &Attributes) -> Entries {
    let (Some(path), propagate) = (attributes.text("path"), attributes.flag("propagate") != Some(false)) else {
        return Entries::new();
    };
    let subjects =
        || SUBJECTS.iter().flat_map(|(kind, list)| attributes.texts(list).into_iter().map(move |id| (*kind, id)));
    let entry = |role: &str, (kind, subject): (&str, &str)| {
        (Entry { path: path.into(), role: role.into(), kind: kind.into(), subject: subject.into() }, propagate)
    };
    attributes.texts("roles").into_iter().flat_map(|role| subjects().map(move |subject| entry(role, subject))).collect()
}

fn recorded(record: Option<&Record>) -> impl Iterator<Item = Entry> {
    record.into_iter().flat_map(|record| record.facts.keys()).filter_map(|name| Entry::of_fact(name))
}

/// The value of an entry's fact, which says how the block came by it. Any other value leaves that to the record.
const GRANTED: &str = "granted";
const TAKEN: &str = "taken";

/// The name of the fact that is kept while an entry is being revoked. Its value says whether the entry propagated.
fn revoking(entry: &Entry) -> String {
    format!("revoking {entry}")
}

fn was_granted(record: &Record, entry: &Entry) -> bool {
    match record.facts.get(entry.key().as_str()).map(String::as_str) {
        Some(GRANTED) => true,
        Some(TAKEN) => false,
        _ => record.is_created(),
    }
}

/// The name under which an import takes an entry, along with all others of that path and role.
fn import_name(entry: &Entry, propagate: bool) -> String {
    format!("{}:{}{}", entry.path, entry.role, if propagate { "" } else { ":here" })
}

/// The privileges of which one allows editing the entries at `path`.
fn editing_rights(path: &str) -> [&'static str; 2] {
    let delegated = match path.split('/').nth(1) {
        Some("vms") => "VM.Allocate",
        Some("storage") => "Datastore.Allocate",
        Some("pool") => "Pool.Allocate",
        _ => "Permissions.Modify",
    };
    ["Permissions.Modify", delegated]
}

fn describe(name: &str, entries: &Entries) -> Attributes {
    let mut attributes = Attributes::default();
    let mut list = |path: &str, items: BTreeSet<&str>| {
        attributes
            .extend((!items.is_empty()).then(|| (path.to_owned(), Value::list(items.into_iter().map(Value::from)))));
    };
    list("roles", entries.keys().map(|entry| entry.role.as_str()).collect());
    for (kind, path) in SUBJECTS {
        list(path, entries.keys().filter(|entry| entry.kind == kind).map(|entry| entry.subject.as_str()).collect());
    }
    attributes.extend(entries.keys().next().map(|entry| ("path".to_owned(), entry.path.as_str().into())));
    attributes.set("propagate", entries.values().all(|deep| *deep));
    attributes.set("name", name);
    attributes
}

/// The declared entries that the cluster lacks, and those of ours that it should no longer have.
fn edits<'a>(resource: &ResourceContext<'a>) -> (Entries, Vec<&'a Entry>) {
    let present = resource.detail::<Entries>().filter(|_| !matches!(resource.goal, Goal::Mark));
    let mut wanted = resource.goal.desired().map(|desired| declared(&desired.attributes)).unwrap_or_default();
    let ours: BTreeSet<Entry> = recorded(resource.record).collect();
    let surplus =
        present.into_iter().flat_map(Entries::keys).filter(|it| ours.contains(it) && !wanted.contains_key(it));
    let surplus = surplus.collect();
    wanted.retain(|entry, deep| present.and_then(|present| present.get(entry)) != Some(deep));
    (wanted, surplus)
}

/// A block that is adopted or imported takes those of its entries that are there. Any other, it owns by granting it.
fn taken(resource: &ResourceContext) -> Vec<Entry> {
    let is_taking = !resource.is_fresh() && !resource.record.is_some_and(|record| record.confirmed);
    let declared =
        resource.goal.desired().filter(|_| is_taking).map(|desired| declared(&desired.attributes)).unwrap_or_default();
    declared
        .into_keys()
        .filter(|entry| resource.detail::<Entries>().is_some_and(|all| all.contains_key(entry)))
        .collect()
}

/// The worst that a block with unknown values could turn out to grant to the caller.
fn feared(attributes: &Attributes, caller: &str) -> Entries {
    let mut attributes = attributes.clone();
    let caller = Value::list([caller.into()]);
    for (path, worst) in
        [("path", "/vms/(a new guest)".into()), ("roles", Value::list(["NoAccess".into()])), ("users", caller)]
    {
        attributes
            .get_mut(path)
            .filter(|value| value.is_unknown())
            .into_iter()
            .for_each(|value| *value = worst.clone());
    }
    declared(&attributes)
}

fn request(entry: &Entry) -> Request {
    Request::put("/access/acl").with("path", &entry.path).with("roles", &entry.role)
}

impl Acls {
    pub fn new() -> Self {
        let token = Type::pattern(r"[^\s/:!,;]+@[\w.-]+![\w.-]+", "a token, such as ci@pve!deploy");
        let fields = vec![
            Field::new("name", Type::TEXT, "What the state calls it. Proxmox never sees it.").mode(FieldMode::Setting),
            Field::new("path", Type::pattern(PATHS, "a path such as /, /vms/104 or /pool/team"), "Where it holds.")
                .required(),
            Field::new("roles", Type::set(NAME, ','), "The roles that it grants.").required(),
            Field::new("users", Type::set(user_type(), ','), "Users that get them."),
            Field::new("groups", Type::set(NAME, ','), "Groups that get them."),
            Field::new("tokens", Type::set(token, ','), "API tokens that get them."),
            Field::new("propagate", Type::Bool, "It also holds for the paths below.").default("1"),
            Lifecycle::field(false),
        ];
        Self(Schema::new("acl", "Roles granted at a path. Other entries at that path are left alone.", fields))
    }
}

#[async_trait]
impl Kind for Acls {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn complete(&self, address: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = default_name(&self.0, address, attributes);
        if let Some(path) =
            attributes.text("path").filter(|path| path.len() > 1).and_then(|path| path.strip_suffix('/'))
        {
            attributes.set("path", Value::from(path).marked(attributes.value("path").marks));
        }
        if SUBJECTS.iter().all(|(_, list)| attributes.get(*list).is_none_or(is_blank)) {
            problems.push(Problem::new("", "an `acl` needs `users`, `groups` or `tokens`"));
        }
        let secret = FIELDS.into_iter().filter(|path| attributes.value(path).marks.is_secret());
        problems.extend(
            secret.map(|path| Problem::new(path, "the state lists an ACL's entries, so they cannot be sensitive")),
        );
        problems
    }

    fn identity(&self, desired: &Desired) -> Identity {
        Identity::of("acl", &desired.attributes, &["name"])
    }

    fn links(&self, Desired { attributes, .. }: &Desired, _: &Cluster) -> Links {
        let spaces = [("roles", "role"), ("users", "user"), ("groups", "group"), ("tokens", "api_token")];
        let named =
            spaces.iter().flat_map(|(list, space)| attributes.texts(list).into_iter().map(|id| Key::new(space, id)));
        let object = match attributes.text("path").and_then(|path| path.strip_prefix('/')?.split_once('/')) {
            Some(("vms", vmid)) => vmid.parse().ok().map(Key::guest),
            Some((space @ ("storage" | "pool"), id)) => Some(Key::new(space, id)),
            _ => None,
        };
        Links {
            rests_on: named.chain(object).collect(),
            exclusive: declared(attributes).keys().map(|entry| (entry.key(), "roles".to_owned())).collect(),
            ..Links::default()
        }
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let entries = entry::read(reader).await?;
        let keys = entries.iter().map(|(entry, deep)| Key::new("acl", import_name(entry, *deep)));
        Ok(keys.collect::<BTreeSet<Key>>().into_iter().collect())
    }

    async fn observe(&self, reader: &Reader, query: &Query<'_>) -> Result<Observation> {
        let (all, permissions) = (entry::read(reader).await?, Permissions::read(reader).await?);
        // One that differs from what an interrupted run was revoking has been granted by someone else since.
        let is_newcomer = |entry: &Entry| {
            query.fact(&revoking(entry)).zip(all.get(entry)).is_some_and(|(was, is)| was != is.to_string())
        };
        let mut concerned: BTreeSet<Entry> = recorded(query.record).filter(|entry| !is_newcomer(entry)).collect();
        concerned
            .extend(query.goal.desired().into_iter().flat_map(|desired| declared(&desired.attributes).into_keys()));
        let is_hidden = |path: &&String| !editing_rights(path).iter().any(|right| permissions.allows(path, right));
        if let Some(path) = concerned.iter().map(|entry| &entry.path).find(is_hidden)
            && !permissions.allows("/access", "Sys.Audit")
        {
            let user = reader.user();
            return Ok(Observation::Blocked(format!(
                "{user} cannot see the entries at {path}: it lacks Permissions.Modify there"
            )));
        }
        let is_import = query.record.is_none() && matches!(query.goal, Goal::Mark);
        let present: Entries = match is_import {
            true => all
                .iter()
                .filter(|(it, deep)| import_name(it, **deep) == query.key.id())
                .map(|(it, deep)| (it.clone(), *deep))
                .collect(),
            false => concerned.into_iter().filter_map(|entry| Some((entry.clone(), *all.get(&entry)?))).collect(),
        };
        let Some(first) = present.keys().next() else { return Ok(Observation::absent()) };
        let more = if present.len() > 1 { format!(" and {} more", present.len() - 1) } else { String::new() };
        let (title, attributes) = (format!("the role {first}{more}"), describe(query.key.id(), &present));
        Ok(Observation::Present(Arc::new(Live { title, attributes, detail: Detail::new(present), ..Live::default() })))
    }

    fn diff(&self, resource: &ResourceContext) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let (mut diff, (missing, surplus)) = (compare(&self.0, resource, desired), edits(resource));
        // The leaves only sum the entries up, so they can change as steps go by, and can hide a difference.
        diff.side_effects = FIELDS.map(str::to_owned).into();
        if !desired.lifecycle.ignore_changes.is_empty() {
            let message = "an entry is all of an ACL's attributes at once, so none can be ignored";
            diff.problems.push(Problem::new("lifecycle.ignore_changes", message));
        }
        if resource.live().is_some() && diff.attributes.is_empty() {
            diff.pending_work.extend(missing.keys().map(|entry| format!("grant {entry}")));
            diff.pending_work.extend(surplus.iter().map(|entry| format!("revoke {entry}")));
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let (mut preflight, (added, removed)) = (Preflight::new(reader, resource.cluster).await?, edits(resource));
        for entry in added.keys().chain(removed.iter().copied()) {
            let mut rights = editing_rights(&entry.path).to_vec();
            rights.dedup();
            preflight.privilege("path", &[&entry.path], &rights);
        }
        if let Some(desired) = resource.goal.desired().filter(|_| !added.is_empty()) {
            let sees_subjects = preflight.permissions.allows(Groups::COLLECTION, "Sys.Audit");
            for (path, space, known) in [
                ("roles", "role", Roles::rows(reader).await?),
                ("users", "user", Users::rows(reader).await?),
                ("groups", "group", Groups::rows(reader).await?),
                ("tokens", "api_token", Tokens::rows(reader).await?),
            ] {
                let named = desired.attributes.texts(path).into_iter().filter(|_| sees_subjects || space == "role");
                for id in named.filter(|id| !known.contains_key(*id)) {
                    preflight.missing(path, Key::new(space, id), space, known.keys().map(String::as_str));
                }
            }
        }
        let (ours, present): (Vec<Entry>, _) =
            (recorded(resource.record).chain(taken(resource)).collect(), resource.detail::<Entries>());
        if let Some(entry) =
            added.keys().find(|it| present.is_some_and(|all| all.contains_key(it)) && !ours.contains(it))
        {
            preflight.refusal = Some(format!("someone else has granted {entry}, with another `propagate`"));
        }
        let vague = resource.goal.desired().filter(|_| diff.attributes.iter().any(AttributeDiff::is_unknown));
        let added = vague.map_or(added, |desired| feared(&desired.attributes, rights::own_user(reader)));
        rights::guard(&mut preflight, Loss::Entries { added: &added, removed }).await?;
        preflight.finish(diff);
        Ok(())
    }

    async fn needs(&self, Desired { attributes, .. }: &Desired, needs: &mut RequiredPrivileges<'_>) {
        let is_made = |path: &str| {
            path.strip_prefix("/vms/")
                .and_then(|id| id.parse().ok())
                .is_some_and(|vmid| needs.is_made(&Key::guest(vmid)))
        };
        // A grant on a guest would go with the guest.
        match attributes.text("path").map(|path| if is_made(path) { "/vms" } else { path }) {
            // The narrower rights allow only passing on roles that the caller has itself.
            Some(path) => needs.on(path, &["Permissions.Modify"]),
            None => needs.perhaps("/", &["Permissions.Modify"]),
        }
        needs.on("/access", &["Sys.Audit"]);
    }

    /// Entries are added before any is removed, so nobody is locked out in between.
    fn next(&self, resource: &ResourceContext, diff: &Diff) -> Result<Next> {
        let (missing, surplus) = edits(resource);
        let step = match (missing.first_key_value(), surplus.first()) {
            _ if diff.is_empty() && !resource.goal.destroys() => return Ok(Next::Done),
            (Some((first, deep)), _) => {
                let mut step =
                    Step::new(format!("granting {}", first.role), request(first).with("propagate", u8::from(*deep)));
                let same_role = || missing.keys().filter(|entry| entry.role == first.role);
                for (kind, list) in SUBJECTS {
                    let ids: Vec<&str> =
                        same_role().filter(|it| it.kind == kind).map(|it| it.subject.as_str()).collect();
                    step.request = step.request.with_some(list, (!ids.is_empty()).then(|| ids.join(",")));
                }
                step.writes = FIELDS.map(str::to_owned).into();
                let is_new = |entry: &&Entry| !resource.detail::<Entries>().is_some_and(|all| all.contains_key(entry));
                let step = same_role().filter(is_new).fold(step, |step, it| step.intend(it.key().as_str(), GRANTED));
                taken(resource).iter().fold(step, |step, entry| step.intend(entry.key().as_str(), TAKEN))
            }
            (None, Some(entry)) => {
                let request = request(entry).with(format!("{}s", entry.kind), &entry.subject).with("delete", 1);
                let propagates = resource.detail::<Entries>().is_some_and(|present| present.get(*entry) == Some(&true));
                Step::new(format!("revoking {entry}"), request)
                    .intend(revoking(entry), propagates.to_string())
                    .then_clear(revoking(entry))
                    .then_clear(entry.key().as_str())
            }
            (None, None) => return Ok(Next::Done),
        };
        Ok(step.lock(Lock::user_config()).into())
    }

    fn remember(&self, resource: &ResourceContext) -> Facts {
        let declared = resource.goal.desired().map(|desired| declared(&desired.attributes)).unwrap_or_default();
        let surplus = edits(resource).1;
        let mut facts = resource.record.map(|record| record.facts.clone()).unwrap_or_default();
        facts.retain(|name, _| {
            Entry::of_fact(name).is_some_and(|it| declared.contains_key(&it) || surplus.contains(&&it))
        });
        facts.extend(taken(resource).iter().map(|entry| (entry.key().as_str().to_owned(), TAKEN.to_owned())));
        facts
    }

    /// Each entry answers for itself, when it is revoked.
    fn foreign_content(&self, _: &Record, _: &Live, _: &Digests) -> Vec<String> {
        Vec::new()
    }

    /// The first request grants one role, and the others' entries may be anyone's.
    fn is_as_requested(&self, record: &Record, live: &Live, _: Option<&Desired>, _: &Digests) -> bool {
        let propagates = record.requested.get("propagate") != Some(&Stored::Value(false.into()));
        let is_unsaid = record.requested.is_empty();
        let fits = |entry: Entry| {
            let present = live.detail.get::<Entries>().and_then(|present| present.get(&entry));
            present.is_some_and(|deep| is_unsaid || *deep == propagates)
        };
        recorded(Some(record)).any(fits)
    }

    async fn consequences(&self, _: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(record) = resource.record else { return Ok(()) };
        for entry in edits(resource).1.into_iter().filter(|entry| !was_granted(record, entry)) {
            let name = format!("the role {entry}, which pxctl did not grant");
            diff.losses.push(DataLoss { part: Some(entry.key()), ..name.into() });
        }
        Ok(())
    }
}
