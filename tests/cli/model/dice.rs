//! How a seed becomes a sequence.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::admin::Deed;
use super::manifest::{Disk, Edit, Setting};
use super::objects::{Content, Meddling, Object, Rule};
use super::openings::{Opening, openings};
use super::script::{CYCLE, Consents, Fault, GLANCES, Round, Script, Stack, Step, Trouble};

struct Dice {
    rng: Xoshiro256PlusPlus,
    /// Few sequences have a secret, since its digest is slow on purpose.
    secrets: bool,
    /// Those that its edits are about. Few, so that several edits meet at each.
    objects: Vec<Object>,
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

    fn object(&mut self) -> Object {
        self.among(&self.objects.clone())
    }

    fn content(&mut self, object: Object) -> Content {
        match object {
            Object::Group | Object::User | Object::Token => Content::Comment(self.among(&["first", "second"]).into()),
            Object::Grant => Content::Granted,
            Object::Job => Content::Job { enabled: self.chance(75), keep_daily: self.among(&[1, 7, 30]) },
            Object::Firewall => {
                let (http, https) = (Rule::Accept(80), Rule::Accept(443));
                let lists = [vec![], vec![http], vec![https], vec![http, https], vec![https, http, Rule::DropAll]];
                let rules = self.among(&lists);
                // One that is off and has no rules cannot be told from none.
                Content::Firewall { enable: rules.is_empty() || self.chance(70), rules }
            }
        }
    }

    fn meddling(&mut self) -> Meddling {
        self.among(&[Meddling::Write, Meddling::Write, Meddling::Delete, Meddling::GrantRole])
    }

    fn step(&mut self, stack: Stack) -> Step {
        if !self.objects.is_empty() && self.chance(45) {
            let object = self.object();
            return match self.below(10) {
                0..6 => Step::Edit(stack, Edit::Declare(object, self.content(object))),
                6..8 => Step::Edit(stack, Edit::Withdraw(object)),
                _ => Step::Meddle(object, self.meddling()),
            };
        }
        match self.below(100) {
            0..75 => Step::Edit(stack, self.edit()),
            75..96 => Step::Admin(self.position(), self.deed()),
            96 => Step::ApplyAfterDestroyPlan(stack),
            97..99 => Step::Release(stack, self.position()),
            _ => Step::LoseState(stack),
        }
    }

    fn edit(&mut self) -> Edit {
        match self.below(40) {
            0..3 => self.addition(),
            3..5 => Edit::Remove(self.position()),
            5..8 => Edit::Rename { block: self.position(), label: self.label(), declared: self.chance(50) },
            8 => self.among(&[Edit::Copy, Edit::Copy, Edit::Clear]),
            _ => Edit::Set(self.position(), self.setting()),
        }
    }

    fn deed(&mut self) -> Deed {
        match self.below(28) {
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
            23..25 => Deed::Snapshot,
            25..27 => Deed::RestoreTo(self.vmid() + 50 * u32::from(self.chance(50))),
            _ => Deed::Migrate,
        }
    }

    fn trouble(&mut self) -> Trouble {
        use Fault::*;
        let passing = self.among(&[0, 0, 0, 0, 0, 0, 0, 1, 1, 2]);
        match self.below(20) {
            0..3 => Trouble::AfterPlan(self.deed(), self.meddling()),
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
            3..6 => Consents::Approval,
            _ => Consents::All,
        };
        Round {
            destroy: self.chance(5),
            held: self.chance(50),
            glance: self.chance(20).then(|| self.among(&GLANCES)),
            consents,
            wish: self.chance(20).then(|| (self.among(&["--replace", "--restart", "--restart"]), self.position())),
            trouble: self.chance(85).then(|| (self.position(), self.trouble())),
        }
    }
}

impl Script {
    pub fn from_seed(seed: u64) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut dice = Dice { rng, secrets: seed.is_multiple_of(17), objects: Vec::new() };
        let opening = openings(dice.chance(30)).into_iter().nth(((seed + CYCLE - 1) % CYCLE) as usize);
        // The first stack starts with guests of its own, and the administrator's may be in its way.
        let mut start: Vec<_> = (0..2 + dice.below(2)).map(|_| Step::Edit(0, dice.addition())).collect();
        start.push(Step::Apply(0));
        let mut steps = Vec::new();
        for _ in 0..dice.below(3) {
            steps.push(Step::Admin(0, Deed::Create { vmid: dice.vmid(), container: dice.chance(15) }));
        }
        let mut early = dice.below(steps.len() + 1) * usize::from(dice.chance(30));
        if let Some(Opening { start: own, turn }) = opening {
            // The opening's own guest gets that VMID.
            for step in &mut start {
                if let Step::Edit(_, Edit::Add { settings, .. }) = step {
                    settings.retain(|setting| *setting != Setting::Vmid(Some(100)));
                }
            }
            let consents = if seed.is_multiple_of(2) { Consents::All } else { Consents::Approval };
            let glance = Some(GLANCES[seed as usize % GLANCES.len()]);
            let round = Step::Round(0, Round { consents, glance, ..Round::default() });
            (start, early) = ([own, start, turn, vec![Step::Apply(0), round]].concat(), 0);
        }
        for step in &start {
            if let Step::Edit(_, Edit::Declare(object, _)) = step {
                dice.objects.push(*object);
            }
        }
        if !dice.objects.is_empty() {
            let another = dice.among(&Object::ALL);
            dice.objects.push(another);
        }
        steps.splice(early..early, start);
        let (mut stack, mut has_second) = (0, false);
        for _ in 0..2 + dice.below(2) {
            stack = if dice.chance(25) { 1 - stack } else { stack };
            if stack == 1 && !std::mem::replace(&mut has_second, true) {
                steps.push(Step::Edit(1, if dice.chance(40) { Edit::Copy } else { dice.addition() }));
            }
            for _ in 0..3 + dice.below(5) {
                steps.push(dice.step(stack));
            }
            steps.push(if dice.chance(8) { Step::Apply(stack) } else { Step::Round(stack, dice.round()) });
        }
        Self { major: if dice.chance(20) { 8 } else { 9 }, steps }
    }
}
