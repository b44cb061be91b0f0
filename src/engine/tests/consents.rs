//! What the engine refuses by itself, whatever its approver says.

use super::*;
use crate::plan::{Consent, Id};

const WITH_DISK: &str = "vm: { web: { vmid: 104, node: pve1, disks: { scsi0: { storage: local-lvm, size: 1G } } } }";
const WITHOUT_IT: &str = "pool: { team: {} }";

fn giving(consents: &[(Consent, &str)]) -> Agreeable {
    let consents = consents.iter().map(|(consent, id)| (*consent, id.parse::<Id>().unwrap())).collect();
    Agreeable { consents: Consents(consents), ..Agreeable::default() }
}

/// Asserts that the apply is refused before the approver's go-ahead is asked for, and sends no write.
async fn refusal(lab: &Lab, workspace: &Workspace, request: &ApplyRequest, approver: Agreeable) -> Error {
    let writes = lab.writes();
    let error = workspace.apply(request, &approver).await.err().expect("it was applied");
    assert_eq!((lab.writes(), approver.approvals.get()), (writes, 0), "{error}");
    error
}

fn missing(error: &Error) -> Vec<String> {
    let Error::Blocked(changes) = error else { panic!("{error}") };
    changes.iter().flat_map(|change| change.missing()).map(ToString::to_string).collect()
}

#[tokio::test]
async fn a_loss_needs_the_consent_for_that_very_object() {
    let lab = Lab::new().await;
    lab.applied("ours", WITH_DISK).await;
    let workspace = lab.open("ours", WITHOUT_IT);
    let request = ApplyRequest::default();
    for consents in
        [&[][..], &[(Consent::AllowDestroy, "105")], &[(Consent::Restart, "104")], &[(Consent::AllowDestroy, "ours")]]
    {
        assert_eq!(missing(&refusal(&lab, &workspace, &request, giving(consents)).await), ["--allow-destroy 104"]);
    }
    let writes = lab.writes();
    let outcome = workspace.apply(&request, &giving(&[(Consent::AllowDestroy, "104")])).await.unwrap();
    assert_eq!((outcome.status(), outcome.report.done.len()), (ApplyStatus::Done, 2));
    assert!(lab.writes() > writes);
}

#[tokio::test]
async fn another_stacks_guest_is_not_taken_without_the_consent_to_take_it_over() {
    let lab = Lab::new().await;
    lab.applied("theirs", WITH_DISK).await;
    let workspace = lab.open("ours", WITH_DISK);
    let approver = giving(&[(Consent::Adopt, "104"), (Consent::Overwrite, "104"), (Consent::TakeOver, "ours")]);
    assert_eq!(missing(&refusal(&lab, &workspace, &ApplyRequest::default(), approver).await), ["--take-over 104"]);
}

#[tokio::test]
async fn no_consent_destroys_a_protected_guest() {
    let lab = Lab::new().await;
    lab.applied("ours", "vm: { web: { vmid: 104, node: pve1, lifecycle: { protect: true } } }").await;
    let workspace = lab.open("ours", WITHOUT_IT);
    let error = refusal(&lab, &workspace, &ApplyRequest::default(), giving(&[(Consent::AllowDestroy, "104")])).await;
    assert!(matches!(error, Error::Blocked(_)), "{error}");
}

#[tokio::test]
async fn an_apply_stays_within_the_plan_that_was_reviewed() {
    let lab = Lab::new().await;
    let saved = lab.open("ours", WITHOUT_IT).plan(&PlanRequest::default()).await.unwrap().saved;
    let request = ApplyRequest { earlier: Some(EarlierPlan::Limit(saved)), ..ApplyRequest::default() };
    for (name, manifest, why) in
        [("ours", "pool: { team: {}, more: {} }", "goes beyond the plan"), ("other", WITHOUT_IT, "was for stack ours")]
    {
        let error = refusal(&lab, &lab.open(name, manifest), &request, Agreeable::default()).await;
        assert!(error.is_refusal() && error.to_string().contains(why), "{error}");
    }
    let outcome = lab.open("ours", WITHOUT_IT).apply(&request, &Agreeable::default()).await.unwrap();
    assert_eq!(outcome.report.done.len(), 1);
}

#[tokio::test]
async fn nothing_is_changed_without_the_lock() {
    let lab = Lab::new().await;
    let workspace = lab.applied("ours", WITH_DISK).await;
    let _other_run = crate::state::Store::open(&workspace.state, "ann").await.unwrap();
    let is_locked = |error: Error| matches!(error, Error::State(crate::state::Error::Locked { .. }));
    assert!(is_locked(refusal(&lab, &workspace, &ApplyRequest::default(), Agreeable::default()).await));
    assert!(is_locked(workspace.release(&"vm.web".parse().unwrap(), &Consents::default()).await.unwrap_err()));
}
