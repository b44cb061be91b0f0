//! Reaching the cluster, trusting it and logging in.

use crate::support::*;

/// An endpoint on this machine that refuses connections for as long as the socket lives.
fn dead_endpoint() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = format!("https://{}", socket.local_addr().unwrap());
    (socket, endpoint)
}

pub fn authority(lab: &Lab) -> String {
    let certificates = lab.admin("GET /nodes/pve1/certificates/info");
    let root = certificates.as_array().unwrap().iter().find(|row| row["filename"] == "pve-root-ca.pem").unwrap();
    root["pem"].as_str().unwrap().to_owned()
}

fn with_password(password: &str) -> Lab {
    let lab = Lab::with(vm(&[]));
    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("PXCTL_USERNAME", "root@pam");
    lab.set_env("PXCTL_PASSWORD", password);
    lab
}

#[test]
fn a_password_logs_in_once() {
    let lab = with_password("sandbox");
    let run = lab.converge();
    assert_eq!(run.requests.iter().filter(|request| request.path == "/access/ticket").count(), 1);
    assert_eq!(lab.vmids(), [104]);
}

#[test]
fn an_expired_ticket_is_renewed() {
    let lab = with_password("sandbox");
    let create = lab.hold("POST /qemu$", "after");
    let apply = lab.start_apply("").until(&create);
    lab.hook("cluster", json!({ "expire_tickets": true }));
    create.release();
    apply.finish().succeeds();
    assert_eq!(lab.status(104), "running");
    lab.assert_settled();
}

#[test]
fn a_wrong_password_is_not_tried_again_or_shown() {
    let run = with_password("not-the-one").apply("");
    run.exits(1).says("root@pam").never_says("not-the-one");
    assert_eq!(run.requests.len(), 1);
}

#[test]
fn a_wrong_missing_or_malformed_token_says_what_to_do() {
    let lab = Lab::with(vm(&[]));
    lab.set_env("PXCTL_TOKEN", "root@pam!sandbox=11111111-2222-3333-4444-555555555555");
    lab.apply("-v").exits(1).says("token").never_says("555555555555");
    lab.set_env("PXCTL_TOKEN", "11111111-2222-3333-4444-555555555555");
    lab.apply("").exits(1).says("user@realm!").never_says("555555555555");
    lab.unset_env("PXCTL_TOKEN");
    lab.apply("").exits(1).says("PXCTL_TOKEN");
    lab.unset_env("PXCTL_ENDPOINT");
    lab.apply("").exits(1).says("PXCTL_ENDPOINT");
}

#[test]
fn an_untrusted_certificate_gets_no_request_and_its_fingerprint_is_printed() {
    let lab = Lab::with(vm(&[]));
    lab.set_env("PXCTL_FINGERPRINT", &["AB"; 32].join(":"));
    assert!(lab.apply("").exits(1).says(&lab.access.fingerprint).requests.is_empty());
    lab.unset_env("PXCTL_FINGERPRINT");
    assert!(lab.apply("").exits(1).says(&lab.access.fingerprint).says("fingerprint:").requests.is_empty());
}

#[test]
fn a_ca_file_is_trusted_for_its_own_cluster_only() {
    let lab = Lab::with(vm(&[]));
    lab.unset_env("PXCTL_FINGERPRINT");
    lab.write("ours.pem", authority(&lab));
    lab.write("theirs.pem", authority(&Lab::new()));
    lab.set_env("PXCTL_CA_FILE", "theirs.pem");
    assert!(lab.apply("").exits(1).requests.is_empty());
    lab.set_env("PXCTL_CA_FILE", "ours.pem");
    lab.converge();
    assert_eq!(lab.vmids(), [104]);
}

#[test]
fn the_cluster_block_can_state_the_trust() {
    let lab = Lab::new();
    lab.unset_env("PXCTL_FINGERPRINT");
    lab.unset_env("PXCTL_ENDPOINT");
    lab.write("site/ca.pem", authority(&lab));
    lab.select("-f site/main.yaml");
    let pins = format!("fingerprint: ['{}', '{}']", ["AB"; 32].join(":"), lab.access.fingerprint.to_lowercase());
    for trust in ["ca_file: ca.pem", "insecure: true", &pins] {
        lab.write(
            "site/main.yaml",
            format!("cluster: {{ endpoint: '{}', {trust} }}\n{}", lab.access.endpoint, vm(&[])),
        );
        lab.plan().is(&["create vm.web"]);
    }
}

#[test]
fn a_dead_endpoint_is_named() {
    let (lab, (_socket, dead)) = (Lab::with(vm(&[])), dead_endpoint());
    lab.set_env("PXCTL_ENDPOINT", &dead);
    lab.apply("").exits(1).says(dead.trim_start_matches("https://"));
}

#[test]
fn the_cluster_block_falls_back_along_its_endpoints() {
    let (lab, (_socket, dead)) = (Lab::new(), dead_endpoint());
    lab.unset_env("PXCTL_ENDPOINT");
    lab.manifest(format!("cluster: {{ endpoint: ['{dead}', '{}'] }}\n{}", lab.access.endpoint, vm(&[])));
    lab.converge();
    assert_eq!(lab.vmids(), [104]);
}

