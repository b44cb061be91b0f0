//! `acl`: each of some roles for each of some subjects, at one path. It owns only the entries that it declares.
//!
//! Proxmox has no name for such a set, so the record holds the entries, each as a part.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::entry::{self, Entries, Entry, SUBJECTS};
use super::rights::{self, Loss};
use super::{NAME, grantable, user_type};
use crate::kinds::names::{API_TOKEN, GROUP, ROLE, USER};
use crate::model::{Acquired, Address, Key, Parts, Record, Stored, Value, stored_as};
use crate::pve::{Cluster, Request, Result};
use crate::resource::compare::compare;
use crate::resource::permissions::Permissions;
use crate::resource::preflight::Preflight;
use crate::resource::rest::default_name;
use crate::resource::{
    AttributeDiff, Claim, ContextOf, DataLoss, Dependent, Desired, Diff, Goal, Kind, KindObservation, KindQuery,
    Lifecycle, Links, Live, Lock, MemoryEdit, Next, Observation, Reader, RequiredPrivileges, ResourceContext, Step,
    TargetEvent,
};
use crate::schema::{Attributes, Field, Problem, Schema, Strength, Target, Type, is_blank};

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

fn count_entries(attributes: &Attributes) -> usize {
    let subjects: usize = SUBJECTS.iter().map(|(_, list)| attributes.texts(list).len()).sum();
    subjects * attributes.texts("roles").len()
}

fn recorded(record: Option<&Record>) -> impl Iterator<Item = Entry> {
    record.into_iter().flat_map(|record| record.memory.parts.keys()).filter_map(Entry::of_key)
}

stored_as::prefixed!(revoking, "revoking ");

#[derive(Default, Serialize, Deserialize)]
pub struct Revocations {
    /// The entries that are being revoked, each with whether it propagated.
    #[serde(flatten, with = "revoking")]
    revoking: BTreeMap<String, bool>,
}

type AclContext<'a> = ContextOf<'a, Acls>;

fn was_granted(record: &Record, entry: &Entry) -> bool {
    match record.memory.parts.get(&entry.key()) {
        Some(Some(acquired)) => *acquired == Acquired::Created,
        _ => record.is_created(),
    }
}

/// Records that the block owns `entry`, and how it came to.
fn own(entry: &Entry, acquired: Acquired) -> MemoryEdit {
    let key = entry.key();
    MemoryEdit::new(move |memory| _ = memory.parts.insert(key.clone(), Some(acquired)))
}

/// The name under which an import takes an entry, along with all others of that path and role.
fn import_name(entry: &Entry, propagate: bool) -> String {
    format!("{}:{}{}", entry.path, entry.role, if propagate { "" } else { ":here" })
}

/// The entries that an import takes under `name`.
fn imported_as(all: &Entries, name: &str) -> Entries {
    let name_of_grant = name.strip_suffix(":here").filter(|rest| rest.contains(':')).unwrap_or(name);
    let Some((path, role)) = name_of_grant.rsplit_once(':') else { return Entries::new() };
    let first = Entry { path: path.into(), role: role.into(), kind: String::new(), subject: String::new() };
    let alike = all.range(first..).take_while(|(it, _)| it.path == path && it.role == role);
    alike.filter(|(it, deep)| import_name(it, **deep) == name).map(|(it, deep)| (it.clone(), *deep)).collect()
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
fn edits<'a>(resource: &AclContext<'a>) -> (Entries, Vec<&'a Entry>) {
    let present = Some(resource.observed).filter(|_| !matches!(resource.goal, Goal::Mark));
    let mut wanted = resource.goal.desired().map(|desired| declared(&desired.attributes)).unwrap_or_default();
    let ours: BTreeSet<Entry> = recorded(resource.record).collect();
    let surplus =
        present.into_iter().flat_map(Entries::keys).filter(|it| ours.contains(it) && !wanted.contains_key(it));
    let surplus = surplus.collect();
    wanted.retain(|entry, deep| present.and_then(|present| present.get(entry)) != Some(deep));
    (wanted, surplus)
}

