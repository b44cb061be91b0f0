//! Each pass, on changes made by hand.

use super::{attachments, claims, handover, in_use, losses, space};
use crate::model::{Acquired, Record};
use crate::plan::Action::{self, *};
use crate::plan::testing::{STACK, change, consents, edit, key};
use crate::plan::{Change, Consent, Options, Records};
use crate::pve::{Cluster, Storage};
use crate::resource::{Attaching, AttributeDiff, Claim, Dependent, Hold, Holder, Impact, SpaceRequest};
use crate::schema::GIB;

fn outcome(change: &Change) -> (Action, Option<&'static str>) {
    (change.action, change.code())
}

#[test]
fn an_object_is_deleted_only_once_its_dependent_lets_go() {
    let disk = || Hold::Disk("disks.scsi0".into());
    let nic = || Hold::Attribute("networks.net0".into());
    let moved = || edit("disks.scsi0.storage", "tank", "other");
    let detached = || edit("disks.scsi0", "tank", "");
    let with_impact = |impact, attribute| AttributeDiff { impact, ..attribute };
    for (case, action, attribute, hold, is_deleted) in [
        ("unchanged", Keep, None, disk(), false),
        ("destroyed", Destroy, None, disk(), true),
        ("destroyed with its snapshot", Destroy, None, Hold::Snapshot("old".into()), true),
        ("replaced", Replace, None, disk(), true),
        ("no longer managed", Forget, None, disk(), false),
        ("another attribute changes", Update, Some(edit("cores", "1", "2")), disk(), false),
        ("the disk moves", Update, Some(moved()), disk(), true),
        ("the disk moves, and a snapshot stays", Update, Some(moved()), Hold::Snapshot("old".into()), false),
        ("the disk is only detached", Update, Some(detached()), disk(), false),
        ("the disk is deleted", Update, Some(with_impact(Impact::DataLoss, detached())), disk(), true),
        ("the NIC goes", Update, Some(edit("networks.net0", "tank", "")), nic(), true),
        ("another NIC goes", Update, Some(edit("networks.net1", "tank", "")), nic(), false),
        (
            "only at a restart",
            Update,
            Some(with_impact(Impact::Restart, edit("networks.net0", "tank", ""))),
            nic(),
            false,
        ),
    ] {
        let mut storage = change(Destroy, "storage.tank", "storage/tank");
        storage.dependents.push(Dependent { key: key("guest/104"), uses: key("storage/tank"), hold });
        let mut guest = change(action, "vm.web", "guest/104");
        guest.diff.attributes.extend(attribute);
        let mut changes = [storage, guest];
        in_use::refuse_in_use(&mut changes);
        let expected = if is_deleted { (Destroy, None) } else { (Conflict, Some("in_use")) };
        assert_eq!(outcome(&changes[0]), expected, "{case}");
    }
}

#[test]
fn an_object_that_a_block_still_names_is_not_deleted() {
    type Naming = fn(&mut Change);
    let cases: [(Naming, Action); 3] = [
        (|it| it.links.uses.push(key("pool/team")), Conflict),
        (|it| it.links.dropped_with.push(key("pool/team")), Conflict),
        (|it| it.links.follows.push(key("pool/team")), Destroy),
    ];
    for (name, expected) in cases {
        let mut changes = [change(Destroy, "pool.team", "pool/team"), change(Keep, "vm.web", "guest/104")];
        name(&mut changes[1]);
        in_use::refuse_still_named(&mut changes);
        assert_eq!(changes[0].action, expected);
    }
}

#[test]
fn a_key_belongs_to_one_change() {
    for (first, second, stored, is_refused) in [
        (Create, Create, "guest/104", true),
        (Keep, Create, "guest/104", true),
        (Destroy, Create, "guest/104", true),
        (Create, Create, "guest/105", false),
    ] {
        let mut changes = [change(first, "vm.a", "guest/104"), change(second, "vm.b", stored)];
        claims::refuse_duplicate_keys(&mut changes);
        let refused = changes.iter().filter(|it| outcome(it) == (Conflict, Some("claimed_twice"))).count();
        assert_eq!(refused, if is_refused { 2 } else { 0 }, "{first:?} {second:?} {stored}");
    }
}

#[test]
fn a_unique_value_is_a_fault_of_the_newcomer() {
    let mut changes = [change(Create, "vm.new", "guest/105"), change(Keep, "vm.old", "guest/104")];
    for change in &mut changes {
        change.links.claims.push(Claim::new("MAC", "BC:24:11:00:00:01", "networks.net0.mac"));
    }
    claims::refuse_duplicate_values(&mut changes);
    assert_eq!(changes.each_ref().map(|it| it.diff.problems.len()), [1, 0]);
    assert_eq!(changes[0].diff.problems[0].path, "networks.net0.mac");
}

