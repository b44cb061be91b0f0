//! `backup_job`: a schedule on which the cluster backs guests up.

mod notes;
pub(super) mod schedule;

use async_trait::async_trait;

use super::names::{GUEST, NODE, POOL, STORAGE};
use super::storage::retention::{self, Retention};
use super::{pool, text};
use crate::model::{Key, Value};
use crate::pve::{Cluster, Listed, Request, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, RestContext, Rows, Table};
use crate::resource::{
    Claim, Diff, Lifecycle, Links, Live, Query, Reader, RequiredPrivileges, ResourceContext, Step, row,
};
use crate::schema::{Attributes, Cost, Field, Format, Problem, Purpose, Schema, Type, When, is_blank};

pub const KIND: &str = "backup_job";

pub struct Jobs;

/// Those that the caller may see.
async fn jobs(reader: &Reader) -> Result<Rows> {
    match Jobs::rows(reader).await {
        Err(error) if error.is_forbidden() => Ok(Rows::default()),
        jobs => jobs,
    }
}

/// A job that was made without an ID has a UUID. One in the old `vzdump.cron` has a `:` in an ID that does not last.
const JOB_ID: Type =
    Type::pattern("[A-Za-z0-9][A-Za-z0-9_-]{1,49}", "at least two letters, digits, `_` or `-`, and at most 50");
const FUTURE_BACKUPS: &str = "the backups that it would make from now on";
/// Where the backups of a job without `storage` go.
const DEFAULT_STORAGE: &str = "local";
/// What it takes, on a job's storage, to make or edit the job.
const ON_STORAGE: &[&str] = &["Datastore.Allocate"];
const ON_FLEECING_STORAGE: &[&str] = &["Datastore.AllocateSpace"];
const NEED_STORAGE: [&str; 2] = ["notes_template", "protected"];

fn vmids(value: Option<&Value>) -> impl Iterator<Item = u32> {
    value.and_then(Value::as_items).unwrap_or_default().iter().filter_map(|vmid| vmid.as_i64()?.try_into().ok())
}

/// The guests that a job backs up.
struct Coverage<'a>(&'a Attributes);

impl Coverage<'_> {
    /// What is not known yet is taken to cover it. The apply asks again.
    fn has(&self, vmid: u32, guest: &Listed) -> bool {
        let attributes = self.0;
        let is_unknown = |path: &str| attributes.value(path).awaits().is_some();
        let lists = |path: &str| vmids(attributes.get(path)).any(|listed| listed == vmid);
        let is_chosen = ["guests", "pool", "all"].into_iter().any(is_unknown)
            || lists("guests")
            || attributes.text("pool").is_some_and(|pool| guest.pool.as_deref() == Some(pool))
            || attributes.flag("all") == Some(true) && !lists("exclude");
        is_chosen && attributes.text("node").is_none_or(|node| node == guest.node)
    }
}

/// Lists the guests that the job would no longer back up.
fn add_dropped_guests(cluster: &Cluster, (before, after): (&Attributes, &Attributes), diff: &mut Diff) {
    let is_dropped =
        |(vmid, guest): &(&u32, &Listed)| Coverage(before).has(**vmid, guest) && !Coverage(after).has(**vmid, guest);
    let changes = |path: &str| diff.attribute(path).is_some_and(|attribute| !attribute.is_unknown());
    // These also cover guests that the caller cannot see, and those that are yet to be made.
    let was_open = before.flag("all") == Some(true) || before.has("pool");
    let is_narrowed = was_open && after.flag("all") != Some(true) && (changes("all") || changes("pool"))
        || after.has("node") && changes("node");
    if is_narrowed {
        diff.lose("the backups of the guests that it no longer selects");
    }
    for (vmid, _) in cluster.guests.iter().filter(is_dropped) {
        diff.lose_about(format!("the backups of VMID {vmid} from now on"), Key::guest(*vmid));
    }
}

/// A guest that leaves a pool or a node may leave the last job that backs it up.
pub(super) async fn add_lost_coverage(reader: &Reader, resource: &ResourceContext<'_>, diff: &mut Diff) -> Result<()> {
    let listed = resource.key.and_then(Key::vmid).and_then(|vmid| Some((vmid, resource.cluster.guests.get(&vmid)?)));
    let moves = ["pool", "node"].map(|path| diff.attribute(path).filter(|attribute| !attribute.is_unknown()));
    let Some((vmid, before)) = listed.filter(|_| moves.iter().any(Option::is_some)) else { return Ok(()) };
    let [pool, node] =
        moves.map(|attribute| Some(attribute?.after.as_ref().and_then(Value::as_str).map(str::to_owned)));
    let after = Listed {
        pool: pool.unwrap_or_else(|| before.pool.clone()),
        node: node.flatten().unwrap_or_else(|| before.node.clone()),
        ..before.clone()
    };
    let (schema, mut enabled) = (Jobs::schema(), Vec::new());
    for job in jobs(reader).await?.values() {
        let mut attributes = Attributes::default();
        row::read(&mut attributes, "", schema.fields(), job);
        if attributes.flag("enabled") != Some(false) {
            enabled.push(attributes);
        }
    }
    let is_covered = |guest: &Listed| enabled.iter().any(|job| Coverage(job).has(vmid, guest));
    if is_covered(before) && !is_covered(&after) {
        diff.lose("its backups from now on, since no backup job selects it there");
    }
    Ok(())
}

