//! The commands that a user types, and the trouble that they run into.

use super::audit::Mandate;
use super::cluster::writes_in;
use super::manifest::{Manifest, SECRETS};
use super::plan::{Change, Facts, Plan};
use super::script::{Consents, Fault, Round, STACKS, Stack, Trouble};
use super::world::World;
use super::{Promise, Verdict, ensure};
use crate::support::{Value, json};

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
        Mandate { stack, manifest, plan, flags: flags.to_vec(), seen: self.owners.clone(), releases: None }
    }

    fn plan(&mut self, stack: Stack, destroy: bool, flags: &[String]) -> Verdict<Plan> {
        let (file, mode) = (self.save(stack), if destroy { " --destroy" } else { "" });
        let process = self.start(stack, &format!("plan {file} --format json{mode} {}", flags.join(" ")));
        let outcome = self.finish(process)?;
        ensure!(Promise::TruePlan, writes_in(&self.sandbox.new_log()).is_empty(), "a plan wrote to the cluster");
        ensure!(Promise::Conduct, matches!(outcome.code, Some(0 | 3)), "the plan failed");
        let plan: Plan = serde_json::from_str(&outcome.stdout).unwrap();
        for change in &plan.changes {
            self.tally.count("planned", &change.action);
            self.say(format!("    {change} {}", change.needs.join(" ")).trim_end());
        }
        let manifest = if destroy { &Manifest::default() } else { &self.manifests[stack] };
        Facts { stack, manifest, cluster: &self.cluster, owners: &self.owners, flags }.judge(&plan)?;
        Ok(plan)
    }

    /// After an apply that says it is done.
    fn confirm(&mut self, stack: Stack, destroy: bool, flags: &[String]) -> Verdict {
        let plan = self.plan(stack, destroy, flags)?;
        ensure!(Promise::EmptyPlan, plan.changes.is_empty(), "the second plan says `{}`", plan.changes[0]);
        self.tally.count("in all", "empty second plans");
        self.owners.settle(stack, &self.manifests[stack], &self.cluster);
        self.unfinished[stack] = false;
        Ok(())
    }

    /// With no plan to compare, the model alone says whether it is done.
    pub fn apply_unplanned(&mut self, stack: Stack) -> Verdict {
        let (file, mandate) = (self.save(stack), self.mandate(stack, false, None, &[]));
        let process = self.start(stack, &format!("apply --yes {file}"));
        let code = self.finish(process)?.code;
        let writes = self.audit(&mandate, None)?;
        ensure!(Promise::Conduct, code == Some(0) || code == Some(3) && writes == 0, "nothing was in its way");
        if code == Some(0) {
            let manifest = &self.manifests[stack];
            let facts = Facts { stack, manifest, cluster: &self.cluster, owners: &self.owners, flags: &[] };
            facts.judge(&Plan { changes: Vec::new() })?;
            self.owners.settle(stack, manifest, &self.cluster);
        }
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

    pub fn round(&mut self, stack: Stack, round: &Round) -> Verdict {
        let blocks = self.manifests[stack].0.iter().filter(|_| !round.destroy);
        let wish = round.wish.and_then(|(flag, at)| Some(format!("{flag} {}", blocks.cycle().nth(at)?.address())));
        let mut flags = Vec::from_iter(wish);
        let mut plan = self.plan(stack, round.destroy, &flags)?;
        let mut given = give(round.consents, needs(&plan));
        // These two are wishes as well as consents, so they make another plan.
        if given.iter().any(|flag| flag.starts_with("--restart") || flag.starts_with("--replace")) {
            flags.append(&mut given);
            plan = self.plan(stack, round.destroy, &flags)?;
            given = if round.consents == Consents::All { needs(&plan) } else { Vec::new() };
            given.retain(|flag| !flag.starts_with("--restart") && !flag.starts_with("--replace"));
        }
        flags.append(&mut given);
        if plan.changes.is_empty() {
            return Ok(());
        }
        let held = round.held || matches!(round.trouble, Some((_, Trouble::AfterPlan(_))));
        let command = match (held, round.destroy) {
            (true, _) => "apply --yes".to_owned(),
            (false, true) => format!("destroy --yes {}", self.save(stack)),
            (false, false) => format!("apply --yes {}", self.save(stack)),
        };
        let arguments = format!("{command} {}", flags.join(" "));
        if round.destroy && !held {
            flags.push(format!("--allow-destroy {}", STACKS[stack]));
        }
        let is_given = |need: &String| {
            let stronger = need.replace("--adopt", "--overwrite");
            flags.contains(need) || flags.contains(&stronger) || round.destroy && !held && need.starts_with("--allow")
        };
        let refuses = plan.changes.iter().any(Change::is_stuck) || !needs(&plan).iter().all(is_given);
        flags.iter().for_each(|flag| self.tally.count("consents", flag.split(' ').next().unwrap()));

        let mandate = self.mandate(stack, round.destroy, Some(&plan), &flags);
        let trouble = round.trouble.as_ref().filter(|_| !refuses);
        let trouble = trouble.map(|(position, trouble)| (self.aim(&mandate, &plan, *position, trouble), trouble));
        let (code, writes, struck) = self.apply(&mandate, &arguments, trouble)?;
        self.tally.count("applies", &code.map_or("killed".to_owned(), |code| format!("exit {code}")));
        if refuses {
            ensure!(Promise::Ownership, code == Some(3) && writes == 0, "it went ahead without every consent");
            return Ok(());
        }
        ensure!(Promise::Conduct, struck || code == Some(0), "it had every consent, and nothing was in its way");
        let raced = struck && !matches!(trouble, Some((_, Trouble::Fault(..))));
        self.unfinished[stack] = true;
        if code == Some(0) && !raced { self.confirm(stack, round.destroy, &[]) } else { Ok(()) }
    }

    /// The VMID of one of the plan's changes, if possible one that this trouble can strike.
    fn aim(&self, mandate: &Mandate, plan: &Plan, position: usize, trouble: &Trouble) -> u32 {
        let within_reach = |change: &&Change| match trouble {
            Trouble::BeforeWrite(..) => !change.is_removal(),
            Trouble::AfterPlan(_) => true,
            _ => change.action != "forget",
        };
        let change = plan.changes.iter().filter(within_reach).cycle().nth(position).unwrap_or(&plan.changes[0]);
        let is_free = |vmid: &u32| !self.cluster.guests.contains_key(vmid) && !mandate.manifest.states(*vmid);
        change.vmid.or((100..).find(is_free)).unwrap()
    }

    /// Adds a rule for one of the requests about a guest. Its create has no VMID in the path, and needs its own rule.
    fn rule(&self, vmid: u32, paths: &str, skip: usize, mut rule: Value) -> Value {
        let creates = !self.cluster.guests.contains_key(&vmid) && !paths.contains("current");
        if creates && skip == 0 {
            (rule["path"], rule["params"]) = ("/(qemu|lxc)$".into(), json!({ "vmid": vmid }));
        } else {
            (rule["path"], rule["skip"]) = (format!("/{vmid}({paths})$").into(), (skip - usize::from(creates)).into());
        }
        self.sandbox.hook("faults", rule)
    }

    /// Returns the exit code, the number of writes, and whether the trouble came about.
    fn apply(
        &mut self,
        mandate: &Mandate,
        arguments: &str,
        trouble: Option<(u32, &Trouble)>,
    ) -> Verdict<(Option<i32>, usize, bool)> {
        const GUARDED: &str = "/config|/resize|/move_disk|/move_volume";
        let writes = format!("{GUARDED}|/migrate|/status/start|/status/stop|/status/shutdown|");
        let hold = |at: &str| json!({ "effect": "hold", "at": at });
        let (mut held, mut fault) = (None, None);
        match trouble {
            None => {}
            Some((vmid, Trouble::AfterPlan(deed))) => self.administer(vmid, deed),
            Some((vmid, &Trouble::BeforeRead(skip, _))) => {
                held = Some(self.rule(vmid, "/status/current", skip, hold("before")));
            }
            Some((vmid, &Trouble::BeforeWrite(skip, _))) => held = Some(self.rule(vmid, GUARDED, skip, hold("before"))),
            Some((vmid, &Trouble::Fault(skip, kind))) => {
                // A server may quote what it was sent.
                let blocks = mandate.manifest.0.iter().filter_map(|block| block.secret);
                let message: String = blocks.map(|secret| format!(" {}", SECRETS[secret])).collect();
                let effect = match kind {
                    Fault::KillAfter => None,
                    Fault::KillBefore | Fault::Unreachable => Some(json!({ "effect": "unreachable" })),
                    Fault::LostReply => Some(json!({ "effect": "lost_reply" })),
                    Fault::TimeoutWithEffect => Some(json!({ "effect": "timeout", "applied": true })),
                    Fault::FailingTask => Some(json!({ "effect": "fail_task", "message": format!("broken{message}") })),
                };
                fault = effect.map(|effect| self.rule(vmid, &writes, skip, effect));
                let kills = matches!(kind, Fault::KillBefore | Fault::KillAfter);
                held = kills.then(|| self.rule(vmid, &writes, skip, hold("after")));
            }
        }
        // With one request at a time, the cluster stands still while that one is held.
        let pace = if held.is_some() { " --parallelism 1" } else { "" };
        let mut process = self.start(mandate.stack, &format!("{}{pace}", arguments.trim_end()));
        let reached = held.as_ref().is_some_and(|hold| self.reaches(&mut process, hold));
        let struck_at = |vmid: u32, skip: usize, what: &str| format!("    held at {what} {} of {vmid}:", skip + 1);
        let (mut sent, mut overtaken) = (0, None);
        match trouble.filter(|_| reached) {
            Some((vmid, trouble @ (Trouble::BeforeRead(skip, deed) | Trouble::BeforeWrite(skip, deed)))) => {
                overtaken = Some(vmid).filter(|_| matches!(trouble, Trouble::BeforeWrite(..)));
                self.say(struck_at(vmid, *skip, if overtaken.is_some() { "guarded write" } else { "read" }));
                sent = self.audit(mandate, None)?;
                self.administer(vmid, deed);
                self.sandbox.clear_faults();
            }
            Some(_) => process.0.kill().unwrap(),
            None => {}
        }
        let code = self.finish(process)?.code;
        let struck = reached
            || matches!(trouble, Some((_, Trouble::AfterPlan(_))))
            || fault.as_ref().is_some_and(|fault| self.sandbox.strikes_within(fault, 0));
        match trouble.filter(|_| struck) {
            Some((vmid, Trouble::Fault(skip, kind))) => {
                self.say(format!("    fault: {kind:?} at write {} of {vmid}", skip + 1));
                self.tally.add("faults that struck", kind);
            }
            Some((_, race)) => self.tally.add("races that struck", race),
            None => {}
        }
        if held.or(fault).is_some() {
            self.sandbox.clear_faults();
        }
        Ok((code, sent + self.audit(mandate, overtaken)?, struck))
    }
}
