//! `apply` and `destroy`: from the command line, and any plan that was shown, to an order.

use std::path::Path;

use super::args::{ApplyArgs, Execution, Format, Target};
use super::console::{Console, say};
use super::failure::{Failure, Outcome, Result};
use super::memory::{Memory, Selection, Shown};
use super::rounds::{Order, run};
use super::session::with_session;
use super::workspace::{Variables, Workspace};
use crate::plan::{Consent, Id, Options};

fn read_saved(path: &Path, target: &Target) -> Result<Memory> {
    let mut memory = Memory::read(path).map_err(|failure| failure.hint("a manifest goes after -f"))?;
    if memory.plan.is_none() {
        return Err(Failure::new("that file holds no plan"));
    }
    memory.place = memory.place.overridden(target)?;
    say(&format!("Using {}, for the saved plan.", memory.place.flags()));
    Ok(memory)
}

/// The selectors of the plan that was shown, unless the command line has its own.
fn selection(shown: Option<&Shown>, given: Selection) -> Selection {
    let Some(Shown { selection: earlier, begun, .. }) = shown else { return given };
    if !given.is_whole() {
        return Selection { destroy: earlier.destroy, ..given };
    }
    if !earlier.flags().is_empty() {
        let source = if *begun { "the apply that did not finish" } else { "the plan" };
        say(&format!("Using {}, from {source}.", earlier.flags().join(" ")));
    }
    Selection { replace: [&earlier.replace[..], &given.replace].concat(), ..earlier.clone() }
}

pub async fn apply(console: &Console, ApplyArgs { saved, execution: args }: ApplyArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let memory = match &saved {
        Some(path) => read_saved(path, &args.place)?,
        None => Memory::recall(&args.place)?,
    };
    let shown = memory.plan.clone().filter(|_| args.place.files.is_empty());
    if saved.is_none() && shown.as_ref().is_some_and(|shown| shown.selection.destroy) {
        let flags = memory.place.flags();
        return Err(Failure::refusal("nothing was changed: the last plan here was one to destroy the stack")
            .hint(format!("to destroy it, run `pxctl destroy {flags}`"))
            .hint(format!("to apply the manifests, run `pxctl plan` first, or `pxctl apply {flags}`")));
    }
    let selection = selection(shown.as_ref(), Selection::new(&args.choices, false));
    let variables = if selection.destroy { Variables::Optional } else { Variables::Required };
    // A saved plan that is refused stays the limit, should a bare `apply --yes` come next.
    let left = Memory::new(memory.place, memory.plan.map(|plan| Shown { inputs: None, ..plan }));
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
    let is_resumed = shown.as_ref().is_some_and(|shown| shown.begun);
    let is_limited = (yes || saved.is_some()) && !is_resumed;
    // A selector may name what the unfinished apply has removed already.
    let options = Options { later_round: is_resumed, ..selection.options(&args.choices) };
    let order = Order { selection, options, yes, approval: args.approve, shown, is_limited };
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
    let order = Order { selection, options, yes: args.yes, approval: args.approve, shown: None, is_limited: false };
    with_session(console, &workspace, async |session| run(session, order).await).await
}
