//! `pxctl drain`.

use async_trait::async_trait;

use super::apply::conclude;
use crate::cli::args::{DrainArgs, Format};
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::prompts::{Asking, Prompts};
use crate::cli::saved_run::open_stack;
use crate::engine::{Approver, Decision, Error, Proposal, Result};
use crate::eval::Variables;
use crate::plan::{Consents, Plan};
use crate::render::{drain, safe};

pub async fn run(console: &Console, args: DrainArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let node = args.node.as_str();
    if args.undo {
        let was_drained = open_stack(console, &args.stack_args, Variables::Optional)?.undo_drain(node).await?;
        match console.events() {
            Some(stdout) => stdout.print(&drain::undone_event(node, was_drained)),
            None => console.print(&drain::undone_text(node, was_drained)),
        }
        return Ok(Exit::Done);
    }
    let workspace = open_stack(console, &args.stack_args, Variables::Required)?;
    let asking = if args.yes { Asking::Never } else { Asking::at(console) };
    let approver = DrainPrompts { node, prompts: Prompts { console, asking, once_approved: None } };
    console.catch_signals();
    let outcome = workspace.drain(node, &args.request(), &approver).await?;
    let exit = conclude(console, &outcome.apply);
    match console.events() {
        Some(stdout) => stdout.print(&drain::outcome_event(node, &outcome)),
        None => console.print(&drain::outcome_text(node, &outcome)),
    }
    Ok(exit)
}

/// Asks as an apply does, and also when nothing can be moved, since the node is drained all the same.
struct DrainPrompts<'a> {
    node: &'a str,
    prompts: Prompts<'a>,
}

#[async_trait(?Send)]
impl Approver for DrainPrompts<'_> {
    fn show(&self, proposal: &Proposal) {
        let console = self.prompts.console;
        if proposal.plan.is_empty() && console.events().is_none() {
            console.print("There is nothing to move.\n");
        } else {
            self.prompts.show(proposal);
        }
    }

    fn can_consent(&self) -> bool {
        self.prompts.can_consent()
    }

    async fn ask_for_consents(&self, plan: &Plan) -> Result<Consents> {
        self.prompts.ask_for_consents(plan).await
    }

    async fn approve(&self, _: &Plan) -> Result<Decision> {
        match self.prompts.asking {
            Asking::Never => Ok(Decision::Approved),
            Asking::AtTerminal => {
                let agrees = self.prompts.console.confirm(&format!("Drain {}?", safe(self.node))).await?;
                Ok(if agrees { Decision::Approved } else { Decision::Declined })
            }
            Asking::NoTerminal => {
                Err(Error::failed("nothing was changed: there is no terminal to ask at").hint("pass --yes to go ahead"))
            }
        }
    }
}
