//! What a plan says about one instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::consent::Subject;
use super::{Consent, Consents, Id, Reason, RequiredConsent};
use crate::eval::GraphNodeId;
use crate::eval::expand::unknown_rest;
use crate::model::{Address, Key, Operation, Record, Remedy, Selector, Value};
use crate::resource::{AnyKind, Dependent, Desired, Diff, Links, Live, Successor};
use crate::schema::Purpose;

/// What a plan does with one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Replace,
    Destroy,
    Move,
    Forget,
    Adopt,
    Overwrite,
    Snapshot,
    Rollback,
    DeleteSnapshot,
    Backup,
    Restore,
    Conflict,
    Deferred,
    /// Nothing to do. Never shown.
    Keep,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Destroy => "destroy",
            Self::Move => "move",
            Self::Forget => "forget",
            Self::Adopt => "adopt",
            Self::Overwrite => "overwrite",
            Self::Snapshot => "snapshot",
            Self::Rollback => "rollback",
            Self::DeleteSnapshot => "delete_snapshot",
            Self::Backup => "backup",
            Self::Restore => "restore",
            Self::Conflict => "conflict",
            Self::Deferred => "deferred",
            Self::Keep => "keep",
        }
    }

    /// Whether an apply does anything for it.
    pub fn is_work(self) -> bool {
        !matches!(self, Self::Conflict | Self::Deferred | Self::Keep)
    }
}

/// The object that a change destroys or lets go of.
#[derive(Clone)]
pub struct OutgoingObject {
    pub record: Record,
    pub kind: &'static dyn AnyKind,
    /// It is there and ours, so there is more to do than dropping its record.
    pub present: bool,
}

/// How far a replacement has got whose successor is made first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Succession {
    Begins,
    /// An earlier run has made the successor, or some of it.
    Resumes,
}

/// All that a plan has decided about one instance, or about one object that left the manifests.
#[derive(Clone)]
pub struct Change {
    pub address: Address,
    pub kind: &'static dyn AnyKind,
    /// What an apply does once every need is granted.
    pub action: Action,
    /// The address that the object had before.
    pub from: Option<Address>,
    /// Absent while it has not been allocated.
    pub key: Option<Key>,
    pub node: Option<String>,
    pub reasons: Vec<Reason>,
    /// A way forward besides those that go with the reasons.
    pub remedy: Option<Remedy>,
    pub needs: Vec<RequiredConsent>,
    pub diff: Diff,
    /// Absent for a removal.
    pub desired: Option<Arc<Desired>>,
    /// The record at `key`, if it is this instance's. For an unchanged instance, the one to store if that differs.
    pub record: Option<Record>,
    pub outgoing: Option<OutgoingObject>,
    /// Who was at `key` when the plan looked.
    pub occupant: Option<String>,
    /// What depends on an object or volume that this change deletes.
    pub dependents: Vec<Dependent>,
    pub links: Links,
    /// Its value as it is now, which checks see if a selector leaves it out.
    pub present_value: Option<Value>,
    /// The blocks that its block refers to.
    pub after: Arc<[Selector]>,
    pub block: Option<GraphNodeId>,
    pub restart: bool,
    /// `--replace` names it.
    pub forced: bool,
    /// Why it is to be replaced, if the cause is another change or an earlier run.
    pub induced: Option<Box<Reason>>,
    /// Present if it is a replacement that makes the successor first. `key` and `record` are then the successor's.
    pub succession: Option<Succession>,
    /// The instances that it is replaced along with, each with the token of its object if it has one.
    pub companions: BTreeMap<Address, Option<String>>,
    /// Its record with the companions that are new to it, to store before any of those is replaced.
    pub baseline: Option<Box<Record>>,
    /// The change, by its index, that replaces something which this one rests on.
    pub restores: Option<usize>,
    pub down: bool,
    /// It is deferred for a value, and a later round will plan it.
    pub awaits_value: bool,
    /// `--target` and `--exclude` leave it in.
    pub selected: bool,
    /// It is outside of what `--target` needs, so its object was not read, and its action is only a guess.
    pub is_unread: bool,
    /// The token for a new record, in place of a random one.
    pub token: Option<String>,
    /// The operation that it is, or the safeguard that precedes it.
    pub operation: Option<Operation>,
    /// Present if the instance was only compared, and its object is the stack's own.
    pub inspection: Option<Box<super::Inspection>>,
}

impl Change {
    pub fn new(address: Address, kind: &'static dyn AnyKind, key: Option<Key>) -> Self {
        Self {
            address,
            kind,
            action: Action::Keep,
            from: None,
            key,
            node: None,
            reasons: Vec::new(),
            remedy: None,
            needs: Vec::new(),
            diff: Diff::default(),
            desired: None,
            record: None,
            outgoing: None,
            occupant: None,
            dependents: Vec::new(),
            links: Links::default(),
            after: Arc::default(),
            block: None,
            restart: false,
            forced: false,
            induced: None,
            succession: None,
            companions: BTreeMap::new(),
            baseline: None,
            restores: None,
            down: false,
            awaits_value: false,
            selected: true,
            is_unread: false,
            present_value: None,
            token: None,
            operation: None,
            inspection: None,
        }
    }

    /// For a command that only writes or removes the marker of `live`. Its needs say what the flags allow.
    pub fn marking(
        address: Address,
        kind: &'static dyn AnyKind,
        key: &Key,
        live: &Live,
        stack: &str,
        consents: &Consents,
    ) -> Self {
        let mut change = Self { occupant: Some(live.identity()), ..Self::new(address, kind, Some(key.clone())) };
        [Consent::TakeOver, Consent::Overwrite].into_iter().for_each(|consent| change.need(consent, stack, consents));
        change
    }

