//! What the commands of all operations share.

use super::apply::conclude;
use crate::cli::args::{Format, OperationArgs};
use crate::cli::console::Console;
use crate::cli::failure::Outcome;
use crate::cli::prompts::{Asking, Prompts};
use crate::cli::saved_run::open_stack;
use crate::engine::OperationRequest;
use crate::eval::Variables;
use crate::model::Operation;
use crate::plan::Id;

/// Plans `operation` for the guests that `id` names, asks, carries it out, and prints how that went.
pub async fn run(console: &Console, id: Id, operation: Operation, args: OperationArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let workspace = open_stack(console, &args.stack_args, Variables::Optional)?;
    let asking = if args.yes { Asking::Never } else { Asking::at(console) };
    let request = OperationRequest { id, operation, consents: args.consents(), approval_code: args.approve };
    console.catch_signals();
    let outcome = workspace.operate(&request, &Prompts { console, asking, once_approved: None }).await?;
    Ok(conclude(console, &outcome))
}
