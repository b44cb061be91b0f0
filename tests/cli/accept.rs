//! `pxctl accept`.

use crate::registry::every_sample;
use crate::support::*;

/// Applies `before`, has a colleague make changes, and asserts that an accept leaves exactly `after`.
#[track_caller]
fn assert_accepts(file: &str, before: &str, colleague: impl Fn(&Lab), after: &str) {
    let lab = Lab::new();
    lab.select(&format!("-f {file}"));
    lab.write(file, before);
    lab.converge();
    colleague(&lab);
    lab.pxctl("accept --yes").succeeds().writes_nothing().never_says("left for you");
    assert_eq!(lab.read(file), after);
    lab.assert_settled();
    lab.pxctl("status --detailed-exitcode").succeeds();
}

fn change_much(lab: &Lab) {
    lab.configure(104, "cores=4 memory=4096 tags=prod;web;zone delete=onboot cpu=kvm64");
    lab.admin("PUT /nodes/pve1/qemu/104/resize disk=scsi0 size=16G");
    lab.describe(104, &lab.config(104, "description").replace("Old notes", "New: it's ${here}\nand \"here\""));
}

#[test]
fn only_the_values_of_a_yaml_file_change() {
    let text = |[cores, memory, tags, onboot, cpu, size, notes]: [&str; 7]| {
        let text = format!(
            "\u{feff}# Grüße\nvm:\n  web:   # ours\n    vmid: 104\n    node: pve1\n    state: stopped\n    \
             cores:   '{cores}'  # few\n    memory: {memory}\n    tags:\n    - web # first\n{tags}    onboot: {onboot}\n    \
             cpu: \"{cpu}\"\n    description: |\n      {notes}\n\n    disks: {{ scsi0: {{size: {size},storage: local-lvm}} }}"
        );
        text.replace('\n', "\r\n")
    };
    let notes = "New: it's $${here}\n      and \"here\"";
    let before = text(["1", "2048", "    - old\n    - prod\n", "true", "host", "8G", "Old notes"]);
    let after = text(["4", "4096", "    - prod\n    - zone\n", "false", "kvm64", "16G", notes]);
    assert_accepts("cluster.yaml", &before, change_much, &after);
}

