//! A guest's `ha`: its entry among the HA resources, which is no part of its config.

mod check;
pub mod steps;

use super::config::Guest;
use super::diff::stays_up;
use super::{GuestContext, GuestQuery, GuestType, is_owed_up};
use crate::kinds::ha::{RESOURCES, resource_key, resources, rules_naming};
use crate::kinds::names::HA_GROUP;
use crate::model::{Key, Record, Stored};
use crate::pve::{Json, JsonExt, Result};
use crate::resource::{AttributeDiff, Dependent, Desired, Diff, Goal, Links, Live, Reader};
use crate::schema::{Attributes, Field, Problem, Schema, Type, is_within};

const ENABLED: &str = "ha.enabled";
const GROUP: &str = "ha.group";

pub fn field() -> Field {
    let fields = vec![
        Field::new("enabled", Type::Bool, "Implied by a map.").bare().implied().default("0"),
        Field::new("max_restart", Type::COUNT, "How often a failed start is tried again on a node.").default("1"),
        Field::new("max_relocate", Type::COUNT, "On how many other nodes it is then tried.").default("1"),
        Field::new("failback", Type::Bool, "Move it when a node that its rule prefers comes back.")
            .default("1")
            .since(9, 0),
        Field::new("group", Type::CONFIG_ID, "Its `ha_group`, on a cluster that has groups.")
            .refers_to(HA_GROUP)
            .may_be_missing(),
    ];
    Field::new("ha", Type::Props(fields), "Have HA keep it in its `state`: `true`, `false`, or a map.").live()
}

/// What HA has to do with a guest.
#[derive(Default)]
pub struct Ha {
    /// Power calls go to the HA manager.
    pub manages: bool,
    /// The manifest takes it out of HA.
    pub leaving: bool,
    /// Its row among the resources, if those were read.
    entry: Option<Json>,
    /// The manager's view of it. A plan does not know that.
    status: Option<String>,
}

