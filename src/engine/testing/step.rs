//! One step of a test: running its command, and holding the outcome against what it expects.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::actions::{Actions, ExpectedActions};
use super::{Tests, conditions};
use crate::engine::writer::require_consents;
use crate::engine::{
    ApplyOutcome, ApplyRequest, ApplyStatus, Approver, Decision, Error, Event, Frontend, Listener, PlanRequest,
    Proposal, Result, StackSpec, Workspace,
};
use crate::eval::{CheckResult, Variables};
use crate::expr::quote;
use crate::manifest::{TestCommand, TestStep, Text};
use crate::model::{Diagnostic, Diagnostics, Sources, Span};
use crate::plan::{Consent, Options, Plan};

const CONSENTS: [Consent; 5] =
    [Consent::Adopt, Consent::Overwrite, Consent::TakeOver, Consent::AllowDestroy, Consent::Restart];

/// What a test file calls a consent.
fn key_of(consent: Consent) -> String {
    consent.flag().trim_start_matches('-').replace('-', "_")
}

/// A step that is ready to run.
pub(super) struct Step<'a> {
    pub written: &'a TestStep,
    request: PlanRequest,
    actions: Option<ExpectedActions>,
}

/// Keeps what the engine reports during a step.
#[derive(Default)]
struct Recorder(Mutex<Recording>);

#[derive(Default)]
struct Recording {
    sources: Sources,
    warnings: Diagnostics,
}

impl Recorder {
    fn recording(&self) -> MutexGuard<'_, Recording> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener for Recorder {
    fn notice(&self, event: Event) {
        match event {
            Event::Loaded(sources) => self.recording().sources.clone_from(sources),
            Event::Warning(warning) => self.recording().warnings.push(warning.clone()),
            _ => {}
        }
    }
}

/// Notes each plan of a step, and approves it as `--yes` would.
struct Witness<'a> {
    frontend: &'a Frontend,
    /// `None` until there is a plan.
    actions: RefCell<Option<Actions>>,
}

impl Witness<'_> {
    fn note(&self, plan: &Plan) {
        self.actions.borrow_mut().get_or_insert_default().add(plan);
        let warnings = plan.checks.iter().filter(|check| !check.is_unknown() && !check.stops_the_run());
        warnings.flat_map(CheckResult::diagnostics).for_each(|it| self.frontend.notice(Event::Warning(&it)));
    }
}

#[async_trait(?Send)]
impl Approver for Witness<'_> {
    fn show(&self, proposal: &Proposal) {
        self.note(&proposal.plan);
    }

    /// A later round that has nothing to do is not shown.
    async fn approve(&self, plan: &Plan) -> Result<Decision> {
        self.note(plan);
        Ok(Decision::Approved)
    }
}

impl<'a> Step<'a> {
    pub fn new(written: &'a TestStep, diagnostics: &mut Diagnostics) -> Self {
        let mut request = PlanRequest::default();
        request.selection.destroy = written.command == TestCommand::Destroy;
        for (key, Text { text, span }) in &written.flags {
            let parsed = text.parse().map_err(|why| diagnostics.push(Diagnostic::error(why).at(*span)));
            let Ok(id) = parsed else { continue };
            match CONSENTS.into_iter().find(|consent| key_of(*consent) == *key) {
                Some(consent) => request.consents.0.push((consent, id)),
                None if *key == "target" => request.selection.targets.push(id),
                None if *key == "exclude" => request.selection.excludes.push(id),
                None => request.selection.replace.push(id),
            }
        }
        let actions = written.expect.actions.as_ref().map(|(all, span)| ExpectedActions::new(all, *span, diagnostics));
        Self { written, request, actions }
    }

    /// Returns what is not as expected, and the files that this points into.
    pub async fn run(&self, tests: &Tests<'_>, mut spec: StackSpec) -> Result<(Diagnostics, Sources)> {
        let recorder = Arc::new(Recorder::default());
        let frontend = Frontend { listener: recorder.clone(), ..tests.frontend.clone() };
        spec.manifests.inputs.assignments.extend(self.written.variables.iter().cloned());
        if self.request.selection.destroy {
            spec.manifests.variables = Variables::Optional;
        }
        let names: Vec<Span> = spec.manifests.inputs.assignments.iter().map(|assignment| assignment.span).collect();
        let is_misspelt = |fault: &Diagnostic| fault.span.is_some_and(|span| names.contains(&span));
        let witness = Witness { frontend: &frontend, actions: RefCell::default() };
        let (mut failures, refusal) = match Workspace::open(&frontend, spec) {
            Ok(mut workspace) if self.written.command == TestCommand::Plan => self.plan(&mut workspace, &witness).await,
            Ok(mut workspace) => self.apply(&mut workspace, &witness).await,
            // That is a mistake in the test, whatever refusal it expects.
            Err(Error::Invalid(faults)) if faults.iter().any(is_misspelt) => {
                return Ok((faults, recorder.recording().sources.clone()));
            }
            Err(error) => (self.unjudged_conditions(), Some(error)),
        };
        if frontend.interrupt.is_cancelled() {
            return Err(Error::Interrupted);
        }
        let Recording { sources, warnings } = std::mem::take(&mut *recorder.recording());
        let expect = &self.written.expect;
        match (&expect.refusal, refusal) {
            (None, Some(error)) => return Ok((self.unexpected(error, tests), sources)),
            (Some(expected), error) => {
                failures.extend(missing(expected, "refusal", error.map(tests.wording).unwrap_or_default()));
            }
            (None, None) => {}
        }
        if let Some(expected) = &expect.warning {
            failures.extend(missing(expected, "warning", warnings));
        }
        match (&self.actions, witness.actions.take()) {
            (Some(expected), Some(actual)) => failures.extend(expected.mismatches(&actual)),
            (Some(_), None) => failures.push(self.failure("there is no plan whose actions could be compared")),
            (None, _) => {}
        }
        Ok((failures, sources))
    }

