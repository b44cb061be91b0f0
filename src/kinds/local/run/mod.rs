//! `run`: a command that is executed once, and again when its triggers change or its guest is replaced.
//!
//! Nothing can be read back of a command, so its record is all that there is of it.

mod command;
mod in_guest;
mod on_machine;
mod target;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use command::Command;
use serde::{Deserialize, Serialize};
use target::{GuestIdentity, Target};

use super::disk::{self, Over};
use super::{claiming, path_type};
use crate::kinds::names::GUEST;
use crate::model::{Address, Digests, Key, Record, RecordedAttribute, Stored, random_id, stored_as};
use crate::pve::{Cluster, Error, Request, Result};
use crate::resource::compare::compare;
use crate::resource::machine::Local;
use crate::resource::{
    Allocator, AttributeDiff, Capabilities, ContextOf, Desired, Diff, Goal, Identity, Kind, KindObservation, KindQuery,
    Lifecycle, Links, Live, MemoryEdit, Next, Reader, RequiredPrivileges, Step, Successor,
};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

const TRIGGERS: &str = "triggers";
const OUTPUT_FILE: &str = "output_file";

pub(super) struct Runs(Schema);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Executions {
    /// The command was started, and nobody has seen it end.
    #[serde(with = "stored_as::flag")]
    is_begun: bool,
    #[serde(with = "stored_as::flag")]
    has_succeeded: bool,
    /// Terraform ran it, with triggers and in a guest that have yet to be recorded.
    #[serde(with = "stored_as::flag")]
    is_inherited: bool,
    /// Where it last succeeded, unless that was on this machine.
    #[serde(with = "stored_as::json")]
    guest: Option<GuestIdentity>,
    /// The ID of the file that its output was written to.
    output: Option<String>,
}

type RunContext<'a> = ContextOf<'a, Runs>;

impl Runs {
    pub fn new() -> Self {
        let setting = |name, ty, doc| Field::new(name, ty, doc).mode(FieldMode::Setting);
        let fields = vec![
            Field::new("args", Type::Any, "The program and its arguments. No shell reads them.")
                .required()
                .keeps_known_parts()
                .mode(FieldMode::Origin),
            Field::new(TRIGGERS, Type::Any, "Any value. When it changes, the command runs again.").kept(),
            setting("guest", Type::VMID, "The stack's own VM to run it in, through the guest agent.")
                .never_sensitive()
                .dropped_with(GUEST)
                .may_be_missing(),
            setting("env", Type::Open, "Further environment variables.").write_only(),
            setting("stdin", Type::Text(Format::Exact), "Its input.").write_only(),
            setting("timeout", Type::TEXT, "How long it may take.").default(command::DEFAULT_TIMEOUT),
            setting(OUTPUT_FILE, path_type(), "Gets what it prints, with mode 0600.").never_sensitive(),
            setting("idempotent", Type::Bool, "It may be repeated if an apply was killed while it ran.").default("0"),
            Lifecycle::field(),
        ];
        Self(Schema::new("run", "A command that runs once, on this machine or in a VM.", fields))
    }

    fn new_key(&self) -> Key {
        Key::new(self.key_kind(), &random_id()[..12])
    }
}

fn describe(desired: &Desired) -> String {
    let args = desired.attributes.value("args");
    match desired.attributes.get("guest") {
        None => format!("run {args} on this machine"),
        Some(guest) => format!("run {args} in VM {guest}"),
    }
}

/// A first value of `triggers` is a change, and taking them out is none.
fn changed_triggers(resource: &RunContext, desired: &Desired) -> Option<AttributeDiff> {
    let wanted = desired.attributes.get(TRIGGERS).filter(|_| !resource.ignores(TRIGGERS))?;
    let recorded = resource.record.and_then(|record| record.attributes.get(TRIGGERS)?.value.as_ref());
    let is_same = |stored: &Stored| !wanted.is_unknown() && resource.digests.matches(stored, wanted);
    if recorded.map_or(resource.memory.is_inherited, is_same) {
        return None;
    }
    Some(AttributeDiff::new(TRIGGERS, recorded.map(|stored| stored.shown(wanted.marks)), Some(wanted.clone())))
}

fn is_elsewhere(resource: &RunContext) -> bool {
    match (resource.observed, &resource.memory.guest) {
        (Target::Machine, earlier) => earlier.is_some(),
        (Target::Guest(guest), Some(earlier)) => !earlier.is_same(&guest.identity),
        (Target::Guest(_), None) => !resource.memory.is_inherited,
        (Target::Unknown | Target::Missing(_), _) => true,
    }
}

