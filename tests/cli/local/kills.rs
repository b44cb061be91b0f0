//! These kinds send no request at which the sweep could strike. So strace kills the run at each of its system calls
//! that makes a file, or an entry of the journal, visible or lasting.

use super::{mode, sample_lab};
use crate::support::*;

const SYSTEM_CALLS: [&str; 3] = ["fsync,fdatasync", "/^rename", "/^unlink"];
const APPLY: &str = "apply --yes -f cluster.yaml";
const DESTROY: &str = "destroy --yes -f cluster.yaml";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Create,
    Update,
    Delete,
}

fn written_files(lab: &Lab) -> Vec<String> {
    let entries = std::fs::read_dir(lab.path("out")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Kills the run at its `nth` such call, and has the next one finish. Returns false if it makes fewer calls.
fn strike(kind: &str, phase: Phase, calls: &str, nth: usize) -> bool {
    let lab = sample_lab(kind);
    if phase != Phase::Create {
        lab.run(APPLY).succeeds();
        lab.set_env("PXCTL_VAR_s", "changed-zq7k");
    }
    let command = if phase == Phase::Delete { DESTROY } else { APPLY };
    let strace =
        format!("exec strace -f -b execve -o /dev/null -e {calls} -e inject={calls}:signal=KILL:when={nth} \"$@\"");
    let struck = lab.spawn_through(&strace, command).finish();
    if struck.code.is_some() {
        struck.succeeds();
        return false;
    }
    let earlier = std::fs::read_to_string(lab.path("out/it")).ok();
    let next = lab.run(command);
    if kind == "run" && next.code == Some(3) {
        next.says("--replace run.it");
        lab.apply("--replace run.it").succeeds();
    } else {
        next.succeeds();
    }
    if phase == Phase::Delete {
        assert_eq!(written_files(&lab), [""; 0]);
        lab.pxctl("state list").succeeds().never_says(".it");
        return true;
    }
    lab.assert_settled();
    assert_eq!((written_files(&lab), mode(&lab, "out/it")), (vec!["it".to_owned()], 0o600));
    let content = lab.read("out/it");
    match kind {
        "secret" => assert!(earlier.is_none_or(|earlier| earlier == content), "the secret was rotated"),
        _ => assert!(content.contains(if phase == Phase::Create { "planted" } else { "changed" })),
    }
    std::fs::remove_file(lab.path("out/it")).unwrap();
    lab.assert_never_leaked(content.trim());
    true
}

#[test]
fn the_next_run_finishes_wherever_one_was_killed() {
    if !is_installed("strace") {
        return;
    }
    let mut series = Vec::new();
    for kind in pxctl::testing::local_kind_names() {
        series.extend([Phase::Create, Phase::Update, Phase::Delete].map(|phase| (kind, phase)));
    }
    let kills = in_parallel(&series, |&(kind, phase)| {
        let count = |calls: &str| {
            let announced = (1..).inspect(|nth| eprintln!("{phase:?} {kind}: {calls} #{nth}"));
            announced.take_while(|nth| strike(kind, phase, calls, *nth)).count()
        };
        SYSTEM_CALLS.map(count).iter().sum::<usize>()
    });
    assert!(kills.iter().all(|count| *count > 0), "{kills:?}");
    eprintln!("{} runs were killed", kills.iter().sum::<usize>());
}
