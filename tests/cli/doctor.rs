//! `doctor`, and the role that it prints.

use std::path::Path;

use crate::support::*;

/// Does through the API what the `pveum` commands of a run would, and gives any token that they make.
pub fn run_pveum(lab: &Lab, run: &Run) -> Option<String> {
    let mut token = None;
    for line in run.stdout.lines().filter_map(|line| line.trim().strip_prefix("pveum ")) {
        let words: Vec<&str> = line.split(' ').map(|word| word.trim_matches('\'')).collect();
        let (operands, flags) =
            words.split_at(words.iter().position(|word| word.starts_with("--")).unwrap_or(words.len()));
        let flags: String = flags.chunks(2).map(|pair| format!(" {}={}", &pair[0][2..], pair[1])).collect();
        let call = match operands {
            ["role", "add", role] => format!("POST /access/roles roleid={role}"),
            ["role", "modify", role] => format!("PUT /access/roles/{role}"),
            ["user", "add", user] => format!("POST /access/users userid={user}"),
            ["acl", "modify", path] => format!("PUT /access/acl path={path}"),
            ["user", "token", "add", user, name] => format!("POST /access/users/{user}/token/{name}"),
            _ => panic!("pveum has no such command: {line}"),
        };
        let reply = lab.admin(&(call + &flags));
        token = reply["value"].as_str().map(|secret| format!("{}={secret}", reply["full-tokenid"].as_str().unwrap()));
    }
    token
}

/// From now on the lab has exactly the rights that `doctor` prints.
pub fn follow_advice(lab: &Lab) {
    let token = run_pveum(lab, lab.pxctl("doctor").succeeds().writes_nothing());
    lab.set_env("PXCTL_TOKEN", &token.unwrap());
    lab.pxctl("doctor").succeeds().says("enough for");
}

#[test]
fn the_printed_role_builds_and_destroys_each_example() {
    let examples = ["cluster.yaml", "cluster.hcl", "user-data.yaml", "talos"];
    let cases: Vec<(u8, &str)> = [8, 9].into_iter().flat_map(|major| examples.map(|it| (major, it))).collect();
    in_parallel(&cases, |(major, example)| {
        let lab = Lab::on(*major);
        lab.copy_from(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests"));
        lab.select(&format!("-f {example}"));
        follow_advice(&lab);
        lab.converge();
        assert!(!lab.vmids().is_empty());
        lab.pxctl("destroy --yes").succeeds();
        assert!(lab.vmids().is_empty());
    });
}

#[test]
fn the_printed_role_builds_and_destroys_the_examples_that_go_beyond_guests() {
    let examples = ["datacenter --var ha_groups=GROUPS", "integrations.yaml", "incident/prod.yaml"];
    let cases: Vec<(u8, &str)> = [8, 9].into_iter().flat_map(|major| examples.map(|it| (major, it))).collect();
    in_parallel(&cases, |(major, example)| {
        let lab =
            crate::examples::examples(*major, &format!("-f {example}").replace("GROUPS", &(*major == 8).to_string()));
        follow_advice(&lab);
        let before = lab.dump();
        lab.converge();
        assert_ne!(lab.dump(), before);
        lab.pxctl("destroy --yes").succeeds();
        assert!(lab.vmids().is_empty());
        assert_eq!(lab.dump()["storages"], before["storages"]);
    });
}

#[test]
fn without_credentials_the_commands_fit_both_versions() {
    for major in [8, 9] {
        let lab = Lab::on(major);
        lab.manifest(vm(&["agent: { enabled: true }", "lifecycle: { wait_for: agent }"]));
        lab.unset_env("PXCTL_TOKEN");
        let mut advice = lab.pxctl("doctor");
        advice.exits(1);
        // A shell goes on to the second command where the first is refused.
        let line = advice.stdout.lines().find(|line| line.contains("||")).unwrap().to_owned();
        let (on_9, on_8) = line.split_once(" 2>/dev/null || ").unwrap();
        advice.stdout = advice.stdout.replace(&line, if major == 8 { on_8 } else { on_9 });
        lab.set_env("PXCTL_TOKEN", &run_pveum(&lab, &advice).unwrap());
        lab.pxctl("doctor").succeeds().says("enough for");
    }
}

#[test]
fn the_role_has_nothing_to_spare() {
    let lab = Lab::with(vm(&[
        "cores: 2",
        "disks: { scsi0: { storage: local-lvm, size: 1G } }",
        "networks: { net0: { bridge: vmbr0 } }",
    ]));
    let run = lab.pxctl("doctor");
    let privileges = "Datastore.AllocateSpace,Datastore.Audit,SDN.Use,VM.Allocate,VM.Audit,VM.Config.CPU,VM.Config.Disk,\
                      VM.Config.HWType,VM.Config.Network,VM.Config.Options,VM.Migrate,VM.PowerMgmt\n";
    let paths: Vec<&str> =
        run.stdout.lines().filter_map(|line| line.split("acl modify ").nth(1)?.split(' ').next()).collect();
    run.succeeds().says(&format!("--privs {privileges}"));
    assert_eq!(paths, ["/sdn/zones/localnetwork/vmbr0", "/storage/local-lvm", "/vms"]);
}

#[test]
fn what_a_token_lacks_is_named_and_then_granted_to_it() {
    let lab = Lab::with(vm(&["clone: { vmid: 9000 }", "pool: team", "ha: true"]));
    lab.add_template("shared", "");
    lab.admin("POST /pools poolid=team");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "PVEAuditor")]));
    let run = lab.pxctl("doctor");
    run.exits(1)
        .says("lacks VM.Clone on /vms/9000")
        .says("on /storage/shared")
        .says("/pool/team")
        .says("Sys.Console on /");
    run.says("--tokens 'root@pam!limited' --propagate 0").never_says("user add");
    assert_eq!(run_pveum(&lab, &run), None);
    lab.pxctl("doctor").succeeds().says("role modify");
    lab.converge();
}

