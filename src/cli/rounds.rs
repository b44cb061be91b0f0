//! Planning, asking and applying, in rounds for as long as that makes more known.

use std::collections::BTreeMap;

use super::approve::{approve, redeem};
use super::console::{Console, say};
use super::failure::{Exit, Outcome, Result};
use super::limit;
use super::memory::{Memory, Selection, Shown};
use super::sensitive::Sensitive;
use super::session::{Ledger, Session};
use crate::apply::{Report, Stop};
use crate::model::{Digests, Value};
use crate::plan::{Consent, Options, Plan, Records, ReviewedPlan};
use crate::render::{events, output_lines, plan_text, report_line};
use crate::state::{Output, Snapshot, Store};

const MOST_ROUNDS: usize = 10;

/// What the user asked of an apply.
pub struct Order {
    pub selection: Selection,
    pub options: Options,
    pub yes: bool,
    /// The value of `--approve`.
    pub approval: Option<String>,
    /// The plan that was shown or saved before.
    pub shown: Option<Shown>,
    /// The apply may not go beyond that plan.
    pub is_limited: bool,
}

impl Order {
    /// What to remember while the apply runs. If it fails, the same command again must not reach further than it did.
    fn unfinished(&self) -> Option<Shown> {
        let shown = self.shown.as_ref().filter(|shown| !shown.selection.is_whole() || shown.selection.destroy)?;
        let selection = Selection { replace: Vec::new(), ..self.selection.clone() };
        Some(Shown { selection, reviewed_plan: ReviewedPlan::default(), inputs: None, begun: true, ..shown.clone() })
    }
}

pub async fn run(session: &mut Session<'_>, order: Order) -> Outcome {
    let (store, snapshot) = session.workspace.lock(session.console).await?;
    while_locked(&store, rounds(session, order, &store, snapshot)).await
}

/// Drops `work` if the lock is lost. That is no worse than a kill, which the next run recovers from.
pub async fn while_locked<T>(store: &Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        error = store.lock_lost() => Err(error.into()),
        outcome = Box::pin(work) => outcome,
    }
}

fn show(session: &Session, plan: &Plan, round: usize, yes: bool) {
    let (console, secrets) = (session.console, &session.console.secrets);
    let approval = session.approval(plan);
    let text = || plan_text(plan, approval.as_ref(), &session.heading(round), secrets);
    let Some(stdout) = console.events() else { return console.print(&text()) };
    stdout.print(&events::plan(plan, approval.as_ref(), round, secrets));
    // Whoever is asked has to see what about.
    if console.is_interactive() && !yes {
        say(&text());
    }
}

