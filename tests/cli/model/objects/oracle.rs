//! The promises, for the objects without a marker.

use super::claims::{Claim, Claims};
use super::{Content, Object, Objects, Rule, THEIR_PORT};
use crate::model::audit::{Mandate, Stretch};
use crate::model::plan::{Change, Facts, Plan};
use crate::model::script::STACKS;
use crate::model::tally::Tally;
use crate::model::{Promise, Verdict, ensure};

/// What only `--allow-destroy` allows.
#[derive(Clone, Copy, Debug)]
enum Loss {
    User,
    Secret,
    TheirGrant,
    NotMadeByIt,
    OverwrittenSince,
    JobRemoved,
    JobDisabled,
    JobKeepsLess,
    FirewallOff,
    FirewallEmptied,
    LastOfTheStack,
}

/// Whether it is on, and its rules in force.
fn firewall(objects: &Objects) -> (bool, &[Rule]) {
    match objects.contents.get(&Object::Firewall) {
        Some(Content::Firewall { enable, rules }) => (*enable, rules),
        _ => (false, &[]),
    }
}

/// No rule of the model accepts SSH or the API, and Proxmox's own rules for them come last.
fn shuts_out_the_api(objects: &Objects) -> bool {
    let (is_on, rules) = firewall(objects);
    is_on && rules.contains(&Rule::DropAll)
}

fn their_rules(objects: &Objects) -> usize {
    firewall(objects).1.iter().filter(|rule| **rule == Rule::Accept(THEIR_PORT)).count()
}

/// The protections that an object no longer gives.
fn weakenings(object: Object, before: &Objects, after: &Objects) -> Vec<Loss> {
    let mut losses = Vec::new();
    match (before.contents.get(&object), after.contents.get(&object)) {
        (Some(Content::Job { .. }), None) => losses.push(Loss::JobRemoved),
        (Some(Content::Job { enabled, keep_daily }), Some(Content::Job { enabled: runs, keep_daily: keeps })) => {
            if *enabled && !runs {
                losses.push(Loss::JobDisabled);
            }
            if keeps < keep_daily {
                losses.push(Loss::JobKeepsLess);
            }
        }
        (Some(Content::Firewall { enable, rules }), _) => {
            if *enable && !firewall(after).0 {
                losses.push(Loss::FirewallOff);
            }
            if !rules.is_empty() && firewall(after).1.is_empty() {
                losses.push(Loss::FirewallEmptied);
            }
        }
        _ => {}
    }
    losses
}

