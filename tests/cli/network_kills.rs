//! After a kill among staged network edits, the next run finishes what is its own and takes nothing else.

use crate::networks::{running, staged};
use crate::support::*;

struct Sample {
    manifest: &'static str,
    address: &'static str,
    /// What is there beforehand.
    given: &'static [&'static str],
    /// The request that makes it, and the one that commits it.
    create: &'static str,
    commit: &'static str,
    /// How someone else makes an object of that name: with less in it, and with more.
    theirs: [&'static str; 2],
}

const ZONE: &str = "POST /cluster/sdn/zones zone=lan type=simple";
const APPLY: &str = "PUT /cluster/sdn";

const SAMPLES: [Sample; 4] = [
    Sample {
        manifest: "interface: { vmbr1: { node: pve1, type: bridge, mtu: 1400 } }",
        address: "interface.vmbr1",
        given: &[],
        create: "POST /pve1/network$",
        commit: "PUT /nodes/pve1/network",
        theirs: [
            "POST /nodes/pve1/network iface=vmbr1 type=bridge autostart=1",
            "POST /nodes/pve1/network iface=vmbr1 type=bridge autostart=1 mtu=1400 bridge_ports=eno2",
        ],
    },
    Sample {
        manifest: "sdn_zone: { lan: { type: simple, mtu: 1400 } }",
        address: "sdn_zone.lan",
        given: &[],
        create: "POST /zones$",
        commit: APPLY,
        theirs: [ZONE, "POST /cluster/sdn/zones zone=lan type=simple mtu=1400 nodes=pve1"],
    },
    Sample {
        manifest: "sdn_vnet: { dmz: { zone: lan, alias: ours } }",
        address: "sdn_vnet.dmz",
        given: &[ZONE, APPLY],
        create: "POST /vnets$",
        commit: APPLY,
        theirs: [
            "POST /cluster/sdn/vnets vnet=dmz zone=lan",
            "POST /cluster/sdn/vnets vnet=dmz zone=lan alias=ours vlanaware=1",
        ],
    },
    Sample {
        manifest: "sdn_subnet: { front: { vnet: dmz, cidr: 203.0.113.0/24, gateway: 203.0.113.1 } }",
        address: "sdn_subnet.front",
        given: &[ZONE, "POST /cluster/sdn/vnets vnet=dmz zone=lan", APPLY],
        create: "POST /subnets$",
        commit: APPLY,
        theirs: [
            "POST /cluster/sdn/vnets/dmz/subnets type=subnet subnet=203.0.113.0/24",
            "POST /cluster/sdn/vnets/dmz/subnets type=subnet subnet=203.0.113.0/24 gateway=203.0.113.1 snat=1",
        ],
    },
];

impl Sample {
    /// Kills an apply at a request that never arrives.
    fn killed_at(&self, target: &str) -> Lab {
        let lab = Lab::new();
        self.given.iter().for_each(|call| _ = lab.admin(call));
        lab.manifest(self.manifest);
        let hold = lab.hold(target, "before");
        lab.fault(target, json!({ "effect": "unreachable" }));
        lab.start_apply("").until(&hold).kill();
        hold.release();
        lab
    }

    fn commit_target(&self) -> String {
        format!("{}$", self.commit.replace(' ', " ^"))
    }
}

fn networks(lab: &Lab) -> [Value; 2] {
    let mut dump = lab.dump();
    [dump["networks"].take(), dump["sdn"]["running"].take()]
}

#[test]
fn the_next_run_finishes_without_a_flag_even_if_someone_has_committed_meanwhile() {
    in_parallel(&SAMPLES, |sample| {
        sample.killed_at(sample.create).converge();
        sample.killed_at(&sample.commit_target()).converge();
        let lab = sample.killed_at(&sample.commit_target());
        lab.admin("DELETE /cluster/sdn/lock force=1");
        lab.admin(sample.commit);
        lab.converge();
        assert_eq!(lab.dump()["sdn"]["locked"], false);
    });
}

#[test]
fn what_someone_else_made_under_that_name_is_neither_changed_nor_deleted() {
    in_parallel(&SAMPLES, |sample| {
        let targets = [sample.create.to_owned(), sample.commit_target()];
        for (target, theirs) in targets.iter().flat_map(|target| sample.theirs.map(|theirs| (target, theirs))) {
            let lab = sample.killed_at(target);
            lab.admin("DELETE /cluster/sdn/lock force=1");
            lab.admin("POST /cluster/sdn/rollback");
            lab.admin("DELETE /nodes/pve1/network");
            lab.admin(theirs);
            lab.admin(sample.commit);
            let before = networks(&lab);
            lab.refuses("").says("does not own").says(sample.address);
            lab.pxctl("destroy --yes").succeeds();
            assert_eq!(networks(&lab), before, "{target}, {theirs}");
        }
    });
}

#[test]
fn a_run_that_only_took_the_lock_owns_nothing() {
    let sample = &SAMPLES[1];
    let lab = sample.killed_at("POST /lock$");
    lab.admin("POST /cluster/sdn/zones zone=lan type=simple mtu=1400");
    lab.admin(APPLY);
    lab.refuses("").says("--adopt sdn_zone.lan");
}

#[test]
fn a_bridge_whose_removal_is_only_staged_stays_for_a_guest_that_has_come_since() {
    let keep = "pool: { keep: {} }\n";
    let lab = Lab::applied(format!("{keep}{}", SAMPLES[0].manifest));
    lab.manifest(keep);
    let hold = lab.hold("DELETE /vmbr1$", "after");
    lab.start_apply("").until(&hold).kill();
    lab.create_vm(200, "net0=virtio,bridge=vmbr1 start=1");
    lab.refuses("").says("in use by VMID 200");
    lab.delete(200);
    lab.converge();
    assert!(running(&lab, "pve1", "vmbr1").is_null() && staged(&lab, "pve1").is_null());
}