async fn rounds(session: &mut Session<'_>, mut order: Order, store: &Store, mut snapshot: Snapshot) -> Outcome {
    let (console, workspace) = (session.console, session.workspace);
    let header = workspace.header(&snapshot, &session.cluster)?;
    order.shown.iter().try_for_each(|shown| limit::refuse_other_stack(session, shown, &snapshot))?;
    let digests = Digests::new(&header.salt);
    session.engine(store, &header, &digests).recover(&snapshot.unfinished).await?;
    // Another run may have changed the cluster between the listing and the lock.
    session.refresh().await?;
    let (mut total, mut deferred) = (Report::default(), 0);
    for round in 1..=MOST_ROUNDS {
        let records = Records::new(std::mem::take(&mut snapshot.records));
        let ledger = Ledger { header: &header, records: &records, digests: &digests };
        let (mut plan, mut values) = session.plan(&ledger, &order.options, order.selection.destroy).await?;
        // A code is for one plan. What a later round needs has not been reviewed.
        let redeemed = redeem(session, &mut plan, order.approval.take().as_deref());
        if round == 1 || plan.has_work() || plan.collisions() > 0 {
            show(session, &plan, round, order.yes);
        }
        redeemed?;
        if plan.collisions() == 0 || !order.yes {
            limit::refuse_excess(session, &ledger, &order, &plan).await?;
        }
        approve(console, &workspace.stack, &mut plan, order.yes).await?;
        Memory::new(workspace.place.clone(), order.unfinished()).leave()?;
        if snapshot.header.as_ref() != Some(&header) {
            store.set_header(&header).await?;
        }
        let engine = session.engine(store, &header, &digests);
        let report = tokio::select! {
            report = engine.apply(&plan, &records, &mut values, session.leases) => report?,
            never = announce_interrupt(session) => match never {},
        };
        snapshot = store.snapshot().await?;
        let outputs = if order.selection.destroy { plan.outputs.clone() } else { values.outputs() };
        save_outputs(store, &mut snapshot, outputs, order.selection.is_whole()).await?;
        Sensitive::of(workspace, console, &snapshot).forget(store, &mut snapshot, &plan, &ledger).await?;
        deferred = plan.deferred();
        let awaited = plan.shown_waiting().next().is_some() || plan.shown().any(|change| change.awaits_value);
        let goes_on = awaited && !report.done.is_empty() && report.stopped.is_empty() && report.diagnostics.is_empty();
        // Each replacement that was asked for is made once.
        order.options.consents.0.retain(|(consent, id)| *consent != Consent::Replace || !plan.replaces(id));
        order.options.later_round = true;
        total.done.extend(report.done);
        (total.stopped, total.diagnostics) = (report.stopped, report.diagnostics);
        total.awaiting_restart = report.awaiting_restart;
        if !goes_on || console.interrupt.is_cancelled() {
            break;
        }
        session.refresh().await?;
    }
    let exit = conclude(console, &total, deferred, &snapshot.outputs);
    if exit == Exit::Done && order.unfinished().is_some() {
        Memory::new(workspace.place.clone(), None).leave()?;
    }
    Ok(exit)
}

async fn announce_interrupt(session: &Session<'_>) -> std::convert::Infallible {
    session.console.interrupt.cancelled().await;
    session.progress.say("Interrupted: finishing the steps under way. Press Ctrl-C again to leave at once.");
    std::future::pending().await
}

/// Prints how the apply went. `deferred` counts what its last plan left for later.
fn conclude(console: &Console, report: &Report, deferred: usize, outputs: &BTreeMap<String, Output>) -> Exit {
    console.report(&report.diagnostics);
    if let Some(stdout) = console.events() {
        stdout.print(&events::summary(report, deferred, outputs));
    } else {
        if !outputs.is_empty() {
            console.print(&format!("\n{}", output_lines(outputs)));
        }
        if let Some(line) = report_line(report, deferred) {
            console.print(&format!("\n{line}\n"));
        }
    }
    let any = |test: fn(&Stop) -> bool| report.stopped.iter().any(|(_, why)| test(why));
    if console.interrupt.is_cancelled() {
        Exit::Interrupted
    } else if !report.diagnostics.is_empty() || any(|why| matches!(why, Stop::Failed { .. })) {
        Exit::Error
    } else if any(|why| matches!(why, Stop::Refused(_))) {
        Exit::Undecided
    } else if deferred > 0 || !report.stopped.is_empty() {
        Exit::Deferred
    } else {
        Exit::Done
    }
}

/// An output that is still unknown keeps its earlier value. After a partial apply, so does one that is missing.
async fn save_outputs(
    store: &Store,
    snapshot: &mut Snapshot,
    values: BTreeMap<String, Value>,
    whole: bool,
) -> Result<()> {
    let stored = &mut snapshot.outputs;
    let mut outputs = stored.clone();
    outputs.retain(|name, _| !whole || values.contains_key(name));
    for (name, value) in values.into_iter().filter(|(_, value)| value.awaits().is_none()) {
        let sensitive = value.deep_marks().is_secret();
        snapshot.needs_erasing |= sensitive && stored.get(&name).is_some_and(|earlier| !earlier.sensitive);
        outputs.insert(name, Output { value: value.to_redacted_json(), sensitive });
    }
    if outputs != *stored {
        store.set_outputs(&outputs).await?;
        *stored = outputs;
    }
    Ok(())
}
