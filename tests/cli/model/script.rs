//! The steps of a sequence. Any step may follow any other, so any may be left out.

use super::admin::Deed;
use super::manifest::Edit;
use super::objects::{Meddling, Object};

/// 0 or 1.
pub type Stack = usize;
pub const STACKS: [&str; 2] = ["red", "blue"];
/// The openings take turns by seed, and recur after this many. The seeds that are left over have none.
pub const CYCLE: u64 = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Edit(Stack, Edit),
    /// The administrator does this to a guest, which is picked by its position.
    Admin(usize, Deed),
    Meddle(Object, Meddling),
    /// `apply --yes`, with no plan before it and no consent.
    Apply(Stack),
    /// `plan --destroy`, and then a bare `apply --yes` that has consent to lose anything.
    ApplyAfterDestroyPlan(Stack),
    Round(Stack, Round),
    /// `state rm` of one of its guests.
    Release(Stack, usize),
    LoseState(Stack),
}

/// A plan, an apply, and if that succeeds a second plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Round {
    pub destroy: bool,
    /// An `apply` that is held to the plan, and not `apply -f` or `destroy`.
    pub held: bool,
    /// A command that only reads, between the plan and an apply that is held to it.
    pub glance: Option<&'static str>,
    pub consents: Consents,
    /// `--replace` or `--restart` for the block at this position.
    pub wish: Option<(&'static str, usize)>,
    /// What goes wrong, and to which of the plan's changes.
    pub trouble: Option<(usize, Trouble)>,
}

/// `decoy.yaml` is the manifest of another stack in the same folder.
pub const GLANCES: [&str; 9] = [
    "validate -f decoy.yaml",
    "output -f decoy.yaml",
    "history -f decoy.yaml",
    "state list -f decoy.yaml",
    "graph -f decoy.yaml",
    "doctor -f decoy.yaml",
    "export pool -f decoy.yaml",
    "state list --sandbox",
    "history --stack decoy",
];

/// Which of the consents that the plan asks for are given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Consents {
    #[default]
    All,
    /// All, by the plan's approval code.
    Approval,
    None,
    /// All but the one at this position.
    AllBut(usize),
    /// For one of them, this flag instead.
    Mistaken(usize, &'static str),
}

/// A number is how many requests of that kind pass first.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// The one is for a guest, and the other for an object without a marker.
    AfterPlan(Deed, Meddling),
    /// Just before pxctl reads the guest again.
    BeforeRead(usize, Deed),
    /// Between its read and a create or a write to the config. Proxmox offers no way to guard the other writes.
    BeforeWrite(usize, Deed),
    Fault(usize, Fault),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    KillBefore,
    KillAfter,
    LostReply,
    Unreachable,
    TimeoutWithEffect,
    FailingTask,
}

#[derive(Clone)]
pub struct Script {
    pub major: u8,
    pub steps: Vec<Step>,
}

impl Script {
    /// The scripts that lack one step, or one part of a step.
    pub fn simpler(&self, index: usize) -> Vec<Self> {
        let plainer = match &self.steps[index] {
            Step::Edit(stack, Edit::Add { container, label, settings }) => (0..settings.len())
                .map(|at| [&settings[..at], &settings[at + 1..]].concat())
                .map(|settings| Step::Edit(*stack, Edit::Add { container: *container, label: *label, settings }))
                .collect(),
            Step::Round(stack, round) => vec![
                Step::Round(*stack, Round { trouble: None, ..round.clone() }),
                Step::Round(*stack, Round { glance: None, ..round.clone() }),
                Step::Round(*stack, Round { wish: None, ..round.clone() }),
                Step::Round(*stack, Round { consents: Consents::All, ..round.clone() }),
            ],
            _ => Vec::new(),
        };
        let with = |step: Option<Step>| {
            let mut script = self.clone();
            script.steps.splice(index..=index, step);
            script
        };
        let plainer = plainer.into_iter().filter(|step| *step != self.steps[index]).map(Some);
        [None].into_iter().chain(plainer).map(with).collect()
    }
}