    /// What follows the object of `record`, which this change destroys.
    pub fn successor(&self, record: &Record) -> Successor {
        match &self.key {
            _ if self.is_removal() => Successor::None,
            Some(key) if *key == record.key => Successor::SameKey,
            _ => Successor::OtherKey,
        }
    }

    pub fn is_granted(&self, consent: Consent) -> bool {
        self.needs.iter().any(|need| need.consent == consent && need.granted)
    }

    /// Whether the attribute at `path` only says that a slot is there.
    pub fn is_slot(&self, path: &str) -> bool {
        path.contains('.') && self.kind.schema().field(path).is_some_and(|field| !field.children().is_empty())
    }

    pub(super) fn subject<'a>(&'a self, stack: &'a str) -> Subject<'a> {
        let outgoing = self.outgoing.as_ref().map(|outgoing| &outgoing.record.key);
        Subject { stack, address: &self.address, keys: [self.key.as_ref(), outgoing] }
    }

    /// Adds a need, named after the object that it is about.
    pub(super) fn need(&mut self, consent: Consent, stack: &str, consents: &Consents) {
        if self.needs.iter().any(|need| need.consent == consent) {
            return;
        }
        let mut subject = self.subject(stack);
        // Naming the new VMID must not consent to losing the old one.
        if consent == Consent::AllowDestroy && subject.keys[1].is_some() {
            subject.keys[0] = None;
        }
        let about = if matches!(consent, Consent::AllowDestroy | Consent::Replace) { subject.keys[1] } else { None };
        let id = Id::of(&self.address, about.or(self.key.as_ref()));
        let granted = consents.grant(consent, subject);
        self.needs.push(RequiredConsent { consent, id, granted });
    }

    /// Makes it a conflict that no flag settles.
    pub(super) fn conflict(&mut self, reason: Reason) {
        self.halt(Action::Conflict, reason);
    }

    pub(super) fn defer(&mut self, reason: Reason) {
        self.halt(Action::Deferred, reason);
    }

    fn halt(&mut self, action: Action, reason: Reason) {
        if self.action != action {
            self.reasons.clear();
            self.remedy = None;
        }
        self.action = action;
        self.reasons.push(reason);
        self.needs.clear();
        self.diff = Diff { notes: std::mem::take(&mut self.diff.notes), ..Diff::default() };
    }

    pub fn missing(&self) -> impl Iterator<Item = &RequiredConsent> {
        self.needs.iter().filter(|need| !need.granted)
    }

    /// The action as the plan shows it: a conflict until the consent that settles it is given.
    pub fn shown_action(&self) -> Action {
        let unsettled = self.missing().any(|need| matches!(need.consent, Consent::TakeOver | Consent::Replace));
        if unsettled { Action::Conflict } else { self.action }
    }

    /// The code of its first reason, which may be only work that is pending or an interruption.
    pub fn code(&self) -> Option<&'static str> {
        match self.reasons.first() {
            Some(reason) => Some(reason.code()),
            None if !self.diff.pending_work.is_empty() => Some("pending_work"),
            None => self.diff.interruption.as_ref().map(|_| "interruption"),
        }
    }

    pub fn is_collision(&self) -> bool {
        self.action == Action::Conflict || self.missing().any(|need| need.consent.is_for_collision())
    }

    /// Whether it changes the field that has this purpose.
    pub fn touches(&self, purpose: Purpose) -> bool {
        self.diff.touches_purpose(self.kind.schema(), purpose)
    }

    /// Whether it only takes its object off a drained node.
    pub fn only_moves(&self) -> bool {
        self.desired.as_ref().is_some_and(|desired| desired.choices.only_moves)
    }

    pub fn is_removal(&self) -> bool {
        self.desired.is_none()
    }

    /// The record that the instance should have at `key`, starting from the one that it has.
    pub fn intended(&self, desired: &Desired, key: &Key) -> Record {
        let mut record = self.record.clone().filter(|record| record.key == *key).unwrap_or_else(|| {
            let blank = Record::new(key.clone(), self.address.clone());
            Record { token: self.token.clone().unwrap_or(blank.token.clone()), ..blank }
        });
        record.address = self.address.clone();
        record.protect = desired.lifecycle.protect.unwrap_or(record.protect);
        record.retain = desired.lifecycle.retain;
        record
    }

    /// The instance as references see it, given what is there and what is still to change.
    pub fn value(&self, desired: &Desired, live: Option<&Live>, diff: &Diff) -> Value {
        let mut attributes = live.map(|live| live.attributes.clone()).unwrap_or_default();
        for (path, value) in desired.declared(self.kind.schema()).iter() {
            // A declared value reads the same before and after it is applied, unless it is left alone.
            if !attributes.contains_key(path) || !desired.lifecycle.ignores(path) || value.marks.is_secret() {
                attributes.set(path, value.clone());
            }
        }
        for reset in diff.attributes.iter().filter(|attribute| attribute.after.is_none()) {
            attributes.retain(|path, _| !crate::schema::is_within(path, &reset.path));
        }
        attributes.overlay(&diff.planned);
        let schema = self.kind.schema();
        match live {
            None => unknown_rest(schema, &attributes, &self.address.to_string()),
            Some(_) => attributes.to_value(schema, &|path| {
                let is_new = path
                    .rsplit_once('.')
                    .is_some_and(|(slot, _)| diff.attribute(slot).is_some_and(|attribute| attribute.before.is_none()));
                match schema.field(path).and_then(|field| Some(field.ty.read(field.default?))) {
                    _ if is_new => Value::unknown(format!("{}.{path}", self.address)),
                    default => default.unwrap_or(Value::NULL),
                }
            }),
        }
    }
}