    fn failure(&self, message: &str) -> Diagnostic {
        Diagnostic::error(message).at(self.written.span)
    }

    fn unjudged_conditions(&self) -> Diagnostics {
        if self.written.expect.conditions.is_empty() {
            return Vec::new();
        }
        vec![self.failure("there is no plan whose values the conditions could be judged on")]
    }

    fn unexpected(&self, error: Error, tests: &Tests) -> Diagnostics {
        let mut failure = self.failure("this step did not succeed, and expects no refusal");
        if let Error::Blocked(changes) = &error
            && let Some(need) = changes.iter().flat_map(|change| change.missing()).next()
        {
            failure = failure.hint(format!("a step gives a consent as a key of its own: `{}`", key_of(need.consent)));
        }
        [vec![failure], (tests.wording)(error)].concat()
    }

    /// Returns the conditions that fail, and why the plan cannot be applied.
    async fn plan(&self, workspace: &mut Workspace, witness: &Witness<'_>) -> (Diagnostics, Option<Error>) {
        let review = |plan: &Plan| {
            witness.note(plan);
            plan.require_checks()?;
            // As with `pxctl plan`, a missing consent is no failure, unless it is one to a collision.
            if plan.collisions() > 0 || self.written.expect.refusal.is_some() {
                require_consents(plan.shown())?;
            }
            Ok(())
        };
        match self.judge_plan(workspace, &self.request.options(), review).await {
            Ok((failures, reviewed)) => (failures, reviewed.err()),
            Err(error) => (self.unjudged_conditions(), Some(error)),
        }
    }

    /// The same for an apply or a destroy. One that succeeds has to leave nothing for the next plan.
    async fn apply(&self, workspace: &mut Workspace, witness: &Witness<'_>) -> (Diagnostics, Option<Error>) {
        let request = ApplyRequest { plan: self.request.clone(), earlier: None };
        let refusal = workspace.apply(&request, witness).await.and_then(require_done).err();
        if refusal.is_some() && self.written.expect.conditions.is_empty() {
            return (Vec::new(), refusal);
        }
        let options = Options { later_round: true, consents: Default::default(), ..self.request.options() };
        let left = |plan: &Plan| {
            let mut actions = Actions::default();
            actions.add(plan);
            actions.changes().collect::<Vec<String>>()
        };
        let failures = match self.judge_plan(workspace, &options, left).await {
            Ok((mut failures, hints)) => {
                if refusal.is_none() && !hints.is_empty() {
                    failures.push(Diagnostic { hints, ..self.failure("the plan after this step is not empty") });
                }
                failures
            }
            Err(error) => [vec![self.failure("the plan after this step fails")], error.diagnostics()].concat(),
        };
        (failures, refusal)
    }

    /// Plans. Returns the conditions that fail on the plan's values, and what `look` makes of the plan.
    async fn judge_plan<T>(
        &self,
        workspace: &mut Workspace,
        options: &Options,
        look: impl FnOnce(&Plan) -> T,
    ) -> Result<(Diagnostics, T)> {
        let written = &self.written.expect.conditions;
        let faults = conditions::prepare(&mut workspace.stack, written);
        let mut snapshot = workspace.read_state().await?;
        let work = workspace.with_session(async |session| {
            let state = workspace.stack_state(&mut snapshot, &session)?;
            let (plan, mut values) = session.plan(&state, &self.request.selection, options).await?;
            let failures = if faults.is_empty() { conditions::failures(&mut values, written) } else { faults };
            Ok((failures, look(&plan)))
        });
        work.await
    }
}

/// An apply that has stopped partway, as an error.
fn require_done(outcome: ApplyOutcome) -> Result<()> {
    if outcome.status() == ApplyStatus::Done {
        return Ok(());
    }
    let mut diagnostics = outcome.report.diagnostics;
    diagnostics.extend(outcome.report.stopped.iter().map(|(what, why)| Diagnostic::error(format!("{what}: {why}"))));
    if diagnostics.is_empty() {
        diagnostics.push(Diagnostic::error("some changes are deferred"));
    }
    Err(Error::Failed(diagnostics))
}

/// Empty if one of `found` has the expected text. Otherwise the failure, and all that was found instead.
fn missing(expected: &Text, what: &str, found: Diagnostics) -> Diagnostics {
    let says = |it: &Diagnostic| it.hints.iter().chain([&it.message]).any(|line| line.contains(&expected.text));
    if found.iter().any(says) {
        return Vec::new();
    }
    let message = if found.is_empty() {
        format!("there was no {what}")
    } else {
        format!("no {what} says {}", quote(&expected.text))
    };
    [vec![Diagnostic::error(message).at(expected.span)], found].concat()
}