/// A block that is adopted or imported takes those of its entries that are there. Any other, it owns by granting it.
fn taken(resource: &AclContext) -> Vec<Entry> {
    let is_taking = !resource.is_fresh() && !resource.record.is_some_and(|record| record.confirmed);
    let declared =
        resource.goal.desired().filter(|_| is_taking).map(|desired| declared(&desired.attributes)).unwrap_or_default();
    declared.into_keys().filter(|entry| resource.observed.contains_key(entry)).collect()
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

fn revoke(entry: &Entry, propagates: bool) -> Step {
    let request = request(entry).with(format!("{}s", entry.kind), &entry.subject).with("delete", 1);
    let (key, name) = (entry.key(), entry.to_string());
    let mut step = Step::new(format!("revoking {entry}"), request)
        .remember(move |memory: &mut Revocations| _ = memory.revoking.insert(name.clone(), propagates));
    step.outcome.push(MemoryEdit::new(move |memory| {
        memory.parts.remove(&key);
        memory.kind.edit(|memory: &mut Revocations| _ = memory.revoking.remove(key.id()));
    }));
    step
}

impl Acls {
    pub fn new() -> Self {
        let token = Type::pattern(r"[^\s/:!,;]+@[\w.-]+![\w.-]+", "a token, such as ci@pve!deploy");
        let fields = vec![
            Field::new("name", Type::TEXT, "What the state calls it. Proxmox never sees it.").identity(),
            Field::new("path", Type::pattern(PATHS, "a path such as /, /vms/104 or /pool/team"), "Where it holds.")
                .required()
                .reference(Target::Parsed(entry::object_at), Strength::DroppedWith)
                .may_be_missing(),
            Field::new("roles", Type::set(NAME, ','), "The roles that it grants.").required().dropped_with(ROLE),
            Field::new("users", Type::set(user_type(), ','), "Users that get them.").dropped_with(USER),
            Field::new("groups", Type::set(NAME, ','), "Groups that get them.").dropped_with(GROUP),
            Field::new("tokens", Type::set(token, ','), "API tokens that get them.").dropped_with(API_TOKEN),
            Field::new("propagate", Type::Bool, "It also holds for the paths below.").default("1"),
            Lifecycle::field(),
        ];
        Self(
            Schema::new("acl", "Roles granted at a path. Other entries at that path are left alone.", fields)
                .with_parts(count_entries),
        )
    }
}

#[async_trait]
impl Kind for Acls {
    /// Those of its entries that the cluster has.
    type Observed = Entries;
    type Memory = Revocations;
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

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        let entries = declared(&desired.attributes);
        Links {
            claims: entries.keys().map(|entry| Claim::new("grant", entry, "roles")).collect(),
            parts: entries.keys().map(Entry::key).collect(),
            ..Links::default()
        }
    }

    fn needs_to_read(&self, _: &Desired, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/access", &["Sys.Audit"]);
    }

    fn accounts(&self, _: &Key, live: &Live) -> Vec<String> {
        ["roles", "users", "tokens"].iter().flat_map(|path| live.attributes.texts(path)).map(str::to_owned).collect()
    }

    async fn list(&self, reader: &Reader) -> Result<Vec<Key>> {
        let entries = entry::read(reader).await?;
        let keys = entries.iter().map(|(entry, deep)| Key::new(self.key_kind(), import_name(entry, *deep)));
        Ok(keys.collect::<BTreeSet<Key>>().into_iter().collect())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Revocations>) -> Result<KindObservation<Entries>> {
        let (all, permissions) = (entry::read(reader).await?, Permissions::read(reader).await?);
        // One that differs from what an interrupted run was revoking has been granted by someone else since.
        let is_newcomer = |entry: &Entry| {
            query.memory.revoking.get(&entry.to_string()).zip(all.get(entry)).is_some_and(|(was, is)| was != is)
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
            ))
            .into());
        }
        let is_import = query.record.is_none() && matches!(query.goal, Goal::Mark);
        let present: Entries = match is_import {
            true => imported_as(&all, query.key.id()),
            false => concerned.into_iter().filter_map(|entry| Some((entry.clone(), *all.get(&entry)?))).collect(),
        };
        let Some(first) = present.keys().next() else { return Ok(Observation::absent().into()) };
        let more = if present.len() > 1 { format!(" and {} more", present.len() - 1) } else { String::new() };
        let (title, attributes) = (format!("the role {first}{more}"), describe(query.key.id(), &present));
        Ok(KindObservation::present(Live { title, attributes, ..Live::default() }, present))
    }

    fn diff(&self, resource: &AclContext) -> Diff {
        let Some(desired) = resource.goal.desired() else { return Diff::default() };
        let (mut diff, (missing, surplus)) = (compare(&self.0, resource, desired), edits(resource));
        // The attributes only sum the entries up, so they can change as steps go by, and can hide a difference.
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

    async fn check(&self, reader: &Reader, resource: &AclContext<'_>, diff: &mut Diff) -> Result<()> {
        let (mut preflight, (added, removed)) = (Preflight::new(reader, resource.cluster).await?, edits(resource));
        for entry in added.keys().chain(removed.iter().copied()) {
            let mut rights = editing_rights(&entry.path).to_vec();
            rights.dedup();
            preflight.privilege("path", &[&entry.path], &rights);
            if rights.iter().any(|right| preflight.permissions.allows(&entry.path, right)) {
                grantable::check_delegation(&mut preflight, entry, added.get(entry) == Some(&true)).await?;
            }
        }
        for entry in added.keys() {
            grantable::check_new(&mut preflight, entry);
        }
        let ours: Vec<Entry> = recorded(resource.record).chain(taken(resource)).collect();
        if let Some(entry) = added.keys().find(|it| resource.observed.contains_key(it) && !ours.contains(it)) {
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
    fn next(&self, resource: &AclContext, diff: &Diff) -> Result<Next> {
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
                step.may_coincide = true;
                step.writes = FIELDS.map(str::to_owned).into();
                let is_new = |entry: &&Entry| !resource.observed.contains_key(entry);
                step.intent.extend(same_role().filter(is_new).map(|entry| own(entry, Acquired::Created)));
                step.intent.extend(taken(resource).iter().map(|entry| own(entry, Acquired::Taken)));
                step
            }
            (None, Some(entry)) => revoke(entry, resource.observed.get(*entry) == Some(&true)),
            (None, None) => return Ok(Next::Done),
        };
        Ok(step.lock(Lock::user_config()).into())
    }

    fn remember(&self, _: &AclContext, memory: &mut Revocations) {
        memory.revoking.clear();
    }

    fn parts(&self, resource: &AclContext) -> Parts {
        let declared = resource.goal.desired().map(|desired| declared(&desired.attributes)).unwrap_or_default();
        let (_, surplus) = edits(resource);
        let mut parts = resource.record.map(|record| record.memory.parts.clone()).unwrap_or_default();
        parts
            .retain(|key, _| Entry::of_key(key).is_some_and(|it| declared.contains_key(&it) || surplus.contains(&&it)));
        parts.extend(taken(resource).iter().map(|entry| (entry.key(), Some(Acquired::Taken))));
        parts
    }

    /// Proxmox would delete a role from under the entries that grant it.
    async fn referrers(&self, reader: &Reader, target: &Key) -> Result<Vec<Dependent>> {
        if *target.kind() != ROLE {
            return Ok(Vec::new());
        }
        let entries = entry::read(reader).await?;
        let granting = entries.keys().filter(|entry| entry.role == target.id());
        Ok(granting.map(|entry| Dependent::new(entry.key(), target.clone())).collect())
    }

    async fn add_referrer_costs(
        &self,
        reader: &Reader,
        target: &ResourceContext<'_>,
        event: TargetEvent,
        diff: &mut Diff,
    ) -> Result<()> {
        if event == TargetEvent::Deleted { entry::add_lost_grants(reader, target, diff).await } else { Ok(()) }
    }

    /// Each entry answers for itself, when it is revoked.
    fn foreign_content(&self, _: &AclContext, _: &Record, _: &Live) -> Vec<String> {
        Vec::new()
    }

    /// The first request grants one role, and the others' entries may be anyone's.
    fn is_as_requested(&self, resource: &AclContext, record: &Record, _: &Live) -> bool {
        let propagates = record.requested.get("propagate") != Some(&Stored::Value(false.into()));
        let is_unsaid = record.requested.is_empty();
        let fits = |entry: Entry| {
            let present = resource.observed.get(&entry);
            present.is_some_and(|deep| is_unsaid || *deep == propagates)
        };
        recorded(Some(record)).any(fits)
    }

    async fn consequences(&self, _: &Reader, resource: &AclContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(record) = resource.record else { return Ok(()) };
        for entry in edits(resource).1.into_iter().filter(|entry| !was_granted(record, entry)) {
            let name = format!("the role {entry}, which pxctl did not grant");
            diff.losses.push(DataLoss { part: Some(entry.key()), ..name.into() });
        }
        Ok(())
    }
}
