//! `pxctl destroy`.

use super::apply::execute;
use crate::cli::args::{DestroyArgs, Format};
use crate::cli::console::Console;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::prompts::Asking;
use crate::cli::saved_run::SavedRun;
use crate::engine::{ApplyRequest, Selection};
use crate::eval::Variables;
use crate::plan::{Consent, Id};

pub async fn run(console: &Console, DestroyArgs { backup, execution: args }: DestroyArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    if args.stack_args.files.is_empty() {
        return Err(Failure::new("destroy needs -f: it never assumes which stack you mean"));
    }
    let flags = SavedRun::recall(&args.stack_args)?.stack_flags;
    let workspace = flags.open(console, &args.stack_args, Variables::Optional)?;
    let selection = Selection { destroy: true, safeguards: backup.safeguards(), ..args.selectors.selection() };
    let mut plan = args.selectors.request(selection, args.approve);
    // The command is itself the consent to lose what the stack owns.
    plan.consents.0.push((Consent::AllowDestroy, Id::Word(workspace.name.clone())));
    let asking = if args.yes { Asking::Never } else { Asking::at(console) };
    execute(console, &workspace, flags, ApplyRequest { plan, earlier: None }, asking).await
}