#[test]
fn the_variables_of_the_terraform_providers_work() {
    for provider in ["bpg", "telmate"] {
        let lab = Lab::with(vm(&[]));
        lab.unset_env("PXCTL_ENDPOINT");
        lab.unset_env("PXCTL_TOKEN");
        if provider == "bpg" {
            lab.set_env("PROXMOX_VE_ENDPOINT", &format!("{}/", lab.access.endpoint));
            lab.set_env("PROXMOX_VE_API_TOKEN", &lab.access.token);
        } else {
            let (id, secret) = lab.access.token.split_once('=').unwrap();
            lab.set_env("PM_API_URL", &format!("{}/api2/json", lab.access.endpoint));
            lab.set_env("PM_API_TOKEN_ID", id);
            lab.set_env("PM_API_TOKEN_SECRET", secret);
        }
        lab.plan().is(&["create vm.web"]);
    }
}

/// Guests 101 to 103, each on the node of that number.
const SPREAD: &str = "vm: { web: { count: 3, vmid: '${101 + count.index}', node: 'pve${1 + count.index}' } }";

fn own_port(lab: &Lab, node: &str) -> String {
    lab.hook(&format!("nodes/{node}/listen"), json!({}))["endpoint"].as_str().unwrap().to_owned()
}

fn spread_over(nodes: &[&str]) -> Lab {
    let lab = Lab::with(SPREAD);
    lab.set_env("PXCTL_ENDPOINT", &nodes.iter().map(|node| own_port(&lab, node)).collect::<Vec<_>>().join(","));
    lab
}

/// The nodes that were asked for the guests' configs, by VMID.
fn readers(run: &Run) -> Vec<&str> {
    let asked = |vmid| run.requests.iter().rfind(|request| request.path.ends_with(&format!("/{vmid}/pending")));
    (101..=103).filter_map(|vmid| asked(vmid)?.via.as_deref()).collect()
}

#[test]
fn each_nodes_guests_are_read_from_that_node_and_the_first_endpoint_takes_the_writes() {
    let lab = spread_over(&["pve2", "pve3", "pve1"]);
    let apply = lab.converge();
    assert_eq!([101, 102, 103].map(|vmid| lab.node(vmid)), ["pve1", "pve2", "pve3"]);
    assert!(apply.requests.iter().all(|request| !request.is_write() || request.via.as_deref() == Some("pve2")));
    // Telling the nodes apart takes no privilege.
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/vms", "PVEAuditor")]));
    let plan = lab.pxctl("plan --detailed-exitcode");
    assert_eq!(readers(plan.succeeds()), ["pve1", "pve2", "pve3"]);
    assert_eq!(plan.requests.len(), 4 + 2 * 3 + 3);
}

#[test]
fn a_node_without_a_usable_endpoint_is_read_through_the_first() {
    let (lab, stranger, (_socket, dead)) = (Lab::applied(SPREAD), Lab::new(), dead_endpoint());
    let endpoints = [own_port(&lab, "pve1"), dead, own_port(&stranger, "pve2"), own_port(&lab, "pve3")];
    lab.set_env("PXCTL_ENDPOINT", &endpoints.join(","));
    for pins in [lab.access.fingerprint.clone(), format!("{},{}", lab.access.fingerprint, stranger.access.fingerprint)]
    {
        lab.set_env("PXCTL_FINGERPRINT", &pins);
        assert_eq!(readers(lab.pxctl("plan --detailed-exitcode").succeeds()), ["pve1", "pve1", "pve3"]);
    }
}

#[test]
fn a_read_that_a_nodes_own_endpoint_loses_goes_through_the_first() {
    let lab = spread_over(&["pve1", "pve2", "pve3"]);
    lab.converge();
    lab.fault("GET /102/pending$", json!({ "effect": "lost_reply" }));
    assert_eq!(readers(lab.pxctl("plan --detailed-exitcode").succeeds()), ["pve1", "pve1", "pve3"]);
}

#[test]
fn an_apply_goes_on_when_the_node_of_its_first_endpoint_goes_down() {
    let lab = spread_over(&["pve3", "pve2", "pve1"]);
    lab.edit("count: 3", "count: 2");
    let create = lab.hold("POST /pve1/qemu$", "task");
    let apply = lab.start_apply("--parallelism 1").until(&create);
    lab.set_online("pve3", false);
    create.release();
    apply.finish().succeeds();
    assert_eq!([101, 102].map(|vmid| lab.status(vmid)), ["running"; 2]);
    lab.assert_settled();
}

#[test]
fn silent_agents_leave_one_of_a_nodes_three_workers_free() {
    let lab = Lab::applied(
        "vm: { web: { count: 6, vmid: '${101 + count.index}', node: pve1, agent: { enabled: true },
                      disks: { scsi0: { storage: local-lvm, size: 1G } }, networks: { net0: { bridge: vmbr0 } } } }\n\
         outputs: { addresses: '${vm.web[*].ipv4}' }",
    );
    let silent = lab.fault("GET /agent/", json!({ "effect": "hold", "at": "after", "times": 0 }));
    let last_read = lab.fault("GET /pending$", json!({ "effect": "hold", "at": "after", "skip": 5 }));
    let plan = lab.spawn("plan --detailed-exitcode").until(&last_read);
    let reached = lab.hook("faults/0/wait", json!({ "count": 2 }));
    assert_eq!(reached["reached"], 2);
    silent.release();
    last_read.release();
    let plan = plan.finish();
    assert_eq!(plan.succeeds().requests.iter().filter(|request| request.path.contains("/agent/")).count(), 6);
}
