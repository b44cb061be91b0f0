//! The steps of a sequence, and how a seed becomes one. Any step may follow any other, so any may be left out.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::admin::Deed;
use super::manifest::{Disk, Edit, Setting};

/// 0 or 1.
pub type Stack = usize;
pub const STACKS: [&str; 2] = ["red", "blue"];

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Edit(Stack, Edit),
    /// The administrator does this to a guest, which is picked by its position.
    Admin(usize, Deed),
    /// `apply --yes`, with no plan before it and no consent.
    Apply(Stack),
    Round(Stack, Round),
    /// `state rm` of one of its guests.
    Release(Stack, usize),
    LoseState(Stack),
}

/// A plan, an apply, and if that succeeds a second plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Round {
    pub destroy: bool,
    /// A bare `apply`, which is held to the plan, and not `apply -f`.
    pub held: bool,
    pub consents: Consents,
    /// `--replace` or `--restart` for the block at this position.
    pub wish: Option<(&'static str, usize)>,
    /// What goes wrong, and to which of the plan's changes.
    pub trouble: Option<(usize, Trouble)>,
}

/// Which of the consents that the plan asks for are given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Consents {
    #[default]
    All,
    None,
    /// All but the one at this position.
    AllBut(usize),
    /// For one of them, this flag instead.
    Mistaken(usize, &'static str),
}

/// A number is how many requests of that kind pass first.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    AfterPlan(Deed),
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

struct Dice {
    rng: Xoshiro256PlusPlus,
    /// Few sequences have a secret, since its digest is slow on purpose.
    secrets: bool,
}

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.rng.random_range(0..limit as u32) as usize
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn among<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn mostly<T: Clone>(&mut self, choices: &[T]) -> Option<T> {
        self.chance(75).then(|| self.among(choices))
    }

    fn position(&mut self) -> usize {
        self.below(60)
    }

    fn label(&mut self) -> char {
        self.among(&['a', 'b', 'c', 'd', 'e', 'f'])
    }

    fn vmid(&mut self) -> u32 {
        self.among(&[100, 101, 102, 103, 104, 105])
    }

    fn setting(&mut self) -> Setting {
        if self.secrets && self.chance(30) {
            return Setting::Secret(self.mostly(&[0, 1]));
        }
        match self.below(20) {
            0..2 => Setting::Vmid(self.chance(75).then(|| self.vmid())),
            2..4 => Setting::Node(self.mostly(&["pve1", "pve2"])),
            4..6 => Setting::Memory(self.mostly(&[512, 1024, 2048])),
            6 => Setting::Cores(self.mostly(&[1, 2, 4])),
            7..9 => Setting::Tags(self.mostly(&[&["web"][..], &["web", "prod"], &["db"]])),
            9..12 => Setting::State(self.mostly(&["running", "stopped"])),
            12..17 => {
                let (storage, gigabytes) = (self.among(&["local-lvm", "local-lvm", "shared"]), self.among(&[1, 2, 3]));
                Setting::Disk(self.below(2), self.chance(65).then_some(Disk { storage, gigabytes }))
            }
            17 => Setting::Nic(self.mostly(&[None, Some(10), Some(20)])),
            18 => Setting::DeletesDisks(self.chance(80)),
            _ => Setting::Retain(self.chance(80)),
        }
    }

    fn addition(&mut self) -> Edit {
        let mut settings = vec![Setting::Vmid(self.chance(65).then(|| self.vmid()))];
        let disk = Disk { storage: "local-lvm", gigabytes: 1 };
        settings.extend([0, 1].into_iter().filter(|_| self.chance(45)).map(|slot| Setting::Disk(slot, Some(disk))));
        settings.push(Setting::DeletesDisks(self.chance(25)));
        settings.extend((0..self.below(6)).map(|_| self.setting()));
        Edit::Add { container: self.chance(20), label: self.label(), settings }
    }

    fn edit(&mut self) -> Edit {
        match self.below(40) {
            0..3 => self.addition(),
            3..5 => Edit::Remove(self.position()),
            5..8 => Edit::Rename { block: self.position(), label: self.label(), declared: self.chance(50) },
            8 => Edit::Copy,
            _ => Edit::Set(self.position(), self.setting()),
        }
    }

    fn deed(&mut self) -> Deed {
        match self.below(24) {
            0..5 => Deed::Reuse { container: self.chance(15) },
            5..7 => Deed::Delete,
            7..9 => Deed::CloneTo(self.vmid()),
            9..11 => Deed::ReuseForClone(self.position()),
            11..13 => Deed::WipeDescription,
            13..15 => Deed::AddNote,
            15..19 => self.among(&[
                Deed::Set("memory", "768"),
                Deed::Set("cores", "3"),
                Deed::Set("tags", "audit"),
                Deed::Set("onboot", "1"),
            ]),
            19 => self.among(&[Deed::Tune("scsi0", "backup=0"), Deed::Tune("net0", "firewall=1")]),
            20 => Deed::AttachDisk,
            21..23 => Deed::Power,
            _ => Deed::Migrate,
        }
    }

    fn trouble(&mut self) -> Trouble {
        use Fault::*;
        let passing = self.among(&[0, 0, 0, 0, 0, 0, 0, 1, 1, 2]);
        match self.below(20) {
            0..3 => Trouble::AfterPlan(self.deed()),
            3..6 => Trouble::BeforeRead(passing, self.deed()),
            6..11 => Trouble::BeforeWrite(passing / 2, self.deed()),
            11..17 => Trouble::Fault(passing, self.among(&[KillBefore, KillAfter, KillAfter])),
            _ => Trouble::Fault(
                passing,
                self.among(&[LostReply, Unreachable, TimeoutWithEffect, FailingTask, FailingTask]),
            ),
        }
    }

    fn round(&mut self) -> Round {
        let flags = ["--adopt", "--overwrite", "--take-over", "--allow-destroy", "--restart"];
        let consents = match self.below(12) {
            0 => Consents::None,
            1 => Consents::AllBut(self.position()),
            2 => Consents::Mistaken(self.position(), self.among(&flags)),
            _ => Consents::All,
        };
        Round {
            destroy: self.chance(5),
            held: self.chance(50),
            consents,
            wish: self.chance(20).then(|| (self.among(&["--replace", "--restart", "--restart"]), self.position())),
            trouble: self.chance(85).then(|| (self.position(), self.trouble())),
        }
    }
}

