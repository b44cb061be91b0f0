//! `apply` and `destroy`: plan, ask and apply, in rounds for as long as that makes more known.

use std::collections::BTreeMap;

use super::approve::approve;
use super::args::{ApplyArgs, DestroyArgs};
use super::console::Console;
use super::failure::{Exit, Failure, Outcome, Result};
use super::memory::{Memory, Selection, Shown};
use super::session::{Ledger, Session, with_session};
use super::workspace::{Variables, Workspace};
use crate::apply::{Report, Stop};
use crate::model::{Digests, Value};
use crate::plan::{Consent, Id, Options, Plan, Records};
use crate::render::{output_lines, report_line};
use crate::state::{Output, Store};

const MOST_ROUNDS: usize = 10;

struct Order {
    selection: Selection,
    options: Options,
    yes: bool,
    /// The plan that the user has seen, and that the apply may not go beyond.
    limit: Option<Shown>,
}

pub async fn apply(console: &Console, args: ApplyArgs) -> Outcome {
    let mut memory = Memory::recall(&args.place)?;
    if let Some(path) = &args.saved {
        memory = Memory::read(path).map_err(|failure| failure.hint("a manifest goes after -f"))?;
    }
    memory.place = memory.place.overridden(&args.place);
    let given = Selection::new(&args.choices, false);
    let shown = memory.plan.clone().filter(|_| args.place.files.is_empty());
    let selection = match &shown {
        Some(shown) if given.is_whole() => {
            Selection { replace: [&shown.selection.replace[..], &given.replace].concat(), ..shown.selection.clone() }
        }
        Some(shown) => Selection { destroy: shown.selection.destroy, ..given },
        None => given,
    };
    if args.saved.is_some() && shown.is_none() {
        return Err(Failure::new("that file holds no plan"));
    }
    let variables = if selection.destroy { Variables::Optional } else { Variables::Required };
    let left = if args.saved.is_some() { Memory::new(memory.place, None) } else { memory };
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
    let yes = args.yes || args.saved.is_some() && !console.is_interactive();
    let limit = shown.filter(|_| yes || args.saved.is_some());
    let order = Order { options: selection.options(&args.choices), selection, yes, limit };
    with_session(console, &workspace, async |session| run(session, order).await).await
}

pub async fn destroy(console: &Console, args: DestroyArgs) -> Outcome {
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

fn hold_to(limit: &Shown, plan: &Plan, cluster: &str) -> Result<()> {
    let mut excess = limit.outline.exceeded_by(plan);
    if limit.cluster != cluster && !limit.cluster.is_empty() {
        excess = vec!["that plan was for another cluster".to_owned()];
    }
    if excess.is_empty() {
        return Ok(());
    }
    let failure = Failure::refusal("nothing more was changed: this goes beyond the plan that was shown");
    Err(failure
        .hints(excess.into_iter().take(10))
        .hint("run `pxctl plan` again and look at it, or name the manifests with -f"))
}

async fn run(session: &mut Session<'_>, mut order: Order) -> Outcome {
    let (console, workspace) = (session.console, session.workspace);
    let store = workspace.lock()?;
    let mut snapshot = store.snapshot()?;
    let header = workspace.header(&snapshot, &session.cluster)?;
    let digests = Digests::new(&header.salt);
    session.engine(&store, &header, &digests).recover(&snapshot.unfinished).await?;
    // Another run may have changed the cluster between the listing and the lock.
    session.refresh().await?;
    let (mut total, mut deferred) = (Report::default(), 0);
    for round in 1..=MOST_ROUNDS {
        let records = Records::new(std::mem::take(&mut snapshot.records));
        let ledger = Ledger { header: &header, records: &records, digests: &digests };
        let (mut plan, mut values) = session.plan(&ledger, &order.options, order.selection.destroy).await?;
        if round == 1 || plan.has_work() || plan.collisions() > 0 {
            session.show(&plan, round);
        }
        if let Some(limit) = order.limit.as_ref().filter(|_| plan.collisions() == 0 || !order.yes) {
            hold_to(limit, &plan, &session.cluster)?;
        }
        approve(console, &workspace.stack, &mut plan, order.yes).await?;
        Memory::new(workspace.place.clone(), None).leave()?;
        if snapshot.header.as_ref() != Some(&header) {
            store.set_header(&header)?;
        }
        let engine = session.engine(&store, &header, &digests);
        let notice = async {
            console.interrupt.cancelled().await;
            session.progress.say("Interrupted: finishing the steps under way. Press Ctrl-C again to leave at once.");
            std::future::pending().await
        };
        let report = tokio::select! { report = engine.apply(&plan, &records, &mut values, session.leases) => report?, never = notice => never };
        snapshot = store.snapshot()?;
        let outputs = if order.selection.destroy { plan.outputs.clone() } else { values.outputs() };
        save_outputs(&store, &mut snapshot.outputs, outputs, order.selection.is_whole())?;
        deferred = plan.deferred();
        let awaited = plan.shown_waiting().next().is_some() || plan.shown().any(|change| change.awaits_value);
        let goes_on = awaited && !report.done.is_empty() && report.stopped.is_empty() && report.diagnostics.is_empty();
        // Each replacement that was asked for is made once.
        order.options.consents.0.retain(|(consent, id)| *consent != Consent::Replace || !plan.replaces(id));
        order.options.later_round = true;
        total.done.extend(report.done);
        (total.stopped, total.diagnostics) = (report.stopped, report.diagnostics);
        if !goes_on || console.interrupt.is_cancelled() {
            break;
        }
        session.refresh().await?;
    }
    console.report(&total.diagnostics);
    if !total.done.is_empty() || !total.stopped.is_empty() {
        console.print(&format!("\n{}\n", report_line(&total, deferred)));
    }
    if !snapshot.outputs.is_empty() {
        console.print(&format!("\n{}", output_lines(&snapshot.outputs)));
    }
    let any = |test: fn(&Stop) -> bool| total.stopped.iter().any(|(_, why)| test(why));
    Ok(match () {
        () if console.interrupt.is_cancelled() => Exit::Interrupted,
        () if !total.diagnostics.is_empty() || any(|why| matches!(why, Stop::Failed { .. })) => Exit::Error,
        () if any(|why| matches!(why, Stop::Refused(_))) => Exit::Undecided,
        () if deferred > 0 || !total.stopped.is_empty() => Exit::Deferred,
        () => Exit::Done,
    })
}

/// An output that is still unknown keeps its earlier value. After a partial apply, so does one that is missing.
fn save_outputs(
    store: &Store,
    stored: &mut BTreeMap<String, Output>,
    values: BTreeMap<String, Value>,
    whole: bool,
) -> Result<()> {
    let mut outputs = stored.clone();
    outputs.retain(|name, _| !whole || values.contains_key(name));
    for (name, value) in values.into_iter().filter(|(_, value)| value.awaits().is_none()) {
        outputs.insert(name, Output { value: value.to_redacted_json(), sensitive: value.deep_marks().is_secret() });
    }
    if outputs != *stored {
        store.set_outputs(&outputs)?;
        *stored = outputs;
    }
    Ok(())
}
