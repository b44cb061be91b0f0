//! Getting the user's go-ahead for a plan. While any consent is missing, nothing is changed.

use super::console::Console;
use super::failure::{Failure, Result};
use super::session::Session;
use crate::eval::Stack;
use crate::plan::{Action, Approval, Change, Consent, Plan, RequiredConsent};
use crate::render::{count, safe, shell_word};

const MOST_LISTED: usize = 10;

fn flags<'a>(needs: impl Iterator<Item = &'a RequiredConsent>) -> String {
    let flags: Vec<String> = needs.map(|need| format!("{} {}", need.consent.flag(), shell_word(&need.id))).collect();
    let more =
        if flags.len() > MOST_LISTED { format!(", and {} more", flags.len() - MOST_LISTED) } else { String::new() };
    flags[..flags.len().min(MOST_LISTED)].join(" ") + &more
}

fn refusal(plan: &Plan) -> Failure {
    let missing = || plan.shown().flat_map(Change::missing);
    let failure = match plan.collisions() {
        0 => Failure::refusal(
            "nothing was changed: the plan loses data, weakens a protection or interrupts a guest or a node, and that needs your consent",
        ),
        collisions => {
            Failure::refusal(format!("nothing was changed: {} to settle first", count(collisions, "collision")))
        }
    };
    failure.hints(missing().next().map(|_| format!("if that is what you want, pass {}", flags(missing()))))
}

/// One collision at a time, and the answer has to name it.
async fn settle_collisions(console: &Console, plan: &mut Plan) -> Result<bool> {
    for change in plan.changes.iter_mut().filter(|change| change.selected) {
        for need in change.needs.iter_mut().filter(|need| !need.granted && need.consent.is_for_collision()) {
            let verb = need.consent.flag().trim_start_matches('-').replace('-', " ");
            let (what, answer) = match &change.key {
                _ if matches!(need.id, crate::plan::Id::Number(_)) => ("VMID", need.id.to_string()),
                Some(key) if !key.id().contains('/') => ("name", key.id().to_owned()),
                _ => ("address", need.id.to_string()),
            };
            let question = format!("To {verb} {} as {}, type its {what}:", safe(&answer), safe(&change.address));
            need.granted = console.ask(&question).await? == answer;
            if !need.granted {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// One question for all changes that need the same consent.
async fn settle_all(console: &Console, plan: &mut Plan, consent: Consent, verb: &str) -> Result<bool> {
    let asking = |change: &&Change| change.missing().any(|need| need.consent == consent);
    let names: Vec<String> = plan.shown().filter(asking).map(|change| safe(&change.address)).collect();
    if names.is_empty() {
        return Ok(true);
    }
    let listed = if names.len() > MOST_LISTED { count(names.len(), "resource") } else { names.join(", ") };
    let granted = console.confirm(&format!("{verb} {listed}, as shown?")).await?;
    let needs = plan.changes.iter_mut().flat_map(|change| &mut change.needs);
    needs.filter(|need| need.consent == consent).for_each(|need| need.granted |= granted);
    Ok(granted)
}

/// Grants every consent of the plan if `code` is its own. An empty code is none, for a pipeline that always passes one.
pub fn redeem(session: &Session, plan: &mut Plan, code: Option<&str>) -> Result<()> {
    let Some(code) = code.filter(|code| !code.trim().is_empty()) else { return Ok(()) };
    let hint = match Approval::of(plan, &session.cluster, &session.console.secrets) {
        Some(approval) if approval.is(code) => return Ok(plan.grant_all(&session.workspace.stack)?),
        Some(_) => "it is for another stack or cluster, or for other objects or losses; review this plan",
        None => "this plan needs no consent, so leave --approve out",
    };
    Err(Failure::refusal(format!("nothing was changed: the approval code {} does not fit this plan", safe(code)))
        .hint(hint))
}

/// With `yes` nothing is asked, so whatever the flags do not allow is refused.
pub async fn approve(console: &Console, stack: &Stack, plan: &mut Plan, yes: bool) -> Result<()> {
    let asks = console.is_interactive() && !yes;
    if plan.shown().any(|change| change.action == Action::Conflict) {
        return Err(refusal(plan));
    }
    if plan.lacks_consent() {
        let settled = asks
            && settle_collisions(console, plan).await?
            && settle_all(console, plan, Consent::AllowDestroy, "Accept the losses of").await?
            && settle_all(console, plan, Consent::Restart, "Interrupt").await?;
        if !settled {
            return Err(refusal(plan));
        }
        plan.recheck(stack)?;
    }
    match plan.has_work() && !yes {
        false => Ok(()),
        true if !asks => {
            Err(Failure::new("nothing was changed: there is no terminal to ask at")
                .hint("pass --yes to apply this plan"))
        }
        true if console.confirm("Apply this plan?").await? => Ok(()),
        true => Err(Failure::new("nothing was changed")),
    }
}