/// The job's own, or else that of its storage.
async fn effective_retention(reader: &Reader, job: &Attributes) -> Result<Retention> {
    if let Some(own) = Retention::of(job) {
        return Ok(own);
    }
    let storages = reader.index(Request::get("/storage"), "storage").await?;
    Ok(storages.get(job.text("storage").unwrap_or(DEFAULT_STORAGE)).and_then(Retention::of_row).unwrap_or_default())
}

fn selection_problem(attributes: &Attributes) -> Option<Problem> {
    let is_chosen = |path: &&str| attributes.get(*path).is_some_and(|it| !is_blank(it) && it.as_bool() != Some(false));
    let chosen: Vec<&str> = ["guests", "pool", "all"].into_iter().filter(is_chosen).collect();
    let known: Vec<&str> = chosen.iter().copied().filter(|path| !attributes.value(path).is_unknown()).collect();
    match known[..] {
        _ if chosen.is_empty() => Some(Problem::new("", "a backup job needs one of `guests`, `pool` and `all`")),
        [one, other, ..] => Some(Problem::new(other, format!("a backup job has either `{one}` or `{other}`")).in_key()),
        _ if is_chosen(&"exclude") && !chosen.contains(&"all") => {
            Some(Problem::new("exclude", "`exclude` goes with `all`").in_key())
        }
        _ => None,
    }
}

/// Proxmox asks for privileges on the storage that a job has and on the one that it gets, whatever else changes.
fn check_storages(preflight: &mut Preflight<'_>, before: Option<&Attributes>, after: &Attributes, diff: &Diff) {
    for job in before.into_iter().chain([after]).filter(|job| !job.value("storage").is_unknown()) {
        let storage = job.text("storage").unwrap_or(DEFAULT_STORAGE);
        preflight.privilege("storage", &[&format!("/storage/{storage}")], ON_STORAGE);
    }
    if !diff.touches("fleecing") {
        return;
    }
    if let Some(storage) = after.text("fleecing.storage") {
        preflight.privilege("fleecing", &[&format!("/storage/{storage}")], ON_FLEECING_STORAGE);
    }
    if after.flag("fleecing.enabled") == Some(true) && !after.has("fleecing.storage") {
        preflight.problems.push(Problem::new("fleecing", "`fleecing` needs a `storage` for its buffer"));
    }
}

#[async_trait]
impl Table for Jobs {
    const ENDPOINT: Endpoint = Endpoint::new("/cluster/backup", "id");

    fn schema() -> Schema {
        let id = |name, doc| Field::new(name, Type::Text(Format::Id), doc);
        let flag = |name, default, doc| Field::new(name, Type::Bool, doc).default(default);
        let fleecing = vec![
            flag("enabled", "0", "Use it.").bare(),
            Field::new("storage", text::STORAGE_ID, "Where the buffer is kept.")
                .refers_to(STORAGE)
                .never_sensitive()
                .may_be_missing()
                .needs_on_target(ON_FLEECING_STORAGE),
        ];
        let fields = vec![
            Field::new("name", JOB_ID, "The job's ID. That of a new job begins with a letter.")
                .wire(Self::ENDPOINT.id)
                .identity(),
            schedule::field().required().kept(),
            id("storage", "Where the backups go.").refers_to(STORAGE).never_sensitive().needs_on_target(ON_STORAGE),
            // Proxmox would accept a VMID that nothing has, and the job would then fail every night.
            Field::new("guests", Type::set(Type::VMID, ','), "Back up these VMIDs.").wire("vmid").dropped_with(GUEST),
            Field::new("pool", pool::name_type(), "Or the guests of this pool.")
                .refers_to(POOL)
                .never_sensitive()
                .needs_on_target(&["VM.Backup"]),
            flag("all", "0", "Or every guest."),
            Field::new("exclude", Type::set(Type::VMID, ','), "With `all`, VMIDs to leave out.")
                .dropped_with(GUEST)
                .may_be_missing(),
            id("node", "Only guests on this node.").refers_to(NODE).purpose(Purpose::Node),
            flag("enabled", "1", "Whether it runs.").on(When::SwitchedOff, Cost::Loses(FUTURE_BACKUPS)),
            Field::new("comment", text::comment(512), "A description."),
            Field::new("mode", Type::Enum(&["snapshot", "suspend", "stop"]), "How a guest is held still.")
                .default("snapshot"),
            Field::new("compress", Type::Enum(&["0", "1", "gzip", "lzo", "zstd"]), "0 is none.").default("0"),
            retention::field(),
            Field::new("notes_template", text::latin1(1024), "Each backup's notes, such as `{{guestname}}`.")
                .wire("notes-template"),
            flag("protected", "0", "Protect the backups from pruning.")
                .on(When::SwitchedOff, Cost::Loses("the protection of its backups from pruning")),
            flag("repeat_missed", "0", "Catch up on a run that was missed.").wire("repeat-missed"),
            Field::new("bwlimit", Type::COUNT, "A limit in KiB/s.").default("0"),
            Field::new("fleecing", Type::Props(fleecing), "Buffer a VM's writes during its backup.").since(8, 2),
            Field::new(
                "notification_mode",
                Type::Enum(&["auto", "legacy-sendmail", "notification-system"]),
                "How results are sent.",
            )
            .wire("notification-mode")
            .default("auto")
            .since(8, 1),
            Field::new("mailto", Type::set(text::EMAIL_OR_USER, ','), "Addresses or users to mail."),
            Field::new("mailnotification", Type::Enum(&["always", "failure"]), "When to mail them.").default("always"),
            Lifecycle::field(),
        ];
        Schema::new(KIND, "A backup job. Deleting it leaves its backups.", fields).removal_loses(FUTURE_BACKUPS)
    }

