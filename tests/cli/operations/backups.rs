//! `pxctl backup`.

use super::{TWO_DISKS, group};
use crate::support::*;

const BACK_UP: &str = "backup 104 --storage local --yes";

#[test]
fn a_backup_prunes_nothing_and_disturbs_nothing() {
    let lab = Lab::applied(vm(&[TWO_DISKS]));
    lab.admin("PUT /storage/local prune-backups=keep-last=1");
    for made in 1..=3 {
        let run = lab.pxctl(BACK_UP);
        run.succeeds().says("leaves out scsi1").says(&lab.archives()[made - 1]);
        assert_eq!((lab.archives().len(), run.events_of(104)), (made, vec!["backup"]));
    }
    lab.assert_settled();
}

#[test]
fn a_token_that_may_not_set_the_retention_is_refused_at_the_limit() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.admin("PUT /storage/local prune-backups=keep-last=2");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEVMAdmin"), ("/storage", "PVEDatastoreUser")]));
    lab.pxctl(BACK_UP).succeeds();
    lab.pxctl(BACK_UP).succeeds();
    lab.pxctl(BACK_UP).exits(3).says("Datastore.Allocate on /storage/local").writes_nothing();
    assert_eq!(lab.archives().len(), 2);
}

#[test]
fn a_storage_that_cannot_take_the_backup_is_named() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.pxctl("backup 104 --storage local-lvm --yes").exits(1).says("takes no backups").writes_nothing();
    lab.pxctl("backup 104 --storage locl --yes").exits(1).says("did you mean `local`").writes_nothing();
    lab.hook("cluster", json!({ "storage_online": { "local": false } }));
    lab.pxctl(BACK_UP).exits(4).says("cannot be reached").writes_nothing();
}

#[test]
fn a_lost_reply_makes_no_second_backup() {
    let lab = Lab::applied(vm(&[DISK]));
    lab.fault("POST /vzdump$", json!({ "effect": "lost_reply" }));
    lab.pxctl(BACK_UP).succeeds();
    assert_eq!(lab.archives().len(), 1);
}

#[test]
fn a_guest_that_is_gone_does_not_keep_the_others_from_their_backups() {
    let lab = group(&["state: stopped"]);
    lab.delete(102);
    let run = lab.pxctl("backup cluster --storage local --yes --format json");
    assert_eq!(run.exits(4).stdout.matches(r#""event":"result""#).count(), 2);
    assert_eq!(lab.archives().len(), 2);
}

#[test]
fn an_operation_takes_the_states_lock() {
    let lab = Lab::applied(vm(&[DISK]));
    let hold = lab.hold("POST /vzdump$", "task");
    let backup = lab.spawn(BACK_UP).until(&hold);
    lab.apply("").exits(1).says("lock");
    hold.release();
    backup.finish().succeeds();
}
