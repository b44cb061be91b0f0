//! Showing the plans of an apply, and asking about them at the terminal.

use async_trait::async_trait;

use super::console::{Console, say};
use super::reporter::heading;
use super::saved_run::SavedRun;
use crate::engine::{Approver, Decision, Error, Proposal, Result};
use crate::plan::{Change, Consent, Consents, Id, Plan, RequiredConsent};
use crate::render::{count, events, plan_text, safe};

const MOST_LISTED: usize = 10;

/// Whether a command asks before it goes ahead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    /// It has its go-ahead, so whatever the flags do not allow is refused.
    Never,
    AtTerminal,
    /// It would have to ask, and cannot.
    NoTerminal,
}

impl Asking {
    /// For a command that has no go-ahead yet.
    pub fn at(console: &Console) -> Self {
        if console.is_interactive() { Self::AtTerminal } else { Self::NoTerminal }
    }
}

/// The command line's approver.
pub struct Prompts<'a> {
    pub console: &'a Console,
    pub asking: Asking,
    /// What to remember for the next command once a plan is approved.
    pub once_approved: Option<&'a SavedRun>,
}

impl Prompts<'_> {
    /// Asks about one collision. The answer has to name the object.
    async fn confirm_collision(&self, change: &Change, need: &RequiredConsent) -> Result<bool> {
        let verb = need.consent.flag().trim_start_matches('-').replace('-', " ");
        let (what, answer) = match &change.key {
            _ if matches!(need.id, Id::Number(_)) => ("VMID", need.id.to_string()),
            Some(key) if !key.id().contains('/') => ("name", key.id().to_owned()),
            _ => ("address", need.id.to_string()),
        };
        let question = format!("To {verb} {} as {}, type its {what}:", safe(&answer), safe(&change.address));
        Ok(self.console.ask(&question).await? == answer)
    }
}

#[async_trait(?Send)]
impl Approver for Prompts<'_> {
    fn show(&self, proposal: &Proposal) {
        let Proposal { plan, approval, round, .. } = proposal;
        let secrets = &self.console.secrets;
        let text = || plan_text(plan, approval.as_ref(), &heading(proposal), secrets);
        let Some(stdout) = self.console.events() else { return self.console.print(&text()) };
        stdout.print(&events::plan(plan, approval.as_ref(), *round, secrets));
        // Whoever is asked has to see what about.
        if self.asking == Asking::AtTerminal {
            say(&text());
        }
    }

    fn can_consent(&self) -> bool {
        self.asking == Asking::AtTerminal
    }

    /// Each collision has a question of its own, and the losses and the interruptions have one each. The first no ends
    /// the questions.
    async fn ask_for_consents(&self, plan: &Plan) -> Result<Consents> {
        let missing: Vec<(&Change, &RequiredConsent)> =
            plan.shown().flat_map(|change| change.missing().map(move |need| (change, need))).collect();
        let mut given = Consents::default();
        for (change, need) in missing.iter().filter(|(_, need)| need.consent.is_for_collision()) {
            if !self.confirm_collision(change, need).await? {
                return Ok(given);
            }
            given.0.push((need.consent, need.id.clone()));
        }
        for (consent, verb) in [(Consent::AllowDestroy, "Accept the losses of"), (Consent::Restart, "Interrupt")] {
            let needing = || missing.iter().filter(|(_, need)| need.consent == consent);
            let names: Vec<String> = needing().map(|(change, _)| safe(&change.address)).collect();
            let listed = match names.len() {
                0 => continue,
                1..=MOST_LISTED => names.join(", "),
                many => count(many, "resource"),
            };
            if !self.console.confirm(&format!("{verb} {listed}, as shown?")).await? {
                break;
            }
            given.0.extend(needing().map(|(_, need)| (consent, need.id.clone())));
        }
        Ok(given)
    }

    async fn approve(&self, plan: &Plan) -> Result<Decision> {
        match self.asking {
            _ if !plan.has_work() => {}
            Asking::AtTerminal if !self.console.confirm("Apply this plan?").await? => return Ok(Decision::Declined),
            Asking::NoTerminal => {
                let error = Error::failed("nothing was changed: there is no terminal to ask at");
                return Err(error.hint("pass --yes to apply this plan"));
            }
            Asking::AtTerminal | Asking::Never => {}
        }
        if let Some(run) = self.once_approved {
            run.remember()?;
        }
        Ok(Decision::Approved)
    }
}