    /// Scheduled jobs of every type are in one file.
    fn links(attributes: &Attributes) -> Links {
        let claim = attributes.text("name").map(|name| Claim::new("job name", name, "name"));
        Links { claims: Vec::from_iter(claim), ..Links::default() }
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let schedule = schedule::problem(attributes);
        let notes = attributes.text("notes_template").and_then(notes::problem);
        [selection_problem(attributes), schedule, notes, retention::validate(attributes)]
            .into_iter()
            .flatten()
            .collect()
    }

    async fn enrich(_: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<()> {
        retention::restore_omitted(query, &mut live.attributes);
        Ok(())
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        retention::displace(resource, diff);
    }

    fn needs(attributes: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        if !attributes.has("storage") {
            needs.on(&format!("/storage/{DEFAULT_STORAGE}"), ON_STORAGE);
        }
    }

    /// Proxmox cannot unset `enabled`, and takes some options only in a request that names the storage.
    fn amend(resource: &RestContext, step: &mut Step) {
        let params = &mut step.request.params;
        let sends = |wanted: &str| params.iter().any(|(name, _)| name == wanted);
        if NEED_STORAGE.iter().any(|path| sends(&path.replace('_', "-"))) && !sends("storage") {
            let storage = resource.live().and_then(|live| live.attributes.text("storage"));
            params.extend(storage.map(|storage| ("storage".to_owned(), storage.to_owned())));
        }
        let Some((_, deleted)) = params.extract_if(.., |(name, _)| name == "delete").next() else { return };
        let (enabled, rest): (Vec<&str>, Vec<&str>) = deleted.split(',').partition(|name| *name == "enabled");
        params.extend(enabled.first().map(|_| ("enabled".to_owned(), "1".to_owned())));
        params.extend((!rest.is_empty()).then(|| ("delete".to_owned(), rest.join(","))));
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(live) = resource.live().filter(|_| !resource.goal.destroys()) else { return Ok(()) };
        let (before, after) = (&live.attributes, &diff.outcome(&live.attributes));
        let goes_on = |job: &Attributes| !job.text("schedule").is_some_and(schedule::has_year);
        if before.flag("enabled") != Some(false) && goes_on(before) && !goes_on(after) {
            diff.lose(FUTURE_BACKUPS);
        }
        add_dropped_guests(resource.cluster, (before, after), diff);
        if diff.touches("prune_backups") || diff.touches("storage") {
            let (was, is) = (effective_retention(reader, before).await?, effective_retention(reader, after).await?);
            diff.losses.extend(was.pruned_by(is).map(Into::into));
        }
        Ok(())
    }

    fn loss_without_target(job: &Key) -> String {
        format!("the backups that {job} makes on it")
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| !diff.is_empty()) else { return Ok(()) };
        if resource.live().is_none()
            && resource.key.is_some_and(|key| key.id().starts_with(|c: char| c.is_ascii_digit()))
        {
            let problem = Problem::new("name", "Proxmox makes no job with an ID that begins with a digit");
            preflight.problems.push(problem.hint("set a `name` that begins with a letter"));
        }
        if let Some(storage) = desired.attributes.text("storage").filter(|_| diff.touches("storage"))
            && let Some(node) = resource.cluster.storages.get(storage).and_then(|nodes| nodes.keys().next())
        {
            preflight.storage("storage", node, storage, "backup");
        }
        let before = resource.live().map(|live| &live.attributes);
        let after = diff.outcome(before.unwrap_or(&Attributes::default()));
        check_storages(preflight, before, &after, diff);
        preflight.problems.extend(retention::check_job(&after, &desired.attributes));
        if !after.has("storage") {
            let written = NEED_STORAGE
                .iter()
                .filter(|path| diff.attribute(path).is_some_and(|attribute| attribute.after.is_some()));
            preflight.problems.extend(written.map(|path| Problem::new(*path, format!("`{path}` needs `storage`"))));
        }
        Ok(())
    }
}
