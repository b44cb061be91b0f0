//! Groups go down a few at a time, and guests are waited for.

use std::collections::BTreeSet;

use crate::support::*;

const MEMBERS: [u32; 5] = [101, 102, 103, 104, 105];

/// Five running VMs, and a manifest that now gives each a second core.
fn group(lifecycle: &str) -> Lab {
    let lifecycle = format!("lifecycle: {{ {lifecycle} }}");
    let attributes = ["count: 5", "vmid: ${101 + count.index}", "state: running", "agent: true", "cores: 1", DISK, NIC];
    let lab = Lab::applied(block("vm", "node", &[attributes.as_slice(), &[&lifecycle]].concat()));
    lab.hook("cluster", json!({ "task_time_ms": 20 }));
    lab.edit("cores: 1", "cores: 2");
    lab
}

fn most_down(run: &Run, already_down: &[u32]) -> usize {
    let mut down = BTreeSet::from_iter(already_down.iter().copied());
    let counts = run.events.iter().map(|event| {
        match event.event.as_str() {
            "start" => down.remove(&event.vmid),
            _ => down.insert(event.vmid),
        };
        down.len()
    });
    counts.max().unwrap_or(0)
}

#[track_caller]
fn assert_rolled_out(lab: &Lab) {
    for vmid in MEMBERS {
        assert_eq!([lab.status(vmid), lab.config(vmid, "cores")], ["running", "2"], "{vmid}");
    }
}

#[test]
fn a_group_restarts_with_never_two_down() {
    let lab = group("");
    assert_eq!(most_down(&lab.converge_with("--restart vm.node"), &[]), 1);
    assert_rolled_out(&lab);
}

#[test]
fn a_group_is_replaced_with_never_two_down() {
    let lab = group("replace_on: [cores], wait_for: agent");
    let run = lab.converge_with("--allow-destroy vm.node");
    assert!(MEMBERS.iter().all(|vmid| run.events_of(*vmid).contains(&"destroy")));
    assert_eq!(most_down(&run, &[]), 1);
    assert_rolled_out(&lab);
}

#[test]
fn max_unavailable_lets_that_many_go_at_once() {
    let lab = group("max_unavailable: 2");
    let first = lab.hold("POST /status/(shutdown|reboot)$", "task");
    let second = lab.fault("POST /status/(shutdown|reboot)$", json!({ "effect": "hold", "at": "task", "skip": 1 }));
    let apply = lab.start_apply("--restart cluster").until(&first).until(&second);
    first.release();
    second.release();
    assert!(most_down(apply.finish().succeeds(), &[]) <= 2);
    assert_rolled_out(&lab);
    lab.assert_settled();
}

#[test]
fn a_member_that_is_already_down_counts() {
    let lab = group("");
    lab.power(105, "stop");
    assert_eq!(most_down(&lab.converge_with("--restart vm.node"), &[105]), 1);
    assert_rolled_out(&lab);
}

#[test]
fn a_rollout_halts_at_an_unready_member() {
    let lab = group("wait_for: agent, timeout: 2s");
    let silence =
        |silent: bool| MEMBERS.map(|vmid| lab.hook(&format!("guests/{vmid}"), json!({ "silent_agent": silent })));
    let first = lab.hold("POST /status/(shutdown|reboot)$", "before");
    let apply = lab.start_apply("--restart vm.node").until(&first);
    silence(true);
    first.release();
    let run = apply.finish();
    run.exits(1).says("agent");
    assert_eq!(MEMBERS.iter().filter(|vmid| !run.events_of(**vmid).is_empty()).count(), 1);

    // The next run must not take a second member down either.
    lab.apply("--restart vm.node").exits(1).disturbs_nothing();
    silence(false);
    lab.converge_with("--restart vm.node");
    assert_rolled_out(&lab);
}

#[test]
fn a_rollout_halts_at_a_member_that_cannot_be_made() {
    let lab = group("replace_on: [cores]");
    lab.fault("POST /qemu$", json!({ "effect": "fail_task", "skip": 1 }));
    assert_eq!(most_down(lab.apply("--allow-destroy vm.node").exits(1), &[]), 1);
    assert_eq!(lab.vmids().len(), 4);
    lab.converge_with("--allow-destroy vm.node");
    assert_rolled_out(&lab);
}

#[test]
fn dependents_wait_until_a_guest_is_ready() {
    for condition in ["agent", "ip", "tcp:22"] {
        let lifecycle = format!("lifecycle: {{ wait_for: '{condition}', timeout: 2s }}");
        let lab = Lab::with(vm(&[DISK, NIC, "agent: true", &lifecycle]) + "  app: { vmid: 105, depends_on: [vm.web] }");
        lab.hook("guests/104", json!({ "silent_agent": true }));
        lab.apply("").exits(1).says("vm.web");
        assert_eq!(lab.vmids(), [104]);
        lab.hook("guests/104", json!({ "silent_agent": false }));
        lab.converge();
        assert_eq!(lab.vmids(), [104, 105]);
    }
}

#[test]
fn an_agent_is_asked_only_for_an_address_that_is_referenced() {
    let lab = Lab::with(vm(&[DISK, NIC, "agent: true"]));
    lab.hook("guests/104", json!({ "silent_agent": true }));
    let agent_calls = |run: &Run| run.requests.iter().filter(|request| request.path.contains("/agent")).count();
    assert_eq!((agent_calls(&lab.converge()), agent_calls(&lab.plan())), (0, 0));

    lab.manifest(lab.read("cluster.yaml") + "outputs: { ip: '${vm.web.ipv4}' }");
    assert_eq!(agent_calls(lab.plan().exits(0)), 1);
}

#[test]
fn reported_addresses_reach_outputs_and_other_guests() {
    let dhcp = "networks: { net0: { bridge: vmbr0, ip: dhcp } }";
    let lab = Lab::applied(
        vm(&[DISK, NIC, "agent: true", "description: DNS at ${container.dns.ipv4}", "lifecycle: { wait_for: ip }"])
            + &container(&[ROOTFS, dhcp, "lifecycle: { wait_for: ip }"])
            + "outputs: { web: '${vm.web.ipv4}', dns: '${container.dns.ipv4}' }",
    );
    let outputs = lab.outputs();
    let agent = lab.admin("GET /nodes/pve1/qemu/104/agent/network-get-interfaces");
    assert_eq!(outputs["web"], agent["result"][1]["ip-addresses"][0]["ip-address"]);
    let dns = outputs["dns"].as_str().unwrap();
    assert_eq!(lab.admin("GET /nodes/pve1/lxc/110/interfaces")[1]["inet"], format!("{dns}/24"));
    assert!(lab.config(104, "description").starts_with(&format!("DNS at {dns}")));
}

#[test]
fn stated_addresses_need_no_agent() {
    let nic = "networks: { net0: { bridge: vmbr0, ip: 192.0.2.20/24, ip6: '2001:db8::20/64' } }";
    let lab = Lab::applied(vm(&[DISK, nic]) + "outputs: { v4: '${vm.web.ipv4}', v6: '${vm.web.ipv6}' }");
    assert_eq!(lab.outputs(), json!({ "v4": "192.0.2.20", "v6": "2001:db8::20" }));
}
