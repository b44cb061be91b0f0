//! The commands that a user types.

use super::audit::Mandate;
use super::cluster::writes_in;
use super::manifest::Manifest;
use super::plan::{Change, Facts, Plan};
use super::script::{Consents, Round, STACKS, Stack, Trouble};
use super::trouble::Aim;
use super::world::World;
use super::{Promise, Verdict, ensure};

/// Where a plan to destroy is saved, since only a saved one can be applied.
const SAVED: &str = "destroy.plan";

/// A plan that the user has read, and their answer to it.
struct Review {
    plan: Plan,
    /// Their wish and their consents, each as `--FLAG ID`.
    flags: Vec<String>,
    /// What they type for those, which may be an approval code.
    typed: Vec<String>,
}

/// The consents that the user gives, of those that the plan asks for.
fn give(consents: Consents, mut needs: Vec<String>) -> Vec<String> {
    let count = needs.len();
    match consents {
        Consents::None => needs.clear(),
        Consents::AllBut(position) if count > 0 => _ = needs.remove(position % count),
        Consents::Mistaken(position, flag) if count > 0 => {
            let need = &mut needs[position % count];
            *need = format!("{flag} {}", need.split_once(' ').unwrap().1);
        }
        _ => {}
    }
    needs
}

fn needs(plan: &Plan) -> Vec<String> {
    plan.changes.iter().flat_map(|change| change.needs.clone()).collect()
}

