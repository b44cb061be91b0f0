//! `pxctl rehearse`.

use super::apply::conclude;
use crate::cli::args::{Format, RehearseArgs};
use crate::cli::console::Console;
use crate::cli::failure::Outcome;
use crate::cli::prompts::{Asking, Prompts};
use crate::cli::reporter::heading;
use crate::cli::saved_run::open_stack;
use crate::engine::{ApplyRequest, Selection};
use crate::eval::Variables;
use crate::render::plan_text;
use crate::render::rehearsal::{rehearsal_event, rehearsal_text};

pub async fn run(console: &Console, RehearseArgs { json, safeguards, execution: args }: RehearseArgs) -> Outcome {
    if json || args.format == Format::Json {
        console.stream_events();
    }
    let workspace = open_stack(console, &args.stack_args, Variables::Required)?;
    let selection = Selection { safeguards: safeguards.safeguards(), ..args.selectors.selection() };
    let request = ApplyRequest { plan: args.selectors.request(selection, args.approve), earlier: None };
    console.catch_signals();
    let approver = Prompts { console, asking: Asking::Never, once_approved: None };
    let rehearsal = Box::pin(workspace.rehearse(&request, &approver)).await?;
    let (exit, secrets) = (conclude(console, &rehearsal.outcome), &console.secrets);
    if let Some(stdout) = console.events() {
        stdout.print(&rehearsal_event(&rehearsal, secrets));
        return Ok(exit);
    }
    console.print(&rehearsal_text(&rehearsal, secrets));
    if let Some(next) = rehearsal.next.as_ref().filter(|next| !next.plan.is_empty()) {
        console.print(&format!("\n{}", plan_text(&next.plan, None, &heading(next), secrets)));
    }
    console.print("\nThis was a rehearsal: nothing real was changed.\n");
    Ok(exit)
}
