//! From manifests, a state and a cluster to a plan. Only observing does I/O, and it only reads.

mod approval;
mod change;
mod checks;
mod commits;
mod companions;
mod consent;
mod costs;
mod decide;

mod drain;
mod drift;
mod guest_secrets;
mod heal;
mod locate;
mod operation;
mod order;
mod outputs;
mod ownership;
mod passes;
mod placement;
mod quorum;
mod reason;
mod recorded_secrets;
mod records;
mod references;
mod removal;
mod reviewed;
mod safeguards;
mod scope;
mod sources;
mod staged;
mod successor;
#[cfg(test)]
pub mod testing;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use approval::Approval;
pub use change::{Action, Change, OutgoingObject, Succession};
pub use consent::{Consent, Consents, Id, RequiredConsent, Subject};
pub use costs::{add_costs, joint_interruptions};
pub use decide::triggers_replacement;
pub use drain::listed_on;
pub use drift::{Comparison, Condition, Inspection, OwnedObject, compare};
pub use heal::{HealPlan, NotHealed, plan_heal};
pub use operation::plan_operation;
pub use order::{Job, Order};
pub use outputs::{OutputChange, output_changes};
pub use ownership::{Ownership, ownership, proven_ownership};
pub use reason::{Owner, Reason, Stranger, VolumeHolder};
pub use recorded_secrets::digests_by_wave;
pub use records::{Records, settled};
pub use references::{check, observe, required_privileges};
pub use reviewed::ReviewedPlan;
pub use safeguards::{Safeguards, add_safeguards};
pub use staged::Area;
pub use walk::{fill_in, outputs, plan, plan_destruction};

use crate::eval::{CheckResult, GraphNodeId, Stack, stop_on_errors};
pub use crate::eval::{Error, Result};
use crate::model::{Address, Digests, Value};
use crate::resource::{Note, Reader};
use crate::state::Header;

/// What a plan is made against.
pub struct Context<'a> {
    pub reader: &'a Reader,
    pub header: &'a Header,
    pub records: &'a Records,
    pub digests: &'a Digests,
    pub options: &'a Options,
}

impl Context<'_> {
    /// Has `change` need a consent, which the options may have granted.
    fn require(&self, change: &mut Change, consent: Consent) {
        change.need(consent, &self.header.stack, &self.options.consents);
    }
}

/// What the user has asked of a plan.
#[derive(Clone, Default)]
pub struct Options {
    pub targets: Vec<Id>,
    pub excludes: Vec<Id>,
    pub consents: Consents,
    /// Not the first round of an apply, so a selector or consent may name what is already gone.
    pub later_round: bool,
    /// Another program may yet make what these objects name, so that its absence is only a note.
    pub foreseen: bool,
    /// The token for a new object, in place of a random one.
    pub token: Option<String>,
    /// The name of the snapshots that precede changes, which is the same in every round of an apply.
    pub snapshot_name: Option<String>,
    /// If set, the other instances are only compared: nothing is asked about what changing them would take.
    pub only: Option<BTreeSet<Address>>,
    /// The plan only takes the stack's objects off this node.
    pub drain: Option<String>,
}

impl Options {
    /// Whether a selector may leave something out.
    fn is_partial(&self) -> bool {
        !self.targets.is_empty() || !self.excludes.is_empty()
    }
}

/// What an apply would do, and in which order.
pub struct Plan {
    pub stack: String,
    /// Every instance and removal, unchanged ones too.
    pub changes: Vec<Change>,
    /// Groups and data sources that wait for a value.
    pub waiting: Vec<Waiting>,
    pub order: Order,
    /// The nodes that the stack keeps off.
    pub drained: Vec<String>,
    pub outputs: BTreeMap<String, Value>,
    /// The checks that count for it, judged on its values.
    pub checks: Vec<CheckResult>,
    /// Filled in by whoever has the stored outputs.
    pub output_changes: Vec<OutputChange>,
}

/// A block whose instances cannot be known yet.
#[derive(Clone, Debug)]
pub struct Waiting {
    /// As an address, such as `file.image` or `data.vm.base`.
    pub name: String,
    pub awaits: Arc<str>,
    pub node: GraphNodeId,
    pub selected: bool,
}

impl Plan {
    /// The changes that there is something to say about.
    pub fn shown(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.selected && change.action != Action::Keep)
    }

    pub fn shown_waiting(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|waiting| waiting.selected)
    }

    pub fn notes(&self) -> impl Iterator<Item = (&Address, &Note)> {
        let selected = self.changes.iter().filter(|change| change.selected);
        selected.flat_map(|change| change.diff.notes.iter().map(|note| (&change.address, note)))
    }

    pub fn is_empty(&self) -> bool {
        self.shown().next().is_none() && self.shown_waiting().next().is_none()
    }

    pub fn has_work(&self) -> bool {
        self.shown().any(|change| change.action != Action::Deferred)
    }

    pub fn deferred(&self) -> usize {
        self.shown().filter(|change| change.action == Action::Deferred).count() + self.shown_waiting().count()
    }

    /// Fails with the faults that were kept back for collisions which have since been settled.
    pub fn recheck(&self, stack: &Stack) -> Result<()> {
        stop_on_errors(passes::problems(stack, &self.changes))
    }

    /// Whether it replaces something that `id` names.
    pub fn replaces(&self, id: &Id) -> bool {
        self.shown().any(|change| change.action == Action::Replace && id.covers(change.subject(&self.stack)))
    }

    pub fn collisions(&self) -> usize {
        self.shown().filter(|change| change.is_collision()).count()
    }

    /// How many changes have each action, in the order of [`Action`].
    pub fn summary(&self) -> BTreeMap<Action, usize> {
        let mut summary = BTreeMap::new();
        let actions = self.shown().map(Change::shown_action).chain(self.shown_waiting().map(|_| Action::Deferred));
        actions.for_each(|action| *summary.entry(action).or_default() += 1);
        summary
    }
}
