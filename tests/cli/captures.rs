//! `sandbox capture`, and the sandboxes that start from its file.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::registry::{Sample, every_sample};
use crate::support::*;

const FROM: &str = "--sandbox-from capture.json";

impl Lab {
    #[track_caller]
    fn capture(&self) -> Run {
        self.pxctl("sandbox capture --out capture.json").succeeds().writes_nothing().clone()
    }

    /// Runs a command on the capture, and asserts that the real cluster hears nothing of it.
    #[track_caller]
    fn on_capture(&self, arguments: &str) -> Run {
        let run = self.pxctl(&format!("{arguments} {FROM}"));
        run.check(run.requests.is_empty(), "it reached the real cluster").clone()
    }

    /// Asserts that the capture gives the plan that the cluster does, but for the approval code.
    #[track_caller]
    fn assert_same_plan(&self, flags: &str) {
        let plan = format!("plan --format json {flags}");
        let [real, captured] = [self.pxctl(&plan), self.on_capture(&plan)].map(|run| {
            let mut plan: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| run.stderr.as_str().into());
            plan.as_object_mut().into_iter().for_each(|plan| plan.retain(|name, _| !name.starts_with("approval")));
            (run.code, plan)
        });
        assert_eq!(captured, real);
    }

    #[track_caller]
    fn converge_on_capture(&self, flags: &str) {
        self.on_capture(&format!("apply --yes {flags}")).succeeds();
        self.on_capture("plan --detailed-exitcode").succeeds();
    }
}

fn survives(sample: &Sample) {
    let Sample { kind, body, edit: (old, new), .. } = *sample;
    let lab = Lab::on(sample.major);
    sample.provide(&lab);
    lab.manifest(format!("{kind}:\n  it: {{ {body} }}"));
    lab.converge();
    lab.capture();
    lab.on_capture("plan --detailed-exitcode").succeeds();

    lab.edit(old, new);
    lab.assert_same_plan(sample.flags_for_edit());
    lab.converge_on_capture(sample.flags_for_edit());
    lab.manifest(NOTHING);
    lab.converge_on_capture(&format!("--allow-destroy {kind}.it"));
}

#[test]
fn every_kind_survives_a_capture_and_can_be_changed_and_destroyed_in_it() {
    in_parallel(&every_sample(), |sample| survives(sample));
}

#[test]
fn hand_made_guests_give_the_same_plan() {
    let lab =
        Lab::with(vm(&["name: web", "cores: 4", DISK]) + "  copy: { vmid: 120, node: pve1, clone: { vmid: 9000 } }");
    lab.add_template("shared", "");
    lab.create_vm(104, "name=prod cores=2 scsi0=local-lvm:8 net0=virtio,bridge=vmbr0,firewall=1 start=1");
    lab.configure(104, "sockets=2");
    lab.admin("POST /nodes/pve1/qemu/104/snapshot snapname=before");
    lab.admin("POST /nodes/pve1/qemu/104/firewall/rules type=in action=DROP enable=1");
    lab.capture().says("Captured 3 nodes and 2 guests").never_says("not seen");
    lab.assert_same_plan("");
    lab.on_capture("apply --yes").exits(3).says("--overwrite 104");
    lab.assert_same_plan("--overwrite 104 --restart 104");
    lab.converge_on_capture("--overwrite 104 --restart 104");
    lab.on_capture("snapshot list 104").says("before").says("has changed since its capture");
    assert_eq!((lab.vmids(), lab.config(104, "name")), (vec![104, 9000], "prod".to_owned()));
}

#[test]
fn a_checkout_without_credentials_or_a_state_plans_and_applies() {
    let lab = Lab::applied(vm(&["cores: 1", DISK]));
    lab.capture();
    let (manifest, capture) = (lab.read("cluster.yaml"), lab.read("capture.json"));
    lab.cd("pull-request");
    ["PXCTL_ENDPOINT", "PXCTL_TOKEN", "PXCTL_FINGERPRINT"].into_iter().for_each(|name| lab.unset_env(name));
    lab.write("cluster.yaml", manifest.replace("cores: 1", "cores: 2"));
    lab.write("capture.json", format!("\u{feff}{}", capture.replace('\n', "\r\n")));
    lab.plan_with(FROM).is(&["update vm.web"]);
    lab.run("apply --yes --restart 104").succeeds().says(FROM);
    lab.run("plan --detailed-exitcode").succeeds();
    lab.run("sandbox capture --out capture.json").exits(3).says("is a simulated one");
    assert_eq!(lab.config(104, "cores"), "1");
}

