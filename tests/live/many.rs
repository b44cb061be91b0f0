//! Sixty guests at once on one node, with pxctl's default settings. That is where Proxmox's own races show.

use crate::occupants::is_guest;
use crate::suite::{Outcome, Written, named};
use crate::trial::{Skip, Trial};

pub const ALL: &[Written] = named![vms, clones];

const COUNT: usize = 60;
const HARDWARE: &str = "disks: { scsi0: { storage: %STORAGE, size: 8M } }, networks: { net0: { bridge: %BRIDGE } }";

/// Applies and destroys a manifest of `guests` guests, `PXCTL_LIVE_ROUNDS` times.
fn rounds(trial: &Trial, manifest: &str, guests: usize) -> Outcome {
    if trial.cluster.bounds.vmids.clone().count() < guests {
        return Err(Skip(format!("PXCTL_LIVE_VMIDS has fewer than {guests} VMIDs")));
    }
    let rounds = trial.cluster.setting("ROUNDS").map_or(Ok(1), str::parse).expect("PXCTL_LIVE_ROUNDS is no number");
    for round in 1..=rounds {
        let succeeds = |arguments: &str| {
            let run = trial.run(arguments);
            if run.code != Some(0) {
                let lines = run.stderr.lines().filter(|line| line.contains("error") || line.contains("failed"));
                let errors = lines.collect::<Vec<_>>().join("\n");
                trial.fail(format!("round {round}: `{arguments}` gave {:?}\n{errors}", run.code));
            }
            run.code == Some(0)
        };
        trial.manifest(manifest);
        if succeeds("apply --yes") && succeeds("plan --detailed-exitcode") {
            assert_eq!(trial.cluster.occupants().iter().filter(|path| is_guest(path)).count(), guests);
        }
        succeeds("destroy --yes");
        trial.start_over().into_iter().for_each(|failure| trial.fail(format!("round {round}: {failure}")));
        eprintln!("         round {round} of {rounds} has ended");
    }
    Ok(())
}

fn vms(trial: &Trial) -> Outcome {
    rounds(trial, &format!("vm: {{ %P: {{ count: {COUNT}, node: %NODE, state: stopped, {HARDWARE} }} }}"), COUNT)
}

fn clones(trial: &Trial) -> Outcome {
    let template = format!("%P-template: {{ vmid: %A, node: %NODE, template: true, {HARDWARE} }}");
    let clones = format!("%P: {{ count: {}, node: %NODE, state: stopped, clone: {{ vmid: %A }} }}", COUNT - 1);
    rounds(trial, &format!("vm: {{ {template}, {clones} }}"), COUNT)
}