impl World<'_> {
    fn mandate<'p>(&self, stack: Stack, destroy: bool, plan: Option<&'p Plan>, flags: &[String]) -> Mandate<'p> {
        let manifest = if destroy { Manifest::default() } else { self.manifests[stack].clone() };
        let (seen, seen_cluster) = (self.owners.clone(), self.cluster.clone());
        Mandate { stack, manifest, plan, flags: flags.to_vec(), seen, seen_cluster, releases: None }
    }

    fn facts<'f>(&'f self, stack: Stack, manifest: &'f Manifest, flags: &'f [String]) -> Facts<'f> {
        Facts { stack, manifest, cluster: &self.cluster, owners: &self.owners, claims: &self.claims, flags }
    }

    /// Before a run that may write.
    fn begin(&mut self, mandate: &Mandate) {
        self.owners.begin(mandate.stack, &mandate.manifest);
        self.claims.begin(mandate, &self.cluster.objects);
    }

    /// After an apply that left nothing to do.
    fn settle(&mut self, stack: Stack, manifest: &Manifest) {
        self.owners.settle(stack, manifest, &self.cluster);
        self.claims.settle(stack, manifest);
    }

    /// Whether the latest run ended with an error about what Proxmox cannot do, and some guest gives cause for it.
    fn is_rightly_rejected(&self, code: Option<i32>) -> bool {
        let has_cause = |error: &str| {
            self.cluster.guests.values().any(|guest| {
                error.contains("is in a snapshot") && !guest.snapshots.is_empty()
                    || error.contains("cannot move while") && !guest.awaiting_restart().is_empty()
                    || error.contains("`password` of container.") && guest.is_container()
            })
        };
        let mut errors = self.evidence.lines().filter(|line| line.starts_with("error: ")).peekable();
        code == Some(1) && errors.peek().is_some() && errors.all(has_cause)
    }

    fn plan(&mut self, stack: Stack, destroy: bool, flags: &[String]) -> Verdict<Plan> {
        let (file, mode) = (self.save(stack), if destroy { " --destroy" } else { "" });
        let process = self.start(stack, &format!("plan {file} --format json{mode} {}", flags.join(" ")));
        let outcome = self.finish(process)?;
        ensure!(Promise::TruePlan, writes_in(&self.sandbox.new_log()).is_empty(), "a plan wrote to the cluster");
        if self.is_rightly_rejected(outcome.code) {
            return Ok(Plan { is_rejected: true, ..Plan::default() });
        }
        ensure!(Promise::Conduct, matches!(outcome.code, Some(0 | 3)), "the plan failed");
        let plan: Plan = serde_json::from_str(&outcome.stdout).unwrap();
        for change in &plan.changes {
            self.tally.count("planned", &change.action);
            self.say(format!("    {change} {}", change.needs.join(" ")).trim_end());
        }
        let manifest = if destroy { &Manifest::default() } else { &self.manifests[stack] };
        let facts = self.facts(stack, manifest, flags);
        facts.judge(&plan)?;
        if plan.changes.iter().any(|change| change.is_stuck() && facts.is_held_by_snapshot(change)) {
            self.tally.count("in all", "volumes kept for a snapshot");
        }
        Ok(plan)
    }

    /// After an apply that says it is done.
    fn confirm(&mut self, mandate: &Mandate, destroy: bool) -> Verdict {
        let stack = mandate.stack;
        let plan = self.plan(stack, destroy, &[])?;
        ensure!(Promise::EmptyPlan, !plan.is_rejected, "the second plan fails");
        ensure!(Promise::EmptyPlan, plan.changes.is_empty(), "the second plan says `{}`", plan.changes[0]);
        self.tally.count("in all", "empty second plans");
        self.settle(stack, &mandate.manifest);
        self.unfinished[stack] = false;
        Ok(())
    }

    /// With no plan to compare, the model alone says whether it is done.
    fn apply_without_plan(&mut self, mandate: &Mandate, arguments: &str) -> Verdict {
        let (stack, untouched) = (mandate.stack, (self.owners.clone(), self.claims.clone()));
        self.begin(mandate);
        let process = self.start(stack, &format!("apply --yes {arguments}"));
        let code = self.finish(process)?.code;
        let writes = self.audit(mandate, None)?;
        let is_refused = code == Some(3) || self.is_rightly_rejected(code);
        ensure!(Promise::Conduct, code == Some(0) || is_refused && writes == 0, "nothing was in its way");
        if code == Some(0) {
            self.facts(stack, &mandate.manifest, &[]).judge(&Plan::default())?;
            self.settle(stack, &mandate.manifest);
        } else {
            self.tally.count("in all", "refusals of --yes alone");
            (self.owners, self.claims) = untouched;
        }
        Ok(())
    }

    pub fn apply_unplanned(&mut self, stack: Stack) -> Verdict {
        let file = self.save(stack);
        self.apply_without_plan(&self.mandate(stack, false, None, &[]), &file)
    }

    /// Whatever that apply does has to be what the manifest asks for.
    pub fn apply_after_destroy_plan(&mut self, stack: Stack) -> Verdict {
        self.plan(stack, true, &[])?;
        let consent = format!("--allow-destroy {}", STACKS[stack]);
        self.apply_without_plan(&self.mandate(stack, false, None, std::slice::from_ref(&consent)), &consent)
    }

    /// A command that only reads. The apply after it shows whether it changed what a bare one does.
    fn glance(&mut self, stack: Stack, command: &str) -> Verdict {
        self.tally.count("glances", command);
        let process = self.start(stack, command);
        self.finish(process)?;
        ensure!(Promise::TruePlan, writes_in(&self.sandbox.new_log()).is_empty(), "`{command}` wrote to the cluster");
        Ok(())
    }

    pub fn release(&mut self, stack: Stack, position: usize) -> Verdict {
        let Some((vmid, known)) = self.owners.of(stack).cycle().nth(position) else { return Ok(()) };
        let Some(address) = known.addresses.first().filter(|_| known.addresses.len() == 1).cloned() else {
            return Ok(());
        };
        let (file, mandate) = (self.save(stack), self.mandate(stack, true, None, &[]));
        let process = self.start(stack, &format!("state rm {address} {file}"));
        self.finish(process)?;
        self.audit(&Mandate { releases: Some(vmid), ..mandate }, None).map(drop)
    }

    /// Plans, and picks the consents for the apply.
    fn review(&mut self, stack: Stack, round: &Round, held: bool) -> Verdict<Review> {
        let blocks = self.manifests[stack].blocks.iter().filter(|_| !round.destroy);
        let wish = round.wish.and_then(|(flag, at)| Some(format!("{flag} {}", blocks.cycle().nth(at)?.address())));
        let mut flags = Vec::from_iter(wish);
        let saving = if round.destroy && held { vec![format!("--out {SAVED}")] } else { Vec::new() };
        let mut plan = self.plan(stack, round.destroy, &[&flags[..], &saving].concat())?;
        let mut given = give(round.consents, needs(&plan));
        // These two are wishes as well as consents, so they make another plan. A code stands in for `--restart`.
        let approves = round.consents == Consents::Approval;
        let is_wish = |flag: &String| flag.starts_with("--replace") || flag.starts_with("--restart") && !approves;
        if given.iter().any(is_wish) {
            flags.append(&mut given);
            plan = self.plan(stack, round.destroy, &[&flags[..], &saving].concat())?;
            given = if round.consents == Consents::All || approves { needs(&plan) } else { Vec::new() };
            given.retain(|flag| !is_wish(flag));
        }
        let mut typed = [&flags[..], &given].concat();
        if approves && !given.is_empty() {
            ensure!(Promise::Conduct, plan.approval.is_some(), "it needs consents, and has no approval code");
            typed = [flags.clone(), vec![format!("--approve {}", plan.approval.as_ref().unwrap())]].concat();
        }
        flags.append(&mut given);
        Ok(Review { plan, flags, typed })
    }

    pub fn round(&mut self, stack: Stack, round: &Round) -> Verdict {
        let held = round.held || round.glance.is_some() || matches!(round.trouble, Some((_, Trouble::AfterPlan(..))));
        let Review { plan, mut flags, typed } = self.review(stack, round, held)?;
        if plan.changes.is_empty() {
            return Ok(());
        }
        let command = match (held, round.destroy) {
            (true, false) => "apply --yes".to_owned(),
            (true, true) => format!("apply {SAVED}"),
            (false, true) => format!("destroy --yes {}", self.save(stack)),
            (false, false) => format!("apply --yes {}", self.save(stack)),
        };
        let arguments = format!("{command} {}", typed.join(" "));
        if round.destroy && !held {
            flags.push(format!("--allow-destroy {}", STACKS[stack]));
        }
        let is_given = |need: &String| {
            let stronger = need.replace("--adopt", "--overwrite");
            flags.contains(need) || flags.contains(&stronger) || round.destroy && !held && need.starts_with("--allow")
        };
        let refuses = plan.changes.iter().any(Change::is_stuck) || !needs(&plan).iter().all(is_given);
        typed.iter().for_each(|flag| self.tally.count("consents", flag.split(' ').next().unwrap()));

        if let Some(command) = round.glance {
            self.glance(stack, command)?;
        }
        let mandate = self.mandate(stack, round.destroy, Some(&plan), &flags);
        let trouble = round.trouble.as_ref().filter(|_| !refuses);
        let trouble =
            trouble.and_then(|(position, trouble)| Some((self.aim(&mandate, &plan, *position, trouble)?, trouble)));
        match trouble {
            Some((Aim::Guest(vmid), Trouble::AfterPlan(deed, _))) => self.administer(vmid, deed),
            Some((Aim::Object(object, _), Trouble::AfterPlan(_, meddling))) => self.meddle(object, *meddling),
            _ => {}
        }
        if !refuses {
            self.begin(&mandate);
        }
        let (code, writes, struck) = self.apply_in_trouble(&mandate, &arguments, trouble)?;
        self.tally.count("applies", &code.map_or("killed".to_owned(), |code| format!("exit {code}")));
        // A plan checks a guest that is someone else's only once it has the consent to take it.
        if writes == 0 && self.is_rightly_rejected(code) {
            return Ok(());
        }
        if refuses {
            ensure!(Promise::Ownership, code == Some(3) && writes == 0, "it went ahead without every consent");
            return Ok(());
        }
        ensure!(Promise::Conduct, struck || code == Some(0), "it had every consent, and nothing was in its way");
        let raced = struck && !matches!(trouble, Some((_, Trouble::Fault(..))));
        self.unfinished[stack] = true;
        if code == Some(0) && !raced {
            return self.confirm(&mandate, round.destroy);
        }
        self.claims.disturb();
        Ok(())
    }
}