#[test]
fn no_secret_is_in_the_file_and_the_plan_names_what_it_cannot_compare() {
    let lab = Lab::with(format!(
        r#"
        variables:
          word: {{ sensitive: true }}
        vm:
          web: {{ vmid: 104, node: pve1, description: "a ${{var.word}}", cloud_init: {{ password: "${{var.word}}" }}, {DISK} }}
          raw: {{ vmid: 105, node: pve1, cloud_init: {{ user_data: '#!/bin/echo ${{var.word}}' }}, {DISK} }}
        container:
          app: {{ vmid: 110, node: pve1, ostemplate: "{OSTEMPLATE}", env: [KEY=planted-env], {ROOTFS} }}
        sdn_dns:
          names: {{ type: powerdns, url: "https://dns.example/api", key: planted-dns }}
        "#
    ));
    lab.set_env("PXCTL_VAR_word", "planted-word");
    lab.converge();
    for call in [
        "POST /access/domains realm=sso type=openid issuer-url=https://id.example client-id=a client-key=planted-openid",
        "POST /access/domains realm=dir type=ad server1=dc.example domain=example tfa=type=yubico,id=1,key=planted-tfa",
        "POST /cluster/acme/plugins id=cf type=dns api=cf data=Q0ZfVG9rZW49cGxhbnRlZC1hY21l",
        "POST /cluster/sdn/ipams ipam=box type=netbox url=https://box.example token=planted-ipam",
        "POST /cluster/metrics/server/otel type=opentelemetry server=otel.example port=1 otel-headers=planted-otel",
        "POST /cluster/notifications/endpoints/webhook name=chat method=post url=https://chat.example/planted-hook \
         header=name=Authorization,value=cGxhbnRlZC1oZWFkZXI= body=cGxhbnRlZC1ib2R5",
        "PUT /cluster/options http_proxy=http://me:planted-proxy@proxy.example",
        "POST /nodes/pve1/qemu vmid=200 cipassword=planted-password description=password:planted-notes scsi0=local-lvm:1",
        "POST /nodes/pve1/qemu/200/snapshot snapname=old",
    ] {
        lab.admin(call);
    }
    lab.capture().says("/access/domains/sso: client-key").never_says("planted");

    let file = lab.read("capture.json");
    // The last is "planted" in Base64.
    for secret in ["planted", &lab.config(200, "cipassword"), lab.access.token.rsplit('=').next().unwrap(), "cGxhbnRl"]
    {
        assert!(!file.contains(secret), "{secret} is in {file}");
    }
    let digests = Vec::from_iter(file.lines().filter(|line| line.contains(r#""digest""#)));
    assert!(!file.contains("salt") && digests.len() >= 4 && digests.iter().all(|line| line.contains("withheld")));

    lab.set_env("PXCTL_VAR_word", "any other");
    let plan = lab.on_capture("plan --detailed-exitcode");
    plan.succeeds().says("vm.web: cloud_init.password").says("vm.web: description").says("container.app: env");
    lab.edit("vmid: 105,", "vmid: 105, tags: [new],");
    lab.plan_with(FROM).is(&["update vm.raw"]);
    lab.converge_on_capture("");
}

#[test]
fn a_sensitive_value_that_is_too_short_to_withhold_is_named() {
    let lab = Lab::with(format!("variables: {{ cores: {{ sensitive: true }} }}\n{}", vm(&["cores: ${var.cores}"])));
    lab.set_env("PXCTL_VAR_cores", "3");
    lab.converge();
    lab.capture().says("the sensitive `cores` of vm.web is too short");
    lab.on_capture("plan --detailed-exitcode").succeeds();
}

#[test]
fn what_someone_else_has_staged_is_in_the_way_as_it_really_is() {
    let lab =
        Lab::with("interface: { it: { node: pve2, name: vmbr7, type: bridge } }\nsdn_zone: { lan: { type: simple } }");
    lab.admin("POST /cluster/sdn/zones zone=old type=simple");
    lab.admin("PUT /cluster/sdn");
    lab.admin("PUT /cluster/sdn/zones/old mtu=1400");
    lab.admin("POST /cluster/sdn/zones zone=theirs type=simple");
    lab.admin("POST /nodes/pve2/network iface=vmbr9 type=bridge");
    lab.capture();
    lab.pxctl("plan").says("vmbr9").says("theirs");
    lab.assert_same_plan("");
}

#[test]
fn files_and_secrets_on_this_machine_get_stand_ins() {
    let lab = Lab::applied(format!(
        r#"
        secret: {{ ssh: {{ path: keys/ssh, type: ed25519 }}, db: {{ path: keys/db }} }}
        local_file: {{ plain: {{ path: plain, content: one }}, private: {{ path: private, content: "${{secret.db.value}}" }} }}
        run: {{ once: {{ args: [/bin/true], triggers: "${{secret.db.value}}" }} }}
        vm:
          web: {{ vmid: 104, node: pve1, cloud_init: {{ ssh_keys: ["${{secret.ssh.public_key}}"] }}, {DISK} }}
        "#
    ));
    lab.capture();
    let file = lab.read("capture.json");
    assert!(!file.contains(lab.read("keys/db").trim()) && !file.contains("PRIVATE KEY"));
    std::fs::remove_dir_all(lab.path("keys")).unwrap();
    lab.on_capture("plan --detailed-exitcode").succeeds();
    lab.edit("content: one", "content: two");
    lab.plan_with(FROM).is(&["update local_file.plain"]);
    lab.converge_on_capture("");
    assert_eq!(lab.read("plain"), "one");
}

#[test]
fn a_vmid_that_the_token_cannot_see_never_plans_as_a_create() {
    let lab = Lab::with("vm: { web: { vmid: 700, node: pve1, pool: team } }");
    lab.admin("POST /pools poolid=team");
    [101, 700, 800].into_iter().for_each(|vmid| lab.create_vm(vmid, "name=theirs"));
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/pool/team", "Administrator"), ("/storage", "PVEDatastoreAdmin")]));
    lab.capture().says("lacks VM.Audit on /vms").says("the guest with VMID 700").says("the guest with VMID 101");
    assert!(!lab.read("capture.json").contains("theirs"));
    lab.assert_same_plan("");
    lab.on_capture("plan").exits(3).says("taken by a guest that root@pam!limited cannot see");

    lab.edit("700", "800");
    lab.on_capture("plan").exits(1).says("cannot tell whether VMID 800 is free");
    lab.edit("vmid: 800, ", "count: 2, ");
    lab.assert_same_plan("");
    lab.converge_on_capture("");
    lab.on_capture("state list")
        .says("100")
        .says("102")
        .check(!lab.on_capture("state list").stdout.contains("101"), "101");
}

#[test]
fn a_guest_that_is_hidden_by_name_is_known_to_be_there() {
    let lab = Lab::with("vm: { web: { vmid: 104, node: pve1 } }");
    lab.create_vm(700, "name=theirs");
    lab.set_env("PXCTL_TOKEN", &lab.token_with(&[("/", "Administrator"), ("/vms/700", "NoAccess")]));
    lab.capture().says("the guest with VMID 700");
    lab.edit("104", "700");
    lab.on_capture("plan").exits(3).says("cannot see");
    lab.edit("700", "900");
    lab.plan_with(FROM).is(&["create vm.web"]);
}

#[test]
fn what_could_not_be_read_stays_unknown() {
    let lab = Lab::applied(
        "vm: { a: { vmid: 104, node: pve2 } }\npool: { team: {} }\nbackup_job: { all: { schedule: daily, all: true } }",
    );
    lab.set_online("pve2", false);
    let fault = lab.fault("GET ^/cluster/backup$", json!({ "effect": "status", "status": 500, "message": "hiccup" }));
    lab.capture().says("node pve2 and its guests").says("/cluster/backup: hiccup");
    assert!(fault.has_struck());
    lab.on_capture("plan").exits(1).says("hiccup");
    lab.assert_same_plan("--target vm.a");
}

#[test]
fn the_plan_has_the_addresses_archives_and_outputs_that_the_real_one_reads() {
    let lab = Lab::applied("stack: base\noutputs: { tag: shared-tag }");
    lab.create_vm(200, "name=old cores=3 scsi0=local-lvm:2");
    lab.admin("POST /nodes/pve1/vzdump vmid=200 storage=shared");
    let archive = lab.files().remove(0);
    let base = lab.path("");
    lab.cd("app");
    lab.manifest(format!(
        "data: {{ stack: {{ base: {{ name: base, state: {} }} }} }}\n{}outputs: {{ ip: '${{vm.web.ipv4}}' }}",
        base.display(),
        vm(&["agent: true", "tags: ['${data.stack.base.outputs.tag}']", DISK, NIC]),
    ));
    if std::env::var_os("PXCTL_TEST_STORE").is_some() {
        lab.edit(&format!(", state: {}", base.display()), "");
    }
    lab.converge();
    lab.edit("outputs: { ip", &format!("  again: {{ vmid: 201, node: pve1, restore: '{archive}' }}\noutputs: {{ ip"));
    lab.capture().never_says("cannot be planned");
    assert!(lab.read("capture.json").contains("network-get-interfaces"));
    lab.assert_same_plan("");
    lab.converge_on_capture("--allow-destroy vm.again");
    lab.on_capture("export vm 201").says("cores: 3");
}

#[test]
fn a_served_capture_answers_as_its_cluster_and_takes_no_real_state() {
    let lab = Lab::applied(vm(&["cores: 3"]));
    lab.capture();
    let mut command = Command::new(binary());
    command.args(["sandbox", "serve", "--from"]).arg(lab.path("capture.json"));
    let mut server = Guard(command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap());
    let greeting = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    for (name, value) in serde_json::from_str::<Value>(&greeting).unwrap().as_object().unwrap() {
        lab.set_env(&format!("PXCTL_{}", name.to_uppercase()), value.as_str().unwrap());
    }
    lab.apply("").exits(3).says("another cluster");
    lab.cd("elsewhere");
    let export = lab.run("export vm 104");
    export.succeeds().says("cores: 3").check(export.requests.is_empty(), "it reached the real cluster");
}

#[test]
fn a_file_that_is_no_capture_is_named() {
    let lab = Lab::with(NOTHING);
    lab.on_capture("plan").exits(1).says("cannot read capture.json");
    for (content, complaint) in [
        ("{", "capture.json is not a capture"),
        ("[]", "capture.json is not a capture"),
        (r#"{"pxctl_capture": 1}"#, "missing field"),
        (r#"{"pxctl_capture": 2}"#, "from a newer pxctl"),
    ] {
        lab.write("capture.json", content);
        lab.on_capture("plan").exits(1).says(complaint);
        lab.run("sandbox serve --from capture.json").exits(1).says(complaint);
    }
    lab.pxctl("sandbox capture --out cluster.yaml").exits(1).says("would be overwritten");
}

#[test]
fn a_thousand_guests_cost_no_more_than_two_plans_and_their_snapshots_and_firewalls() {
    let lab = Lab::with("vm: { many: { count: 1000, node: pve1, state: stopped } }");
    lab.apply("").succeeds();
    let plan = lab.pxctl("plan --detailed-exitcode").succeeds().requests.len();
    let capture = lab.capture().says("1000 guests").requests.clone();
    let is_of_guest = |request: &&Request| request.path.contains("/qemu/");
    let extras = capture
        .iter()
        .filter(is_of_guest)
        .filter(|it| it.path.ends_with("/snapshot") || it.path.contains("/firewall/"));
    let extras = extras.count();
    assert_eq!(extras, 5 * 1000);
    assert!(capture.len() - extras <= 2 * plan, "{} requests, and a plan takes {plan}", capture.len() - extras);
}
