//! Planning, asking and applying, in rounds for as long as that makes more known.

use std::collections::BTreeMap;

use super::approve::approve;
use super::console::{Console, say};
use super::failure::{Exit, Failure, Outcome, Result};
use super::memory::{Memory, Selection, Shown};
use super::session::{Ledger, Session};
use crate::apply::{Report, Stop};
use crate::model::{Digests, Value};
use crate::plan::{Consent, Options, Plan, Records};
use crate::render::{events, output_lines, plan_text, report_line};
use crate::state::{Output, Snapshot, Store};

const MOST_ROUNDS: usize = 10;

/// What the user asked of an apply.
pub struct Order {
    pub selection: Selection,
    pub options: Options,
    pub yes: bool,
    /// The plan that the user has seen, and that the apply may not go beyond.
    pub limit: Option<Shown>,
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

pub async fn run(session: &mut Session<'_>, order: Order) -> Outcome {
    let (store, snapshot) = session.workspace.lock(session.console)?;
    while_locked(&store, rounds(session, order, &store, snapshot)).await
}

/// Drops `work` if the lock is lost. That is no worse than a kill, which the next run recovers from.
pub async fn while_locked<T>(store: &Store, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        error = store.lost() => Err(error.into()),
        outcome = Box::pin(work) => outcome,
    }
}

fn show(session: &Session, plan: &Plan, round: usize, yes: bool) {
    let (console, secrets) = (session.console, &session.console.secrets);
    let text = || plan_text(plan, &session.heading(round), secrets);
    let Some(stdout) = console.events() else { return console.print(&text()) };
    stdout.print(&events::plan(plan, round, secrets));
    // Whoever is asked has to see what about.
    if console.is_interactive() && !yes {
        say(&text());
    }
}

async fn rounds(session: &mut Session<'_>, mut order: Order, store: &Store, mut snapshot: Snapshot) -> Outcome {
    let (console, workspace) = (session.console, session.workspace);
    let header = workspace.header(&snapshot, &session.cluster)?;
    let digests = Digests::new(&header.salt);
    session.engine(store, &header, &digests).recover(&snapshot.unfinished).await?;
    // Another run may have changed the cluster between the listing and the lock.
    session.refresh().await?;
    let (mut total, mut deferred) = (Report::default(), 0);
    for round in 1..=MOST_ROUNDS {
        let records = Records::new(std::mem::take(&mut snapshot.records));
        let ledger = Ledger { header: &header, records: &records, digests: &digests };
        let (mut plan, mut values) = session.plan(&ledger, &order.options, order.selection.destroy).await?;
        if round == 1 || plan.has_work() || plan.collisions() > 0 {
            show(session, &plan, round, order.yes);
        }
        if let Some(limit) = order.limit.as_ref().filter(|_| plan.collisions() == 0 || !order.yes) {
            hold_to(limit, &plan, &session.cluster)?;
        }
        approve(console, &workspace.stack, &mut plan, order.yes).await?;
        Memory::new(workspace.place.clone(), None).leave()?;
        if snapshot.header.as_ref() != Some(&header) {
            store.set_header(&header)?;
        }
        let engine = session.engine(store, &header, &digests);
        let report = tokio::select! {
            report = engine.apply(&plan, &records, &mut values, session.leases) => report?,
            never = announce_interrupt(session) => match never {},
        };
        snapshot = store.snapshot()?;
        let outputs = if order.selection.destroy { plan.outputs.clone() } else { values.outputs() };
        save_outputs(store, &mut snapshot.outputs, outputs, order.selection.is_whole())?;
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
    Ok(conclude(console, &total, deferred, &snapshot.outputs))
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
        if !report.done.is_empty() || !report.stopped.is_empty() {
            console.print(&format!("\n{}\n", report_line(report, deferred)));
        }
        if !outputs.is_empty() {
            console.print(&format!("\n{}", output_lines(outputs)));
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