impl Script {
    pub fn from_seed(seed: u64) -> Self {
        let mut dice = Dice { rng: Xoshiro256PlusPlus::seed_from_u64(seed), secrets: seed.is_multiple_of(16) };
        let mut steps = Vec::new();
        for _ in 0..dice.below(3) {
            steps.push(Step::Admin(0, Deed::Create { vmid: dice.vmid(), container: dice.chance(15) }));
        }
        // The first stack starts with guests of its own, and the administrator's may be in its way.
        let early = dice.below(steps.len() + 1) * usize::from(dice.chance(30));
        let mut start: Vec<_> = (0..2 + dice.below(2)).map(|_| Step::Edit(0, dice.addition())).collect();
        start.push(Step::Apply(0));
        steps.splice(early..early, start);
        let (mut stack, mut has_second) = (0, false);
        for _ in 0..2 + dice.below(2) {
            stack = if dice.chance(25) { 1 - stack } else { stack };
            if stack == 1 && !std::mem::replace(&mut has_second, true) {
                steps.push(Step::Edit(1, if dice.chance(40) { Edit::Copy } else { dice.addition() }));
            }
            for _ in 0..3 + dice.below(5) {
                steps.push(match dice.below(100) {
                    0..78 => Step::Edit(stack, dice.edit()),
                    78..97 => Step::Admin(dice.position(), dice.deed()),
                    97..99 => Step::Release(stack, dice.position()),
                    _ => Step::LoseState(stack),
                });
            }
            steps.push(if dice.chance(8) { Step::Apply(stack) } else { Step::Round(stack, dice.round()) });
        }
        Self { major: if dice.chance(20) { 8 } else { 9 }, steps }
    }

    /// The scripts that lack one step, or one part of a step.
    pub fn simpler(&self, index: usize) -> Vec<Self> {
        let plainer = match &self.steps[index] {
            Step::Edit(stack, Edit::Add { container, label, settings }) => (0..settings.len())
                .map(|at| [&settings[..at], &settings[at + 1..]].concat())
                .map(|settings| Step::Edit(*stack, Edit::Add { container: *container, label: *label, settings }))
                .collect(),
            Step::Round(stack, round) => vec![
                Step::Round(*stack, Round { trouble: None, ..round.clone() }),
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