#[test]
fn only_the_values_of_an_hcl_file_change() {
    let text = |[cores, memory, tags, onboot, cpu, size, notes]: [&str; 7]| {
        let text = format!(
            "\u{feff}/* Grüße */\nvm \"web\" {{\n  vmid = 104\n  node = \"pve1\"\n  state = \"stopped\"\n  cores    = {cores} // few\n  \
             memory = \"{memory}\"\n  tags = [{tags}]\n  onboot = {onboot}\n  cpu {{ cputype = \"{cpu}\" }}\n  \
             description = <<-EOT\n    {notes}\n  EOT\n  disks \"scsi0\" {{\n    storage = \"local-lvm\"\n    size = \"{size}\"\n  }}\n}}\n"
        );
        text.replace('\n', "\r\n")
    };
    let notes = "New: it's $${here}\n    and \"here\"";
    let before = text(["1", "2G", r#""web",  "old", "prod""#, "true", "host", "8G", "Old notes"]);
    let after = text(["4", "4G", r#""web",  "prod", "zone""#, "false", "kvm64", "16G", notes]);
    assert_accepts("cluster.hcl", &before, change_much, &after);
}

#[test]
fn what_was_removed_or_moved_is_taken_in_too() {
    let nics = "networks:\n      net0: 'bridge=vmbr0,tag=5,firewall=1'\n      net1: { bridge: vmbr0 }";
    let before = vm(&["state: stopped", "ha: { max_restart: 3 }", nics, "onboot: true"]);
    let after = before.replace("\n      net1: { bridge: vmbr0 }", "").replace("tag=5,firewall=1", "tag=7,firewall=0");
    let colleague = |lab: &Lab| {
        lab.admin("DELETE /cluster/ha/resources/vm:104");
        lab.configure(104, "delete=net1 net0=virtio,bridge=vmbr0,tag=7,firewall=0");
    };
    assert_accepts("cluster.yaml", &before, colleague, &after.replace("{ max_restart: 3 }", "false"));

    let lab = Lab::applied(vm(&["state: stopped"]));
    for node in ["pve2", "pve3"] {
        lab.hook("guests/104", json!({ "node": node }));
        lab.pxctl("accept --yes").succeeds();
        assert_eq!(lab.read("cluster.yaml"), vm(&["state: stopped"]).replace("pve1", node));
    }
    lab.assert_settled();
}

#[test]
fn a_rule_is_added_among_the_others_and_their_comments_stay() {
    let rules = "rules:\n      # Admins\n      - type: in\n        action: ACCEPT\n        proto: tcp\n        dport: 22 # SSH\n      \
                 - { type: in, action: ACCEPT, proto: tcp, dport: 80, enable: true }";
    let before = block("firewall", "cluster", &[rules]);
    let colleague = |lab: &Lab| {
        lab.admin("PUT /cluster/firewall/rules/1 dport=443");
        lab.admin("POST /cluster/firewall/rules type=out action=DROP enable=1");
    };
    let after = before.replace("80", "443").replace("# Admins\n", "# Admins\n      - { type: out, action: DROP }\n");
    assert_accepts("cluster.yaml", &before, colleague, &after);
}

#[test]
fn what_is_computed_or_shared_is_named_and_left() {
    let manifest = "
        variables: { cores: { default: 1 } }
        x-base: &base { cores: 1 }
        modules: { a: { source: ./twice, inputs: { id: 201 } }, b: { source: ./twice, inputs: { id: 202 } }, c: { source: ./once } }
        vm:
          computed: { vmid: 101, node: pve1, cores: '${var.cores}', tags: [a] }
          group: { count: 2, vmid: '${102 + count.index}', node: pve1, cores: 1 }
          merged: { <<: *base, vmid: 104, node: pve1 }
          leader: { vmid: 105, node: pve1, cores: 1 }
          follower: { vmid: 106, node: pve1, cores: '${vm.leader.cores}' }
          edited: { vmid: 107, node: pve1, cores: 1 }
          gone: { vmid: 108, node: pve1 }";
    let (twice, once) = (
        "variables: { id: {} }\nvm: { it: { vmid: '${var.id}', node: pve1, cores: 1 } }",
        "vm: { it: { vmid: 203, node: pve1, cores: 1 } }",
    );
    let lab = Lab::with(manifest);
    lab.write("twice/main.yaml", twice);
    lab.write("once/main.yaml", once);
    lab.converge();
    lab.edit("107, node: pve1, cores: 1", "107, node: pve1, cores: 2");
    let before = lab.read("cluster.yaml");
    [101, 102, 104, 105, 107, 201, 203].iter().for_each(|vmid| lab.configure(*vmid, "cores=4"));
    lab.configure(101, "tags=b");
    lab.delete(108);
    let run = lab.pxctl("accept --yes");
    run.succeeds().writes_nothing().says("Accepted 2 values into 2 files");
    for (address, why) in [
        ("vm.computed", "an expression"),
        ("vm.group[0]", "share it"),
        ("vm.merged", "anchor"),
        ("vm.leader", "also change cores of vm.follower"),
        ("vm.edited", "a change of its own"),
        ("vm.gone", "deleted outside"),
        ("module.a.vm.it", "share it"),
    ] {
        run.check(run.stdout.lines().any(|line| line.contains(address) && line.contains(why)), address);
    }
    assert_eq!(lab.read("cluster.yaml"), before.replace("[a]", "[b]"));
    assert_eq!(
        [lab.read("twice/main.yaml"), lab.read("once/main.yaml")],
        [twice, &once.replace("cores: 1", "cores: 4")]
    );
}

#[test]
fn it_writes_no_secret_and_shows_none_beside_its_edit() {
    let web = "vm: { web: { vmid: 104, node: pve1, state: stopped, cores: 1, description: plain, cloud_init: { password: abc } } }";
    let lab = Lab::with(format!(
        "variables: {{ key: {{ sensitive: true }} }}\n{web}\npool: {{ team: {{ comment: '${{var.key}}' }} }}"
    ));
    lab.set_env("PXCTL_VAR_key", "s3cret-key");
    lab.converge();
    lab.configure(104, "cores=2");
    lab.describe(104, &lab.config(104, "description").replace("plain", "the key is s3cret-key"));
    lab.pxctl("accept --yes")
        .succeeds()
        .says("cores: 2")
        .says("pxctl writes no secret")
        .never_says("abc")
        .never_says("s3cret-key");
    assert!(lab.read("cluster.yaml").contains("cores: 2, description: plain"));
    lab.assert_not_stored("s3cret-key");
}

#[test]
fn it_asks_first_keeps_to_its_id_and_records_what_it_took() {
    let lab = Lab::applied(vm(&["cores: 1", "state: stopped"]) + "pool: { team: { comment: ours } }");
    let before = lab.read("cluster.yaml");
    lab.pxctl("accept").succeeds().says("Nothing to accept");
    lab.configure(104, "cores=4");
    lab.admin("PUT /pools/team comment=theirs");
    lab.pxctl("accept").exits(1).says("-    cores: 1\n+    cores: 4").says("--yes");
    if is_installed("script") {
        lab.at_terminal("accept", &["n"]).exits(1);
    }
    assert_eq!(lab.read("cluster.yaml"), before);
    lab.pxctl("accept 104 --yes").succeeds();
    assert_eq!(lab.read("cluster.yaml"), before.replace("cores: 1", "cores: 4"));
    lab.pxctl("history vm.web").says("accept vm.web").says("1 → 4");

    // The value of before is drift now.
    lab.configure(104, "cores=1");
    lab.pxctl("watch --heal --cycles 1").succeeds();
    assert_eq!(lab.config(104, "cores"), "4");
    lab.assert_settled();
}

#[test]
fn a_file_that_was_edited_meanwhile_is_not_overwritten() {
    let lab = Lab::applied(vm(&["cores: 1"]));
    lab.configure(104, "cores=4");
    let hold = lab.hold("GET /pending$", "before");
    let accept = lab.spawn("accept --yes -f cluster.yaml").until(&hold);
    lab.edit("vm:", "# Mine\nvm:");
    let edited = lab.read("cluster.yaml");
    hold.release();
    accept.finish().exits(3).says("edited meanwhile");
    assert_eq!(lab.read("cluster.yaml"), edited);
}

#[test]
fn the_drift_of_every_kind_is_accepted_or_named() {
    let samples = every_sample();
    let left = in_parallel(&samples, |sample| {
        let lab = sample.drifted();
        let run = lab.pxctl("accept --yes");
        run.succeeds().writes_nothing();
        if run.stdout.contains("Left for you") {
            return Some(sample.kind);
        }
        run.says("Accepted");
        lab.assert_settled();
        None
    });
    let is_gone = |sample: &&&crate::registry::Sample| sample.drift.1 != "update";
    let expected: Vec<&str> = samples.iter().filter(is_gone).map(|sample| sample.kind).collect();
    assert_eq!(left.into_iter().flatten().collect::<Vec<_>>(), expected);
}