fn output_file(desired: &Desired) -> Option<String> {
    desired.attributes.text(OUTPUT_FILE).map(|path| desired.file_id(path))
}

/// The file that goes along with a run that is removed for good.
fn doomed_output<'a>(resource: &RunContext<'a>) -> Option<&'a String> {
    resource.memory.output.as_ref().filter(|_| matches!(resource.goal, Goal::Destroy(Successor::None)))
}

fn execution(resource: &RunContext, desired: &Desired) -> Result<Step> {
    let guest = if let Target::Guest(guest) = resource.observed { Some(guest) } else { None };
    let output = output_file(desired);
    let over = if resource.memory.output == output { Over::Own } else { Over::Nothing };
    let command = Command::of(desired, guest.map(|it| it.vm.clone()), output.clone().map(|id| (id, over)));
    let command = command.map_err(|problem| Error::other(problem.message))?;
    let request = Request::post(guest.map_or("/".to_owned(), |guest| format!("{}/agent/exec", guest.vm.path)));
    let (identity, earlier) = (guest.map(|guest| guest.identity.clone()), resource.memory.output.clone());
    let mut step = Step::new("running its command", request)
        .remember(move |memory: &mut Executions| {
            memory.is_begun = true;
            memory.output = output.clone().or(memory.output.take());
        })
        .then_remember(move |memory: &mut Executions| {
            (memory.is_begun, memory.has_succeeded, memory.is_inherited) = (false, true, false);
            memory.guest.clone_from(&identity);
        });
    step.if_failed = Some(MemoryEdit::of_kind(move |memory: &mut Executions| {
        // A command that has failed is due, whatever made it run.
        (memory.is_begun, memory.has_succeeded) = (false, false);
        memory.output.clone_from(&earlier);
    }));
    step.assumes.extend(desired.attributes.get(TRIGGERS).map(|value| (TRIGGERS.to_owned(), value.clone())));
    step.writes.push("args".to_owned());
    step.external_call = Some(Arc::new(command));
    Ok(step)
}

#[async_trait]
impl Kind for Runs {
    type Observed = Target;
    type Memory = Executions;

    fn schema(&self) -> &Schema {
        &self.0
    }

