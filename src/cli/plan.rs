//! `plan`, `graph` and `validate`.

use super::approve::redeem;
use super::args::{Drawing, GraphArgs, PlanArgs, PlanFormat, Target};
use super::console::Console;
use super::failure::{Exit, Failure, Outcome};
use super::memory::{Memory, Selection, Shown};
use super::session::{Ledger, with_session};
use super::workspace::{Variables, Workspace, survey};
use crate::model::{Digests, random_id};
use crate::plan::{Records, ReviewedPlan};
use crate::render::{Picture, count, plan_json, plan_markdown, plan_text};

pub fn validate(console: &Console, target: Target) -> Outcome {
    let (stack, survey) = survey(console, &Memory::recall(&target)?.place, &target, Variables::Optional)?;
    if !survey.duplicates.is_empty() {
        return Err(Failure { exit: Exit::Error, diagnostics: survey.duplicates });
    }
    console.print(&format!(
        "Valid: {} in {}.\n",
        count(survey.instances.len(), "resource"),
        count(stack.manifests.len(), "file")
    ));
    Ok(Exit::Done)
}

pub async fn plan(console: &Console, args: PlanArgs) -> Outcome {
    // A plan that fails has shown nothing, and a bare `apply --yes` after it may do just that.
    let (place, selection) = (Memory::recall(&args.place)?.place, Selection::new(&args.choices, args.destroy));
    let mut shown = Shown { selection, ..Shown::default() };
    let variables = if args.destroy { Variables::Optional } else { Variables::Required };
    let workspace =
        Workspace::load_and_leave(console, &Memory::new(place.clone(), Some(shown.clone())), &args.place, variables)?;
    args.out.iter().try_for_each(|path| workspace.refuse_overwriting(path))?;
    let hashes = args.out.as_ref().map(|_| workspace.hashes(&random_id()));
    let snapshot = workspace.read(console).await?;
    (shown.stack, shown.lineage) = (Some(workspace.name.clone()), snapshot.lineage().map(str::to_owned));
    let outcome = with_session(console, &workspace, async |session| {
        let header = workspace.header(&snapshot, &session.cluster)?;
        let (digests, records) = (Digests::new(&header.salt), Records::new(snapshot.records));
        let ledger = Ledger { header: &header, records: &records, digests: &digests };
        let (mut plan, _) = session.plan(&ledger, &shown.selection.options(&args.choices), args.destroy).await?;
        let redeemed = redeem(session, &mut plan, args.approve.as_deref());
        let (approval, heading, secrets) = (session.approval(&plan), session.heading(1), &console.secrets);
        console.print(&match args.format {
            PlanFormat::Text => plan_text(&plan, approval.as_ref(), &heading, secrets),
            PlanFormat::Json => plan_json(&plan, approval.as_ref(), secrets),
            PlanFormat::Markdown => plan_markdown(&plan, approval.as_ref(), &heading, secrets),
        });
        (shown.reviewed_plan, shown.cluster) = (ReviewedPlan::of(&plan, secrets), session.cluster.clone());
        Memory::new(place.clone(), Some(shown.clone())).leave()?;
        redeemed?;
        if let Some(path) = &args.out {
            Memory::new(place, Some(Shown { inputs: hashes, ..shown })).write(path)?;
        }
        let exit = match plan.collisions() {
            0 if args.detailed_exitcode && !plan.is_empty() => Exit::Changes,
            0 => Exit::Done,
            _ => Exit::Undecided,
        };
        // The process is about to end, which frees a large plan much faster than dropping it.
        std::mem::forget((plan, records));
        Ok(exit)
    })
    .await;
    std::mem::forget(workspace);
    outcome
}

pub async fn graph(console: &Console, args: GraphArgs) -> Outcome {
    let workspace = Workspace::recall(console, &args.place, Variables::Required)?;
    let snapshot = workspace.read(console).await?;
    with_session(console, &workspace, async |session| {
        let header = workspace.header(&snapshot, &session.cluster)?;
        let (digests, records) = (Digests::new(&header.salt), Records::new(snapshot.records));
        let ledger = Ledger { header: &header, records: &records, digests: &digests };
        let options = Selection::new(&args.choices, false).options(&args.choices);
        let (plan, _) = session.plan(&ledger, &options, false).await?;
        let picture = Picture::of(&plan, &workspace.stack);
        console.print(&match args.format {
            Drawing::Dot => picture.dot(),
            Drawing::Mermaid => picture.mermaid(),
        });
        Ok(Exit::Done)
    })
    .await
}
