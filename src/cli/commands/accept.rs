//! `pxctl accept`.

use async_trait::async_trait;

use crate::cli::args::AcceptArgs;
use crate::cli::console::Console;
use crate::cli::failure::{Exit, Outcome};
use crate::cli::prompts::Asking;
use crate::cli::saved_run::open_stack;
use crate::engine::accept::{AcceptApprover, AcceptOutcome, Acceptance};
use crate::engine::{self, Decision, Error};
use crate::eval::Variables;
use crate::render::{acceptance_text, count};

pub async fn run(console: &Console, args: AcceptArgs) -> Outcome {
    let workspace = open_stack(console, &args.stack_args, Variables::Required)?;
    let asking = if args.yes { Asking::Never } else { Asking::at(console) };
    console.catch_signals();
    let AcceptOutcome { values, files, is_state_shared } =
        workspace.accept(args.id.as_ref(), &Review { console, asking }).await?;
    if values == 0 {
        console.print("Nothing to accept.\n");
        return Ok(Exit::Done);
    }
    console.print(&format!("Accepted {} into {}.\n", count(values, "value"), count(files, "file")));
    if is_state_shared {
        console
            .print("The state is shared, so merge this now: an apply from a checkout without it undoes the change.\n");
    }
    Ok(Exit::Done)
}

/// Shows the edits, and asks.
struct Review<'a> {
    console: &'a Console,
    asking: Asking,
}

#[async_trait(?Send)]
impl AcceptApprover for Review<'_> {
    async fn approve(&self, acceptance: &Acceptance<'_>) -> engine::Result<Decision> {
        self.console.print(&acceptance_text(acceptance, &self.console.secrets));
        match self.asking {
            _ if acceptance.taken.is_empty() => {}
            Asking::AtTerminal if !self.console.confirm("Write these changes?").await? => {
                return Ok(Decision::Declined);
            }
            Asking::NoTerminal => {
                let error = Error::failed("nothing was changed: there is no terminal to ask at");
                return Err(error.hint("pass --yes to write these changes"));
            }
            Asking::AtTerminal | Asking::Never => {}
        }
        Ok(Decision::Approved)
    }
}
