//! `--approve CODE` grants the consents of one plan, and of no other.

use crate::support::*;

const THREE: &str = "vm:\n  a: { vmid: 101 }\n  b: { vmid: 102 }\n  c: { vmid: 103, node: pve1 }\n";

#[track_caller]
fn code(lab: &Lab, flags: &str) -> String {
    lab.plan_with(flags).json()["approval"].as_str().expect("the plan has no code").to_owned()
}

fn without_c() -> Lab {
    let lab = Lab::applied(THREE);
    lab.edit("  c: { vmid: 103, node: pve1 }\n", "");
    lab
}

#[test]
fn every_format_shows_the_same_code_while_a_consent_is_missing() {
    let lab = without_c();
    let approve = format!("--approve {}", code(&lab, ""));
    for command in ["plan", "plan --format markdown", "apply --yes"] {
        lab.pxctl(command).says(&approve);
    }
    lab.refuses("--format json").says(&format!("\"approval\":\"{}\"", code(&lab, "")));
    for flags in [&approve, "--allow-destroy 103"] {
        assert!(lab.plan_with(flags).needs("vm.c", &[]).succeeds().json()["approval"].is_null());
    }
    lab.converge_with(&approve);
    assert_eq!(lab.vmids(), [101, 102]);
    assert!(lab.plan().json()["approval"].is_null());
}

#[test]
fn a_code_fits_no_plan_that_loses_more_less_or_something_else() {
    let lab = without_c();
    let approve = format!("--approve {}", code(&lab, ""));
    for other in ["vm: { a: { vmid: 101 } }", "vm: { a: { vmid: 101 }, c: { vmid: 103 } }", THREE] {
        lab.manifest(format!("{other}\npool: {{ team: {{}} }}"));
        lab.refuses(&approve).says("does not fit");
        lab.pxctl(&format!("plan {approve}")).exits(3);
    }
    lab.edit("  c: { vmid: 103, node: pve1 }\n", "");
    assert_eq!(format!("--approve {}", code(&lab, "")), approve, "a change that needs no consent is no part of it");
    lab.configure(103, "scsi1=local-lvm:1");
    lab.refuses(&approve);
}

#[test]
fn a_code_fits_no_later_guest_with_the_same_vmid_and_no_other_cluster() {
    let lab = without_c();
    let first = code(&lab, "");
    assert_ne!(code(&without_c(), ""), first);
    lab.converge_with(&format!("--approve {first}"));
    lab.manifest(THREE);
    lab.converge();
    lab.edit("  c: { vmid: 103, node: pve1 }\n", "");
    lab.refuses(&format!("--approve {first}"));
}

#[test]
fn a_code_for_a_collision_covers_the_values_that_are_overwritten_and_the_stack() {
    let lab = Lab::with("pool: { team: { comment: ours } }");
    lab.admin("POST /pools poolid=team comment=theirs");
    let first = code(&lab, "");
    lab.refuses(&format!("--stack other --approve {first}"));
    lab.admin("PUT /pools poolid=team comment=newer");
    lab.refuses(&format!("--approve {first}"));
    lab.converge_with(&format!("--approve {}", code(&lab, "")));
    assert_eq!(lab.dump()["pools"]["team"]["comment"], "ours");
}

#[test]
fn a_code_is_the_same_from_another_checkout_and_for_another_secret() {
    let manifest = "variables: { x: { sensitive: true } }\npool: { team: { comment: '${var.x}' } }";
    let lab = Lab::with(manifest);
    lab.admin("POST /pools poolid=team comment=theirs");
    let first = code(&lab, "--var x=one-secret");
    lab.cd("elsewhere");
    lab.manifest(manifest);
    assert_eq!(code(&lab, "--var x=another-secret"), first);
}

#[test]
fn what_a_collision_kept_back_is_checked_once_it_is_approved() {
    let lab = Lab::with(vm(&[&NIC.replace("vmbr0", "vmbr9")]));
    lab.create_vm(104, "name=theirs");
    lab.apply(&format!("--approve {}", code(&lab, ""))).exits(1).says("no bridge").writes_nothing();
}

#[test]
fn a_code_allows_an_interruption_and_adds_no_restart() {
    let lab = Lab::applied(container(&[ROOTFS]) + &vm(&[DISK, "memory: 1G"]));
    lab.manifest(container(&[ROOTFS]).replace("pve1", "pve2") + &vm(&[DISK, "memory: 2G"]));
    let run = lab.converge_with(&format!("--approve {}", code(&lab, "")));
    assert_eq!((lab.node(110), lab.pending(104, "memory")), ("pve2".into(), "2048".into()));
    assert!(run.events_of(104).is_empty());
}

#[test]
fn a_code_works_with_a_saved_plan_a_replacement_and_destroy() {
    let lab = Lab::applied(THREE);
    let replacing = code(&lab, "--replace 103 --out saved.plan");
    assert!(!lab.run(&format!("apply saved.plan --approve {replacing}")).succeeds().events_of(103).is_empty());
    lab.assert_settled();
    lab.pxctl(&format!("destroy --yes --approve {replacing}")).exits(3).writes_nothing();
    lab.pxctl(&format!("destroy --yes --approve {}", code(&lab, "--destroy"))).succeeds();
    assert!(lab.vmids().is_empty());
}

#[test]
fn a_code_does_not_reach_into_a_later_round() {
    let lab = without_c();
    lab.create_vm(500, "name=theirs");
    let later = "  seed: {}\n  next: { vmid: '${vm.seed.vmid + 100}' }\ncluster: { vmid_range: 400-499 }";
    lab.manifest(lab.read("cluster.yaml") + later);
    let first = lab.apply(&format!("--approve {}", code(&lab, ""))).exits(3).leaves_alone(500).clone();
    assert_eq!(lab.vmids(), [101, 102, 400, 500]);
    let second = code(&lab, "");
    first.says(&format!("--approve {second}"));
    lab.converge_with(&format!("--approve {second}"));
}
