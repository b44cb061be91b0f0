//! `apply` and `destroy`: from the command line, and any plan that was shown, to an order.

use super::args::{ApplyArgs, Execution, Format};
use super::console::Console;
use super::failure::{Failure, Outcome};
use super::memory::{Memory, Selection};
use super::rounds::{Order, run};
use super::session::with_session;
use super::workspace::{Variables, Workspace};
use crate::plan::{Consent, Id};

pub async fn apply(console: &Console, ApplyArgs { saved, execution: args }: ApplyArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let mut memory = Memory::recall(&args.place)?;
    if let Some(path) = &saved {
        memory = Memory::read(path).map_err(|failure| failure.hint("a manifest goes after -f"))?;
    }
    memory.place = memory.place.overridden(&args.place)?;
    let given = Selection::new(&args.choices, false);
    let shown = memory.plan.clone().filter(|_| args.place.files.is_empty());
    let selection = match &shown {
        Some(shown) if given.is_whole() => {
            Selection { replace: [&shown.selection.replace[..], &given.replace].concat(), ..shown.selection.clone() }
        }
        Some(shown) => Selection { destroy: shown.selection.destroy, ..given },
        None => given,
    };
    if saved.is_some() && shown.is_none() {
        return Err(Failure::new("that file holds no plan"));
    }
    let variables = if selection.destroy { Variables::Optional } else { Variables::Required };
    let left = if saved.is_some() { Memory::new(memory.place, None) } else { memory };
    let workspace = Workspace::load_and_leave(console, &left, &args.place, variables)?;
    if let Some(saved) = shown.as_ref().and_then(|shown| shown.inputs.as_ref()) {
        let now = workspace.hashes(&saved.salt);
        if now != *saved {
            let what = if now.files == saved.files {
                "the variables are not those of the saved plan"
            } else {
                "the manifests changed since the plan was saved"
            };
            return Err(Failure::refusal(format!("nothing was changed: {what}"))
                .hint("a saved plan holds no --var values; give them again, or make a new plan"));
        }
    }
    // Naming a saved plan is all the approval that a script can give. Whoever answers at a terminal sees the new plan.
    let yes = args.yes || saved.is_some() && !console.is_interactive();
    let limit = shown.filter(|_| yes || saved.is_some());
    let order = Order { options: selection.options(&args.choices), selection, yes, limit };
    with_session(console, &workspace, async |session| run(session, order).await).await
}

pub async fn destroy(console: &Console, args: Execution) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    if args.place.files.is_empty() {
        return Err(Failure::new("destroy needs -f: it never assumes which stack you mean"));
    }
    let workspace = Workspace::recall(console, &args.place, Variables::Optional)?;
    let selection = Selection::new(&args.choices, true);
    let mut options = selection.options(&args.choices);
    options.consents.0.push((Consent::AllowDestroy, Id::Word(workspace.name.clone())));
    with_session(console, &workspace, async |session| {
        run(session, Order { selection, options, yes: args.yes, limit: None }).await
    })
    .await
}
