//! The races and faults that an apply runs into.

use super::Verdict;
use super::audit::Mandate;
use super::manifest::SECRETS;
use super::objects::Object;
use super::plan::{Change, Plan};
use super::script::{Fault, Trouble};
use super::world::World;
use crate::support::{Value, json};

/// What a trouble is aimed at.
#[derive(Clone, Copy, Debug)]
pub enum Aim {
    Guest(u32),
    /// With the method of the writes that are struck.
    Object(Object, &'static str),
}

impl std::fmt::Display for Aim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Guest(vmid) => vmid.fmt(f),
            Self::Object(object, _) => f.write_str(object.address()),
        }
    }
}

impl World<'_> {
    /// One of the plan's changes, if possible one that this trouble can strike. Only guests are raced mid-apply.
    pub fn aim(&self, mandate: &Mandate, plan: &Plan, position: usize, trouble: &Trouble) -> Option<Aim> {
        let races = matches!(trouble, Trouble::BeforeRead(..) | Trouble::BeforeWrite(..));
        let mut changes = plan.changes.iter().filter(|change| !races || change.object().is_none());
        let within_reach = |change: &&Change| match trouble {
            Trouble::BeforeWrite(..) => !change.is_removal(),
            Trouble::AfterPlan(..) => true,
            _ => change.action != "forget",
        };
        let change = changes.clone().filter(within_reach).cycle().nth(position).or_else(|| changes.next())?;
        if let Some(object) = change.object() {
            let method = match change.action.as_str() {
                _ if object == Object::Grant => "PUT",
                "create" => "POST",
                "destroy" | "replace" => "DELETE",
                _ => "PUT",
            };
            return Some(Aim::Object(object, method));
        }
        let is_free = |vmid: &u32| !self.cluster.guests.contains_key(vmid) && !mandate.manifest.states(*vmid);
        change.vmid.or((100..).find(is_free)).map(Aim::Guest)
    }

    /// Adds a rule for one of the requests about an object. The create of a guest has no VMID in the path, and needs its own rule.
    fn rule(&self, aim: Aim, paths: &str, skip: usize, mut rule: Value) -> Value {
        let vmid = match aim {
            Aim::Guest(vmid) => vmid,
            Aim::Object(object, method) => {
                let (collection, own) = object.paths();
                (rule["method"], rule["path"]) = (method.into(), format!("^({collection}$|{own})").into());
                return self.sandbox.hook("faults", rule);
            }
        };
        let creates = !self.cluster.guests.contains_key(&vmid) && !paths.contains("current");
        if creates && skip == 0 {
            (rule["path"], rule["params"]) = ("/(qemu|lxc)$".into(), json!({ "vmid": vmid }));
        } else {
            (rule["path"], rule["skip"]) = (format!("/{vmid}({paths})$").into(), (skip - usize::from(creates)).into());
        }
        self.sandbox.hook("faults", rule)
    }

    /// Returns the exit code, the number of writes, and whether the trouble came about.
    pub fn apply_in_trouble(
        &mut self,
        mandate: &Mandate,
        arguments: &str,
        trouble: Option<(Aim, &Trouble)>,
    ) -> Verdict<(Option<i32>, usize, bool)> {
        const GUARDED: &str = "/config|/resize|/move_disk|/move_volume";
        let writes = format!("{GUARDED}|/migrate|/status/start|/status/stop|/status/shutdown|");
        let hold = |at: &str| json!({ "effect": "hold", "at": at });
        let (mut held, mut fault) = (None, None);
        match trouble {
            None | Some((_, Trouble::AfterPlan(..))) => {}
            Some((aim, &Trouble::BeforeRead(skip, _))) => {
                held = Some(self.rule(aim, "/status/current", skip, hold("before")));
            }
            Some((aim, &Trouble::BeforeWrite(skip, _))) => held = Some(self.rule(aim, GUARDED, skip, hold("before"))),
            Some((aim, &Trouble::Fault(skip, kind))) => {
                // A server may quote what it was sent.
                let blocks = mandate.manifest.blocks.iter().filter_map(|block| block.secret);
                let message: String = blocks.map(|secret| format!(" {}", SECRETS[secret])).collect();
                let effect = match kind {
                    Fault::KillAfter => None,
                    Fault::KillBefore | Fault::Unreachable => Some(json!({ "effect": "unreachable" })),
                    Fault::LostReply => Some(json!({ "effect": "lost_reply" })),
                    Fault::TimeoutWithEffect => Some(json!({ "effect": "timeout", "applied": true })),
                    Fault::FailingTask => Some(json!({ "effect": "fail_task", "message": format!("broken{message}") })),
                };
                fault = effect.map(|effect| self.rule(aim, &writes, skip, effect));
                let kills = matches!(kind, Fault::KillBefore | Fault::KillAfter);
                held = kills.then(|| self.rule(aim, &writes, skip, hold("after")));
            }
        }
        // With one request at a time, the cluster stands still while that one is held.
        let pace = if held.is_some() { " --parallelism 1" } else { "" };
        let mut process = self.start(mandate.stack, &format!("{}{pace}", arguments.trim_end()));
        let reached = held.as_ref().is_some_and(|hold| self.reaches(&mut process, hold));
        let struck_at = |vmid: u32, skip: usize, what: &str| format!("    held at {what} {} of {vmid}:", skip + 1);
        let (mut sent, mut overtaken) = (0, None);
        match trouble.filter(|_| reached) {
            Some((
                Aim::Guest(vmid),
                trouble @ (Trouble::BeforeRead(skip, deed) | Trouble::BeforeWrite(skip, deed)),
            )) => {
                overtaken = Some(vmid).filter(|_| matches!(trouble, Trouble::BeforeWrite(..)));
                self.say(struck_at(vmid, *skip, if overtaken.is_some() { "guarded write" } else { "read" }));
                sent = self.audit(mandate, None)?;
                self.administer(vmid, deed);
                self.owners.begin(mandate.stack, &mandate.manifest);
                self.sandbox.clear_faults();
            }
            Some(_) => process.0.kill().unwrap(),
            None => {}
        }
        let code = self.finish(process)?.code;
        let struck = reached
            || matches!(trouble, Some((_, Trouble::AfterPlan(..))))
            || fault.as_ref().is_some_and(|fault| self.sandbox.strikes_within(fault, 0));
        match trouble.filter(|_| struck) {
            Some((aim, Trouble::Fault(skip, kind))) => {
                self.say(format!("    fault: {kind:?} at write {} of {aim}", skip + 1));
                self.tally.add("faults that struck", kind);
                self.tally.add("struck at", &aim);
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
