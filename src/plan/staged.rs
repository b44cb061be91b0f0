//! Changes that share a commit: what can only be judged of them together.

use std::collections::{BTreeMap, HashSet};

use super::{Action, Change, Consent, Context, Plan, Result};
use crate::eval::Stack;
use crate::model::{Address, Key, Record};
use crate::resource::{Impact, Member, Stage, StagedTransaction};
use crate::schema::{FieldMode, Purpose};

impl Change {
    fn own_record(&self) -> Option<&Record> {
        self.outgoing.as_ref().map(|outgoing| &outgoing.record).or(self.record.as_ref())
    }

    /// Where it waits for a commit, if it does.
    pub fn staging(&self) -> Option<(&'static dyn Stage, Key)> {
        let stage = self.kind.capabilities().stage.filter(|_| self.selected && self.action.is_work())?;
        let is_staged = |path: &str| !path.starts_with("lifecycle.") && !self.kind.schema().is_live(path);
        let edits = matches!(self.action, Action::Create | Action::Replace | Action::Destroy)
            || self.diff.attributes.iter().any(|attribute| is_staged(&attribute.path))
            || !self.diff.pending_work.is_empty()
            || self.own_record().is_some_and(Record::is_staged);
        self.key.as_ref().filter(|_| edits).map(|key| (stage, stage.area(key)))
    }

    /// Whether its object is plugged into networks, and so can be cut off.
    fn is_on_networks(&self) -> bool {
        self.kind.schema().path_for(Purpose::Network).is_some()
    }

    fn interrupt(&mut self, why: String) {
        self.diff.interruption = Some(why);
        let schema = self.kind.schema();
        for attribute in self.diff.attributes.iter_mut().filter(|_| self.action != Action::Create) {
            if schema.mode(&attribute.path) != FieldMode::Setting {
                attribute.impact = attribute.impact.max(Impact::Restart);
            }
        }
    }

    pub fn member(&self) -> Option<Member<'_>> {
        let goes = matches!(self.action, Action::Replace | Action::Destroy);
        Some(Member {
            key: self.key.as_ref()?,
            record: self.own_record(),
            diff: &self.diff,
            goes,
            returns: self.action == Action::Replace,
        })
    }
}

/// An area in which a plan stages changes, which are given by their indices.
pub struct Area {
    pub stage: &'static dyn Stage,
    pub members: Vec<usize>,
    keys: HashSet<Key>,
}

impl Area {
    pub fn has(&self, key: &Key) -> bool {
        self.keys.contains(key)
    }
}

impl Plan {
    /// The guests that no network change can harm further: this plan destroys them, or moves them with consent.
    fn departing_guests(&self) -> HashSet<Key> {
        let mut guests = HashSet::new();
        for change in self.shown().filter(|change| change.is_on_networks()) {
            if matches!(change.action, Action::Destroy | Action::Replace) {
                guests.extend(change.outgoing.as_ref().map(|outgoing| outgoing.record.key.clone()));
            } else if change.restart && change.touches(Purpose::Network) {
                guests.extend(change.key.clone());
            }
        }
        guests
    }

    /// The same, and those that this plan may itself have started or plugged in by the time of a commit.
    /// The present `records` tell which VMIDs the apply has chosen.
    pub fn guests_in_motion<'r>(&self, records: impl Iterator<Item = &'r Record>) -> HashSet<Key> {
        let arrives = |change: &&Change| {
            let starts = change.touches(Purpose::Power) || change.down && !change.diff.pending_work.is_empty();
            matches!(change.action, Action::Create | Action::Replace) || starts || change.touches(Purpose::Network)
        };
        let arriving = self.shown().filter(|change| change.is_on_networks()).filter(arrives);
        let arriving: HashSet<&Address> = arriving.map(|change| &change.address).collect();
        let keys = records.filter(|record| arriving.contains(&record.address)).map(|record| record.key.clone());
        keys.chain(self.departing_guests()).collect()
    }

    pub fn areas(&self) -> BTreeMap<Key, Area> {
        let mut areas = BTreeMap::new();
        for (index, change) in self.changes.iter().enumerate() {
            let Some((stage, key)) = change.staging() else { continue };
            let area = areas.entry(key).or_insert_with(|| Area { stage, members: Vec::new(), keys: HashSet::new() });
            area.members.push(index);
            area.keys.extend(change.key.clone());
        }
        areas
    }
}

/// Adds what each commit would run into. One member answers for the edits of others, so one consent is enough.
pub async fn check_commits(context: &Context<'_>, stack: &Stack, mut plan: Plan) -> Result<Plan> {
    let (areas, name, consents) = (plan.areas(), &context.header.stack, &context.options.consents);
    let recall =
        |(key, area): (&Key, &Area)| StagedTransaction::recall(key, context.records.iter(), |key| area.has(key));
    let transactions: Vec<StagedTransaction> = areas.iter().map(recall).collect();
    let spared = plan.departing_guests();
    for (area, transaction) in areas.values().zip(&transactions) {
        let members: Vec<Member> = area.members.iter().filter_map(|index| plan.changes[*index].member()).collect();
        let interruptions = area.stage.interruptions(context.reader, transaction, &members, &spared).await?;
        for (key, problem) in area.stage.check(context.reader, &transaction.area, &members).await? {
            if let Some(index) = area.members.iter().find(|index| plan.changes[**index].key.as_ref() == Some(&key)) {
                plan.changes[*index].diff.problems.push(problem);
            }
        }
        for (key, why) in interruptions {
            if let Some(index) = area.members.iter().find(|index| plan.changes[**index].key.as_ref() == Some(&key)) {
                plan.changes[*index].interrupt(why);
                plan.changes[*index].need(Consent::Restart, name, consents);
            }
        }
        let mut foreign = area.stage.foreign(context.reader, transaction, &transactions).await?;
        // Proxmox's own diff would show the old value of a secret that is being changed.
        let changed = area.members.iter().flat_map(|index| &plan.changes[*index].diff.attributes);
        if changed.filter_map(|attribute| attribute.before.as_ref()).any(|before| before.marks.is_secret()) {
            let values =
                foreign.iter_mut().flat_map(|attribute| attribute.before.iter_mut().chain(&mut attribute.after));
            values.for_each(|value| value.marks.sensitive = true);
        }
        let named = |index: &&usize| consents.grant(Consent::Overwrite, plan.changes[**index].subject(name));
        if let Some(index) = area.members.iter().find(named).or(area.members.first()).filter(|_| !foreign.is_empty()) {
            plan.changes[*index].diff.foreign = foreign;
            plan.changes[*index].need(Consent::Overwrite, name, consents);
        }
    }
    if !areas.is_empty() {
        plan.recheck(stack)?;
    }
    Ok(plan)
}
