//! `pxctl apply`.

use std::path::Path;

use crate::cli::args::{ApplyArgs, Format, StackArgs};
use crate::cli::console::{Console, say};
use crate::cli::failure::{Exit, Failure, Outcome, Result};
use crate::cli::prompts::{Asking, Prompts};
use crate::cli::saved_run::SavedRun;
use crate::cli::stack_flags::StackFlags;
use crate::engine::{ApplyOutcome, ApplyRequest, ApplyStatus, EarlierPlan, SavedPlan, Selection, Workspace};
use crate::eval::Variables;
use crate::plan::{ReviewedPlan, Safeguards};
use crate::render::{events, output_lines, report_line, shell_word, way_back_warning};

pub async fn run(console: &Console, ApplyArgs { saved: file, safeguards, execution: args }: ApplyArgs) -> Outcome {
    if args.format == Format::Json {
        console.stream_events();
    }
    let before = match &file {
        Some(path) => read_saved(path, &args.stack_args)?,
        None => SavedRun::recall(&args.stack_args)?,
    };
    let earlier = before.plan.clone().filter(|_| args.stack_args.files.is_empty());
    let flags = before.stack_flags;
    if file.is_none() && earlier.as_ref().is_some_and(|plan| plan.selection.destroy) {
        return Err(Failure::refusal("nothing was changed: the last plan here was one to destroy the stack")
            .hint(format!("to destroy it, run `pxctl destroy {flags}`"))
            .hint(format!("to apply the manifests, run `pxctl plan` first, or `pxctl apply {flags}`")));
    }
    let selection =
        selection(earlier.as_ref(), Selection { safeguards: safeguards.safeguards(), ..args.selectors.selection() });
    let variables = if selection.destroy { Variables::Optional } else { Variables::Required };
    // A saved plan that is refused stays the limit, should a bare `apply --yes` come next.
    let kept = SavedRun::new(flags.clone(), before.plan.map(|plan| SavedPlan { inputs: None, ..plan }));
    let workspace = kept.remember_and_open(console, &args.stack_args, variables)?;
    // Naming a saved plan is all the approval that a script can give. Whoever answers at a terminal sees the new plan.
    let asking = match Asking::at(console) {
        _ if args.yes => Asking::Never,
        Asking::NoTerminal if file.is_some() => Asking::Never,
        asking => asking,
    };
    let is_limit = asking == Asking::Never || file.is_some();
    let earlier = earlier.map(if is_limit { EarlierPlan::Limit } else { EarlierPlan::Superseded });
    let request = ApplyRequest { plan: args.selectors.request(selection, args.approve), earlier };
    execute(console, &workspace, flags, request, asking).await
}

fn read_saved(path: &Path, args: &StackArgs) -> Result<SavedRun> {
    let mut saved = SavedRun::read(path).map_err(|failure| failure.hint("a manifest goes after -f"))?;
    if saved.plan.is_none() {
        return Err(Failure::new("that file holds no plan"));
    }
    saved.stack_flags = saved.stack_flags.overridden(args)?;
    say(&format!("Using {}, for the saved plan.", saved.stack_flags));
    Ok(saved)
}

/// The selectors of the earlier plan, unless the command line has its own.
fn selection(earlier: Option<&SavedPlan>, given: Selection) -> Selection {
    let Some(SavedPlan { selection: earlier, begun, .. }) = earlier else { return given };
    let safeguards = given.safeguards.or(&earlier.safeguards);
    if !given.is_whole() {
        return Selection { destroy: earlier.destroy, safeguards, ..given };
    }
    let lists = [("--target", &earlier.targets), ("--exclude", &earlier.excludes), ("--replace", &earlier.replace)];
    let mut flags: Vec<String> =
        lists.iter().flat_map(|(flag, ids)| ids.iter().map(move |id| format!("{flag} {}", shell_word(id)))).collect();
    if earlier.safeguards.snapshot {
        flags.push("--snapshot".to_owned());
    }
    if let Some(storage) = earlier.safeguards.backup_to.as_ref().filter(|_| given.safeguards.backup_to.is_none()) {
        flags.push(format!("--backup-to {}", shell_word(storage)));
    }
    if !flags.is_empty() {
        let source = if *begun { "the apply that did not finish" } else { "the plan" };
        say(&format!("Using {}, from {source}.", flags.join(" ")));
    }
    Selection { replace: [&earlier.replace[..], &given.replace].concat(), safeguards, ..earlier.clone() }
}

/// What to remember while the apply runs. If it fails, the same command again must not reach further than it did.
fn plan_under_way(request: &ApplyRequest) -> Option<SavedPlan> {
    let earlier = request.earlier.as_ref()?.saved();
    let has_safeguards = request.plan.selection.safeguards != Safeguards::default();
    if earlier.selection.is_whole() && !earlier.selection.destroy && !has_safeguards {
        return None;
    }
    let selection = Selection { replace: Vec::new(), ..request.plan.selection.clone() };
    Some(SavedPlan { selection, reviewed_plan: ReviewedPlan::default(), inputs: None, begun: true, ..earlier.clone() })
}

/// Applies, and prints how that went.
pub async fn execute(
    console: &Console,
    workspace: &Workspace,
    flags: StackFlags,
    request: ApplyRequest,
    asking: Asking,
) -> Outcome {
    let under_way = SavedRun::new(flags, plan_under_way(&request));
    console.catch_signals();
    let outcome = workspace.apply(&request, &Prompts { console, asking, once_approved: Some(&under_way) }).await?;
    let flags = under_way.stack_flags.to_string();
    console.report(&Vec::from_iter(outcome.ways_back.iter().map(|way_back| way_back_warning(way_back, &flags))));
    let exit = conclude(console, &outcome);
    if outcome.status() == ApplyStatus::Done && under_way.plan.is_some() {
        SavedRun::new(under_way.stack_flags, None).remember()?;
    }
    Ok(exit)
}

/// Prints the summary of an apply or an operation, and gives its exit code.
pub fn conclude(console: &Console, outcome: &ApplyOutcome) -> Exit {
    print_summary(console, outcome);
    match outcome.status() {
        ApplyStatus::Done => Exit::Done,
        ApplyStatus::Deferred => Exit::Deferred,
        ApplyStatus::Refused => Exit::Undecided,
        ApplyStatus::Failed => Exit::Error,
        ApplyStatus::Interrupted => Exit::Interrupted,
    }
}

fn print_summary(console: &Console, ApplyOutcome { report, deferred, outputs, .. }: &ApplyOutcome) {
    console.report(&report.diagnostics);
    if let Some(stdout) = console.events() {
        return stdout.print(&events::summary(report, *deferred, outputs));
    }
    if !outputs.is_empty() {
        console.print(&format!("\n{}", output_lines(outputs)));
    }
    if let Some(line) = report_line(report, *deferred) {
        console.print(&format!("\n{line}\n"));
    }
}
