use serde_json::json;

use super::{Options, Sandbox};

const AGENT: &str = "/nodes/pve1/qemu/100/agent";

async fn with_guest(major: u8) -> Sandbox {
    let sandbox = Sandbox::with(Options { major, ..Options::default() }).await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100 agent=1 scsi0=local-lvm:1 start=1").await;
    sandbox
}

#[tokio::test]
async fn a_command_does_what_its_hook_says_and_its_end_is_reported_once() {
    let sandbox = with_guest(9).await;
    let commands = json!([{ "program": "kubeadm", "exit": 3, "stdout": "é", "polls": 1 }]);
    sandbox.hook("guests/100", json!({ "commands": commands })).await;
    let started = sandbox.send(&format!("POST {AGENT}/exec command=env command=kubeadm input-data=yes")).await.unwrap();
    let status = format!("GET {AGENT}/exec-status pid={}", started["pid"]);
    assert_eq!(sandbox.send(&status).await.unwrap(), json!({ "exited": 0 }));
    let ended = json!({ "exited": 1, "exitcode": 3, "out-data": "Ã©", "out-truncated": 0 });
    assert_eq!(sandbox.send(&status).await.unwrap(), ended);
    sandbox.fails(&status, "does not exist").await;
    assert_eq!(sandbox.guest(100).await["executed"], json!([{ "command": ["env", "kubeadm"], "input": "yes" }]));
}

#[tokio::test]
async fn a_restart_ends_a_command_and_a_new_guest_has_run_none() {
    let sandbox = with_guest(9).await;
    let started = sandbox.send(&format!("POST {AGENT}/exec command=true")).await.unwrap();
    sandbox.ok("POST /nodes/pve1/qemu/100/status/reboot").await;
    sandbox.fails(&format!("GET {AGENT}/exec-status pid={}", started["pid"]), "does not exist").await;
    sandbox.ok("POST /nodes/pve1/qemu/100/status/stop").await;
    sandbox.fails(&format!("POST {AGENT}/exec command=true"), "VM 100 is not running").await;
    sandbox.ok("DELETE /nodes/pve1/qemu/100").await;
    sandbox.ok("POST /nodes/pve1/qemu vmid=100").await;
    assert_eq!(sandbox.guest(100).await["executed"], json!([]));
}

#[tokio::test]
async fn each_call_takes_the_privilege_of_its_version() {
    for (major, privilege, expected) in [
        (8, "VM.Monitor", [200, 200, 200]),
        (8, "VM.Audit", [403, 403, 403]),
        (9, "VM.GuestAgent.Audit", [200, 403, 403]),
        (9, "VM.GuestAgent.FileRead", [403, 200, 403]),
        (9, "VM.GuestAgent.Unrestricted", [200, 200, 200]),
    ] {
        let mut sandbox = with_guest(major).await;
        sandbox.hook("guests/100", json!({ "files": { "/etc/motd": "hello" } })).await;
        sandbox.ok(&format!("POST /access/roles roleid=Agent privs={privilege}")).await;
        let token = sandbox.send("POST /access/users/root@pam/token/agent privsep=1").await.unwrap();
        sandbox.ok("PUT /access/acl path=/vms/100 roles=Agent tokens=root@pam!agent").await;
        sandbox.server.token = format!("root@pam!agent={}", token["value"].as_str().unwrap());
        let calls = [("POST", "ping"), ("GET", "file-read?file=/etc/motd"), ("POST", "exec?command=true")];
        for ((method, call), status) in calls.into_iter().zip(expected) {
            let reply = sandbox.request(method, &format!("/api2/json{AGENT}/{call}")).send().await.unwrap();
            assert_eq!(reply.status(), status, "{major} {privilege} {call}");
        }
    }
}
