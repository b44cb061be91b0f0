//! Reaching the cluster, trusting it and logging in.

use crate::support::*;

/// An endpoint on this machine that refuses connections for as long as the socket lives.
fn dead_endpoint() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let endpoint = format!("https://{}", socket.local_addr().unwrap());
    (socket, endpoint)
}

fn authority(lab: &Lab) -> String {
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
    lab.write("site/ca.pem", authority(&lab));
    lab.select("-f site/main.yaml");
    let pins = format!("fingerprint: ['{}', '{}']", ["AB"; 32].join(":"), lab.access.fingerprint.to_lowercase());
    for trust in ["ca_file: ca.pem", "insecure: true", &pins] {
        lab.write("site/main.yaml", format!("cluster: {{ {trust} }}\n{}", vm(&[])));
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
fn the_cluster_block_beats_the_environment_and_falls_back_along_its_endpoints() {
    let (lab, (_socket, dead)) = (Lab::new(), dead_endpoint());
    lab.set_env("PXCTL_ENDPOINT", &dead);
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