impl Ha {
    /// `status` is the guest's own, which says more than the cluster's listing unless it is a row of a node's list.
    pub async fn read(reader: &Reader, query: &GuestQuery<'_>, sid: &str, listed: bool, status: &Json) -> Result<Self> {
        let own = status.get("ha");
        let mut ha = Self {
            manages: own.map_or(listed, |ha| ha.flag("managed")),
            status: own.and_then(|ha| ha.text("state")).map(str::to_owned),
            ..Self::default()
        };
        let wrote =
            |record: &Record| record.attributes.iter().any(|(path, kept)| kept.written && is_within(path, "ha"));
        let matters = match query.goal {
            Goal::Match(desired) => {
                let recorded = query.record.is_some_and(wrote) || query.memory.ha_stopping.is_some();
                // Only the listing says that HA overrules `node`, and it may be out of date.
                let overrules = own.is_none() && desired.attributes.has("node");
                is_wanted(&desired.attributes) || ha.manages && (desired.attributes.has("ha") || recorded || overrules)
            }
            Goal::Mark | Goal::Operate(_) => ha.manages,
            // Even a resource that HA ignores makes Proxmox insist on a purge.
            Goal::Destroy(_) => true,
        };
        if matters {
            match entry(reader, sid).await {
                Ok(entry) => {
                    ha.entry = entry;
                    // The listing lags behind the resources.
                    ha.manages =
                        if own.is_some() { ha.manages } else { ha.requested().is_some_and(|s| s != "ignored") };
                }
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        ha.leaving = ha.manages && query.goal.desired().is_some_and(|desired| takes_out(desired, query.record));
        Ok(ha)
    }

    /// Whether HA decides which node it is on.
    pub fn places(&self) -> bool {
        self.manages && !self.leaving
    }

    pub fn is_resource(&self) -> bool {
        self.manages || self.entry.is_some()
    }

    fn requested(&self) -> Option<&str> {
        Some(self.entry.as_ref()?.text("state").filter(|state| *state != "enabled").unwrap_or("started"))
    }

    /// Whether the manager has been asked to keep it running.
    pub fn wants_running(&self) -> bool {
        self.manages && self.requested() == Some("started")
    }

    /// Whether the manager has been asked to keep it stopped, or has that as its own view.
    pub fn wants_stopped(&self) -> bool {
        self.manages && matches!(self.requested().or(self.status.as_deref()), Some("stopped" | "request_stop"))
    }

    /// Whether the manager is taking it to another node.
    pub fn is_moving(&self) -> bool {
        matches!(self.status.as_deref(), Some("migrate" | "relocate" | "request_start_balance" | "fence" | "recovery"))
    }

    /// Without Sys.Audit there is no entry. That is enough to leave HA, and for all else the check says what lacks.
    pub fn add_attributes(&self, schema: &Schema, attributes: &mut Attributes) {
        if self.entry.is_some() || self.leaving {
            attributes.set(ENABLED, self.manages);
        }
        for child in schema.field("ha").into_iter().flat_map(Field::children) {
            if let Some(text) = self.entry.as_ref().and_then(|entry| entry.get(child.wire)?.as_text()) {
                attributes.read(&format!("ha.{}", child.name), child, &text);
            }
        }
    }

    /// The rules that it would drop out of.
    pub async fn users(&self, reader: &Reader, vmid: u32) -> Result<Vec<Dependent>> {
        let rules =
            if self.leaving && !reader.is_applying() { rules_naming(reader, vmid).await? } else { Default::default() };
        Ok(rules.into_iter().map(|key| Dependent::new(key, Key::guest(vmid))).collect())
    }
}

/// A plan reads all resources at once. An apply looks again after every step, so it reads only the one.
async fn entry(reader: &Reader, sid: &str) -> Result<Option<Json>> {
    if !reader.is_applying() {
        return Ok(resources(reader).await?.get(sid).cloned());
    }
    match reader.get(format!("{RESOURCES}/{sid}")).await {
        Err(error) if error.is_missing() => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn sid(guest_type: GuestType, vmid: u32) -> String {
    format!("{}:{vmid}", guest_type.pick("vm", "ct"))
}

/// Whether the manifest puts it under HA, or may once all is known.
fn is_wanted(declared: &Attributes) -> bool {
    declared.has("ha") && declared.flag(ENABLED) != Some(false)
}

/// Whether the manifest says `ha: false`, or has dropped an `ha` that pxctl put in place.
fn takes_out(desired: &Desired, record: Option<&Record>) -> bool {
    let kept = record.and_then(|record| record.attributes.get(ENABLED));
    let put_in = kept.is_some_and(|kept| kept.written && kept.value != Some(Stored::Value(false.into())));
    let declared = &desired.attributes;
    !desired.lifecycle.ignores(ENABLED) && if declared.has("ha") { !is_wanted(declared) } else { put_in }
}

pub fn complete(attributes: &mut Attributes) -> Option<Problem> {
    if attributes.flag(ENABLED) == Some(false) {
        attributes.retain(|path, _| path == ENABLED || !is_within(path, "ha"));
    }
    (attributes.flag(ENABLED) == Some(true) && attributes.flag("template") == Some(true)).then(no_template)
}

fn no_template() -> Problem {
    Problem::new("ha", "a template cannot be under HA")
}

pub fn link(declared: &Attributes, links: &mut Links) {
    if is_wanted(declared) {
        links.provides.extend(declared.number("vmid").map(resource_key));
    }
}

/// `ha: true` says the same as `enabled` beside other keys, and a resource that HA ignores is left undeclared.
pub fn tidy_export(attributes: &mut Attributes) {
    if attributes.flag(ENABLED) != Some(true) {
        attributes.retain(|path, _| !is_within(path, "ha"));
    } else if attributes.below("ha").count() > 1 {
        attributes.remove(ENABLED);
    }
}

pub fn refine(resource: &GuestContext, desired: &Desired, live: &Live, guest: &Guest, diff: &mut Diff) {
    if !guest.ha.leaving {
        diff.attributes.retain(|attribute| attribute.path != ENABLED || attribute.after.is_some());
    } else if let Some(group) = live.attributes.get(GROUP).filter(|_| diff.attribute(GROUP).is_none()) {
        diff.attributes.push(AttributeDiff::new(GROUP, Some(group.clone()), None));
    }
    if diff.attributes.iter().any(|attribute| ["ha", ENABLED].contains(&&*attribute.path) && is_unknown(attribute)) {
        diff.side_effects.push("ha".to_owned());
    }
    if live.attributes.flag("template") == Some(true) && desired.attributes.flag(ENABLED) == Some(true) {
        diff.problems.push(no_template());
    } else if diff.touches("template") && desired.attributes.flag("template") == Some(true) && guest.ha.places() {
        let problem = Problem::new("template", "it is under HA, which a template cannot be");
        diff.problems.push(problem.hint("set `ha: false`"));
    }
    if let Some(state) = misdirected(resource, desired, guest) {
        diff.pending_work.push(format!("ask HA to keep it {state}, not {}", guest.ha.requested().unwrap_or_default()));
    }
}

fn is_unknown(attribute: &AttributeDiff) -> bool {
    attribute.after.as_ref().is_some_and(|after| after.is_unknown())
}

/// The state to ask HA for, if the guest is in its declared one and HA has been asked for the other.
fn misdirected(resource: &GuestContext, desired: &Desired, guest: &Guest) -> Option<&'static str> {
    let follows = desired.attributes.flag(ENABLED) == Some(true) && guest.ha.manages && !resource.ignores("state");
    match (desired.attributes.text("state").filter(|_| follows)?, guest.running, guest.ha.requested()?) {
        ("running", true, "stopped" | "disabled") if !is_going_down(resource, desired, guest) => Some("started"),
        ("stopped", false, "started") => Some("stopped"),
        _ => None,
    }
}

/// Whether HA still has to carry out a stop that pxctl asked for, after which the guest is owed its start.
pub fn is_going_down(resource: &GuestContext, desired: &Desired, guest: &Guest) -> bool {
    let asked = resource.memory.ha_stopping.as_ref() == Some(&guest.process) && guest.ha.requested() != Some("started");
    asked && guest.running && guest.ha.places() && is_owed_up(resource) && stays_up(resource, desired)
}

/// Adds the rest of a restart that HA is in the middle of.
pub fn resume_restart(resource: &GuestContext, desired: &Desired, guest: &Guest, diff: &mut Diff) {
    if !is_going_down(resource, desired, guest) {
        return;
    }
    diff.pending_work.push("start it once HA has stopped it, as an earlier run asked".to_owned());
    if guest.ha.entry.is_none() {
        diff.interruption.get_or_insert_with(|| "without Sys.Audit, only stopping it shows whether HA would".into());
    }
}