impl Mandate<'_> {
    pub fn allows_object(&self, flag: &str, object: Object) -> bool {
        let for_the_stack = ["--allow-destroy", "--restart"].contains(&flag)
            && self.flags.contains(&format!("{flag} {}", STACKS[self.stack]));
        for_the_stack || self.flags.contains(&format!("{flag} {}", object.address()))
    }

    /// What goes along with an object that is deleted.
    fn losses_of_deleting(&self, object: Object, claim: &Claim, content: &Content) -> Vec<Loss> {
        let candidates = [
            (Loss::User, object == Object::User),
            // A token whose secret may never have arrived is replaced unasked.
            (Loss::Secret, object == Object::Token && !claim.is_unfinished),
            (Loss::NotMadeByIt, !claim.may_have_made),
            (Loss::OverwrittenSince, matches!(content, Content::Comment(_)) && !claim.declared.contains(content)),
            (Loss::LastOfTheStack, self.manifest.is_empty()),
        ];
        candidates.into_iter().filter(|(_, applies)| *applies).map(|(loss, _)| loss).collect()
    }

    /// Checks what a run has done to these objects, and brings the claims up to date.
    pub fn audit_objects(&self, claims: &mut Claims, stretch: &Stretch, tally: &mut Tally) -> Verdict {
        let (before, after) = (&stretch.before.objects, &stretch.after.objects);
        ensure!(Promise::TruePlan, !after.has_pool, "it applied a manifest that was only looked at");
        let is_deleted = |object: Object| {
            let mut deletes = stretch.writes.iter().filter(|write| write.method == "DELETE" && write.status == 200);
            let is_gone = !after.contents.contains_key(&object) || deletes.any(|write| write.path == object.paths().1);
            before.contents.contains_key(&object) && is_gone
        };
        let is_held = |object: Object| claims.held(self.stack, object).is_some();
        let grant_goes_with_group = is_deleted(Object::Group) && is_deleted(Object::Grant) && !is_held(Object::Grant);

        for object in Object::ALL {
            let (address, old, new) = (object.address(), before.contents.get(&object), after.contents.get(&object));
            if old == new && !is_deleted(object) || object == Object::Grant && grant_goes_with_group {
                continue;
            }
            tally.add("objects written", &object);
            let is_planned = self.shows(|change| change.address == address);
            let went_with_group = object == Object::Grant && is_deleted(Object::Group);
            ensure!(Promise::TruePlan, is_planned || went_with_group, "{address} was written, and is not in the plan");
            let is_declared = self.manifest.objects.contains_key(&object);
            let Some(old) = old else {
                ensure!(Promise::TruePlan, is_declared, "{address} was made, which the manifest does not ask for");
                continue;
            };
            let claim = claims.held(self.stack, object);
            ensure!(Promise::Ownership, claim.is_some(), "{address} is not this stack's, and was written to");

            let mut losses = weakenings(object, before, after);
            // A firewall without rules and options reads as absent, which it may be for a moment while it changes.
            if is_deleted(object) && !(object == Object::Firewall && is_declared) {
                let is_replaced = object == Object::Token && claim.unwrap().is_unfinished;
                ensure!(Promise::TruePlan, !is_declared || is_replaced, "{address} was deleted, and is declared");
                losses.extend(self.losses_of_deleting(object, claim.unwrap(), old));
                if losses.is_empty() && !self.allows_object("--allow-destroy", object) {
                    tally.count("in all", "ordinary removals");
                }
            }
            let takes_a_grant = before.grantees.contains(&object) && !after.grantees.contains(&object);
            if takes_a_grant || object == Object::Group && grant_goes_with_group {
                losses.push(Loss::TheirGrant);
            }
            for loss in losses {
                ensure!(Promise::NoLoss, self.allows_object("--allow-destroy", object), "{address}: {loss:?} unasked");
                tally.add("lost with consent", &loss);
            }
        }

        if shuts_out_the_api(after) && !shuts_out_the_api(before) {
            ensure!(Promise::NoLoss, self.allows_object("--restart", Object::Firewall), "the API was shut out unasked");
            tally.count("cut off with consent", "the API");
        }
        let removed = their_rules(before).saturating_sub(their_rules(after));
        let shown = their_rules(&self.seen_cluster.objects);
        ensure!(Promise::TruePlan, removed <= shown, "a rule that was added since the plan has been removed");
        claims.follow(self.stack, before, after);
        Ok(())
    }
}

impl Facts<'_> {
    /// All that the plan says of these objects has to be so, and all that it leaves out has to be in order.
    pub fn judge_objects(&self, plan: &Plan) -> Verdict {
        for object in Object::ALL {
            let address = object.address();
            let (declared, live) = (self.manifest.objects.get(&object), self.cluster.objects.contents.get(&object));
            match plan.changes.iter().find(|change| change.address == address) {
                Some(change) => self.judge_change(object, change)?,
                None => ensure!(
                    Promise::TruePlan,
                    declared.is_none() || declared == live,
                    "the plan leaves out {address}, which is {live:?}"
                ),
            }
        }
        Ok(())
    }

    fn judge_change(&self, object: Object, change: &Change) -> Verdict {
        let (declared, live) = (self.manifest.objects.get(&object), self.cluster.objects.contents.get(&object));
        let holds = match change.action.as_str() {
            "create" => declared.is_some() && live.is_none(),
            "update" | "replace" | "overwrite" => declared.is_some(),
            "adopt" => declared.is_some() && declared == live,
            "destroy" | "forget" => declared.is_none(),
            _ => false,
        };
        ensure!(Promise::TruePlan, holds, "the plan says `{change}` ({}), and there is {live:?}", change.reason);
        let is_ordinary = [Object::Group, Object::Grant].contains(&object)
            && self.claims.held(self.stack, object).is_some_and(|claim| claim.is_pristine)
            && !self.manifest.is_empty();
        ensure!(Promise::Conduct, !is_ordinary || change.needs.is_empty(), "`{change}` is ordinary, and needs consent");
        Ok(())
    }
}