#[test]
fn a_volume_is_attached_once_unless_it_is_shared() {
    for (holder, releases, is_shared, is_attached) in [
        (Keep, false, false, false),
        (Keep, false, true, true),
        (Update, true, false, true),
        (Update, false, false, false),
        (Destroy, false, false, true),
        (Forget, false, false, false),
    ] {
        let mut changes = [change(Update, "vm.taker", "guest/105"), change(holder, "vm.holder", "guest/104")];
        changes[0].diff.attaches.push(Attaching {
            path: "disks.scsi1".into(),
            volume: "tank:data".into(),
            key: key("volid/tank:data"),
            is_shared,
            holders: vec![Holder { key: key("guest/104"), stack: Some(STACK.into()) }],
        });
        if releases {
            changes[1].diff.detached_volumes.push("tank:data".into());
        }
        attachments::check(STACK, &Options::default(), &mut changes);
        let expected = if is_attached { (Update, None) } else { (Conflict, Some("volume_attached")) };
        assert_eq!(outcome(&changes[0]), expected, "{holder:?} {releases} {is_shared}");
    }
}

#[test]
fn a_loss_needs_no_consent_if_the_plan_answers_for_it_elsewhere() {
    for (other, is_excused) in [(Destroy, true), (Keep, false), (Replace, false), (Forget, false)] {
        let mut job = change(Update, "backup_job.nightly", "backup_job/nightly");
        job.diff.lose_about("its backups".into(), key("guest/104"));
        job.need(Consent::AllowDestroy, STACK, &consents(&[]));
        let mut changes = [job, change(other, "vm.web", "guest/104")];
        losses::excuse_own_losses(&mut changes);
        assert_eq!(changes[0].needs.is_empty(), is_excused, "{other:?}");
    }
}

#[test]
fn emptying_the_stack_needs_a_consent() {
    for (other, is_needed) in [(Destroy, true), (Forget, true), (Keep, false), (Create, false)] {
        let mut changes = [change(Destroy, "pool.a", "pool/a"), change(other, "pool.b", "pool/b")];
        losses::guard_last_objects(STACK, &consents(&[]), &mut changes, &[]);
        assert_eq!(changes[0].missing().count() == 1, is_needed, "{other:?}");
    }
}

#[test]
fn a_part_passes_to_the_instance_that_now_declares_it() {
    let (part, other) = (key("grant/one"), key("grant/two"));
    let mut changes = [change(Destroy, "acl.old", "acl/old"), change(Update, "acl.new", "acl/new")];
    changes[0].outgoing.as_mut().unwrap().record.memory.parts =
        [(part.clone(), Some(Acquired::Taken)), (other.clone(), None)].into();
    changes[1].record = Some(Record::new(key("acl/new"), changes[1].address.clone()));
    changes[1].links.parts.push(part.clone());
    handover::hand_over(&Records::default(), &mut changes);
    assert_eq!(changes[0].outgoing.as_ref().unwrap().record.memory.parts, [(other, None)].into());
    assert_eq!(changes[1].record.as_ref().unwrap().memory.parts, [(part, Some(Acquired::Taken))].into());
}

#[test]
fn what_is_dropped_with_a_replaced_object_is_put_back() {
    for (guest, expected) in [(Replace, (Update, Some(1))), (Update, (Keep, None))] {
        let mut changes = [change(Keep, "acl.ops", "acl/ops"), change(guest, "vm.web", "guest/104")];
        changes[0].links.dropped_with.push(key("guest/104"));
        handover::restore_dropped(&Records::default(), &mut changes);
        assert_eq!((changes[0].action, changes[0].restores), expected);
    }
}

#[test]
fn only_thin_storage_can_be_promised_more_than_is_free() {
    for (plugin, gibibytes, problems, notes) in
        [("lvm", 20, 0, 0), ("lvm", 30, 1, 0), ("lvmthin", 30, 0, 1), ("lvmthin", 60, 1, 1)]
    {
        let storage = Storage {
            plugin_name: plugin.into(),
            shared: false,
            content: Vec::new(),
            total: 100 * GIB,
            used: 50 * GIB,
        };
        let storages = [("tank".to_owned(), [("pve1".to_owned(), storage)].into())].into();
        let mut changes = [change(Create, "vm.a", "guest/104"), change(Create, "vm.b", "guest/105")];
        for change in &mut changes {
            let (node, storage, path) = ("pve1".into(), "tank".into(), "disks.scsi0.size".into());
            change.diff.space_requests.push(SpaceRequest { node, storage, bytes: gibibytes * GIB, path });
        }
        space::check(&Cluster { storages, ..Cluster::default() }, &mut changes);
        let count = |of: fn(&Change) -> usize| changes.iter().map(of).sum::<usize>();
        let found = (count(|it| it.diff.problems.len()), count(|it| it.diff.notes.len()));
        assert_eq!(found, (problems, notes), "{plugin} {gibibytes}");
    }
}