#[test]
fn each_fault_is_put_under_its_name() {
    let lab = Lab::new();
    lab.run("doctor").succeeds().says("Proxmox VE 9.2").says("3 of 3 nodes").never_says("pveum");
    assert!(!lab.path("cluster.yaml").exists());
    lab.manifest(vm(&["args: -smbios x"]));
    lab.pxctl("doctor").succeeds().says("only root@pam").says("vm.web.args");

    lab.set_online("pve3", false);
    lab.pxctl("doctor").succeeds().says("warn  quorum").says("pve3");
    lab.hook("cluster", json!({ "quorate": false }));
    lab.pxctl("doctor").exits(1).says("FAIL  quorum");

    lab.set_env("PXCTL_TOKEN", "root@pam!sandbox=wrong-secret");
    lab.pxctl("doctor").exits(1).says("FAIL  credentials").never_says("wrong-secret").says("pveum user token add");
    lab.unset_env("PXCTL_FINGERPRINT");
    lab.pxctl("doctor").exits(1).says("FAIL  certificate").says(&lab.access.fingerprint);
    lab.unset_env("PXCTL_TOKEN");
    lab.pxctl("doctor").exits(1).says("no credentials").says("pveum role add");
}

#[test]
fn every_endpoint_is_tried() {
    let (lab, other) = (Lab::new(), Lab::new());
    let relay = Relay::to(&lab.access.endpoint);
    lab.set_env("PXCTL_ENDPOINT", &format!("{},{}", relay.endpoint, lab.access.endpoint));
    assert_eq!(lab.run("doctor").succeeds().stdout.matches("ok    endpoint").count(), 2);
    lab.set_env("PXCTL_ENDPOINT", &format!("{},{}", lab.access.endpoint, other.access.endpoint));
    lab.run("doctor").exits(1).says("ok    endpoint").says("FAIL  certificate");
}

#[test]
fn a_plan_names_both_privileges_that_a_cloud_init_drive_takes() {
    let lab =
        Lab::with(vm(&["disks: { scsi0: { storage: local-lvm, size: 1G } }", "networks: { net0: { bridge: vmbr0 } }"]));
    follow_advice(&lab);
    lab.edit("bridge: vmbr0", "bridge: vmbr0, ip: dhcp");
    lab.apply("").exits(1).writes_nothing().says("lacks VM.Config.CDROM").says("lacks VM.Config.Cloudinit");
    run_pveum(&lab, lab.pxctl("doctor").exits(1));
    lab.converge();
}

#[test]
fn each_stack_gets_an_account_of_its_own_that_no_import_takes() {
    let lab = Lab::with(vm(&["pool: team"]) + "acl: { web: { path: /vms/104, roles: [PVEAuditor], groups: [ops] } }");
    lab.admin("POST /pools poolid=team");
    lab.admin("POST /access/groups groupid=ops");
    follow_advice(&lab);
    lab.converge();
    lab.converge_with("--replace 104 --allow-destroy 104");

    lab.cd("other");
    lab.create_vm(200, "");
    lab.unset_env("PXCTL_TOKEN");
    lab.set_env("PXCTL_TOKEN", &run_pveum(&lab, lab.run("doctor --stack other").exits(1)).unwrap());
    lab.run("import vm 200 --stack other").succeeds();
    lab.write("grant.yaml", "acl: { it: { path: /vms/200, roles: [PVEAuditor], groups: [ops] } }");
    lab.run("doctor -f grant.yaml").exits(1).says("lacks Permissions.Modify");

    lab.connect_to(&lab);
    let run = lab.run("import --all --yes --kind role,user -f cluster.yaml --stack other");
    run.succeeds().says("Nothing to import").says("pxctl itself may depend on it");
}