    fn capabilities(&self) -> Capabilities<'_> {
        Capabilities { allocator: Some(self), local: Some(self), repeats: Some(describe), ..Capabilities::default() }
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        command::check(attributes)
    }

    /// It has no name but its address, which may change without the command running again.
    fn identity(&self, _: &Desired) -> Identity {
        Identity::Allocated
    }

    fn links(&self, desired: &Desired, _: &Cluster) -> Links {
        claiming(desired, OUTPUT_FILE)
    }

    async fn list(&self, _: &Reader) -> Result<Vec<Key>> {
        Ok(Vec::new())
    }

    async fn observe(&self, reader: &Reader, query: &KindQuery<'_, Executions>) -> Result<KindObservation<Target>> {
        let target = match query.goal.desired().map(|desired| Target::read(reader, desired)) {
            Some(reading) => match reading.await? {
                Ok(target) => target,
                Err(unavailable) => return Ok(unavailable.into()),
            },
            None => Target::Unknown,
        };
        let Executions { is_begun, has_succeeded, .. } = query.memory;
        if !is_begun && !has_succeeded && !query.record.is_some_and(|record| record.confirmed) {
            return Ok(KindObservation::absent(target));
        }
        Ok(KindObservation::present(Live { title: "its command".to_owned(), ..Live::default() }, target))
    }

    fn diff(&self, resource: &RunContext) -> Diff {
        let mut diff = Diff::default();
        let Some(desired) = resource.goal.desired() else {
            diff.losses.extend(doomed_output(resource).map(|id| format!("its output in {id}").into()));
            return diff;
        };
        if resource.live().is_none() {
            diff.pending_work.push(describe(desired));
            return diff;
        }
        diff = compare(&self.0, resource, desired);
        diff.take(TRIGGERS);
        diff.attributes.extend(changed_triggers(resource, desired));
        let Executions { is_begun, has_succeeded, .. } = resource.memory;
        if *is_begun && desired.attributes.flag("idempotent") != Some(true) {
            diff.refusal = Some(format!(
                "nobody saw its command end, so it may have done some or all of its work; pass --replace {} to run it \
                 again, or declare it `idempotent`",
                desired.address
            ));
        }
        // Nothing says which VM Terraform ran it in, so an apply could not tell a new one from that.
        let is_unplaced = resource.memory.is_inherited && resource.memory.guest.is_none();
        if is_unplaced && matches!(resource.observed, Target::Missing(_) | Target::Unknown) {
            diff.refusal = Some(format!(
                "Terraform ran it in a VM that is gone or is to be replaced; pass --replace {} to run it in the new one",
                desired.address
            ));
        }
        if *is_begun || !has_succeeded || diff.touches(TRIGGERS) || is_elsewhere(resource) {
            diff.pending_work.push(describe(desired));
        }
        // The comparison's only note is of changed `args`, in the words for an object that can be rebuilt.
        let has_other_args = !std::mem::take(&mut diff.notes).is_empty();
        if has_other_args && diff.is_empty() && desired.attributes.value("args").awaits().is_none() {
            diff.note(format!("it ran with other `args`; to run it again, pass --replace {}", desired.address));
        }
        diff
    }

    async fn check(&self, reader: &Reader, resource: &RunContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(desired) = resource.goal.desired().filter(|_| !diff.pending_work.is_empty()) else { return Ok(()) };
        target::check(reader, resource.cluster, desired, diff).await?;
        let Some(id) = output_file(desired) else { return Ok(()) };
        // A replacement is checked without the record of the run that it follows, and is checked again before it starts.
        let is_replacement = resource.key.is_some() && resource.record.is_none();
        let is_own = is_replacement || resource.memory.output.as_ref() == Some(&id);
        let why = command::output_obstacle(&reader.machine, &id, if is_own { Over::Own } else { Over::Nothing });
        diff.problems.extend(why.map(|why| Problem::new(OUTPUT_FILE, why)));
        Ok(())
    }

    fn foreign_content(&self, _: &RunContext, _: &Record, _: &Live) -> Vec<String> {
        Vec::new()
    }

    fn is_as_requested(&self, _: &RunContext, _: &Record, _: &Live) -> bool {
        true
    }

    async fn needs(&self, desired: &Desired, needs: &mut RequiredPrivileges<'_>) {
        target::needs(desired, needs);
    }

    fn next(&self, resource: &RunContext, diff: &Diff) -> Result<Next> {
        let Some(desired) = resource.goal.desired().filter(|_| !diff.pending_work.is_empty()) else {
            let forget = |memory: &mut Executions| memory.output = None;
            let deletion =
                doomed_output(resource).map(|id| disk::deleting(id).writing(OUTPUT_FILE).then_remember(forget));
            return Ok(deletion.map_or(Next::Done, Next::from));
        };
        if let Some(why) = diff.refusal.clone().or_else(|| resource.observed.obstacle()) {
            return Err(Error::other(why));
        }
        match resource.observed {
            Target::Guest(guest) if !guest.answers => {
                Ok(Next::Wait { what: "the guest agent".to_owned(), limit: desired.lifecycle.timeout })
            }
            _ => Ok(execution(resource, desired)?.into()),
        }
    }

    fn remember(&self, resource: &RunContext, memory: &mut Executions) {
        let Some(desired) = resource.goal.desired() else { return };
        if let Target::Guest(guest) = resource.observed {
            memory.guest = Some(guest.identity.clone());
        }
        memory.is_inherited &= desired.attributes.value(TRIGGERS).is_unknown();
    }

    fn inherit(&self, memory: Executions) -> Executions {
        Executions { output: memory.output, ..Executions::default() }
    }
}

#[async_trait]
impl Allocator for Runs {
    async fn allocate(&self, _: &Reader, _: Option<&Key>, _: &BTreeSet<Key>) -> Result<Key> {
        Ok(self.new_key())
    }

    fn exclusive(&self, _: &Attributes) -> Vec<Problem> {
        vec![Problem::new("lifecycle.create_before_destroy", "a command leaves nothing to destroy")]
    }
}

impl Local for Runs {
    fn take_over(
        &self,
        _: &Reader,
        desired: &Desired,
        _: Option<&str>,
        digests: &Digests,
    ) -> std::result::Result<Record, String> {
        let mut record = Record::new(self.new_key(), desired.address.clone());
        if let Some(triggers) = desired.attributes.get(TRIGGERS).filter(|value| !value.is_unknown()) {
            let kept = RecordedAttribute { value: Some(digests.store(triggers)), written: true };
            record.attributes.insert(TRIGGERS.to_owned(), kept);
        }
        record.memory.kind.edit(|memory: &mut Executions| (memory.has_succeeded, memory.is_inherited) = (true, true));
        Ok(record)
    }

    fn is_numbered(&self) -> bool {
        true
    }
}
