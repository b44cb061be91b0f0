//! What users see, word for word. After a change that is meant, rewrite the files in `snapshots/` and read their diff:
//!
//! ```sh
//! INSTA_UPDATE=always cargo test --test cli snapshots::
//! ```

use regex::Regex;

use crate::support::*;

/// What differs from run to run, and the placeholder for it.
const VOLATILE: &[(&str, &str)] =
    &[(r"\b[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}\b", "[CODE]"), (r"\b\d[\d. ms]*s\)", "[DURATION])")];

#[track_caller]
fn assert_screen(name: &str, lab: &Lab, run: &Run) {
    let screen = format!("exit code: {}\n--- stdout\n{}--- stderr\n{}", run.code.unwrap(), run.stdout, run.stderr);
    let mut screen = screen.replace(lab.path("").canonicalize().unwrap().to_str().unwrap(), "[FOLDER]");
    for (pattern, placeholder) in VOLATILE {
        screen = Regex::new(pattern).unwrap().replace_all(&screen, *placeholder).into_owned();
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, screen);
    });
}

const BEFORE: &str = "
    stack: shop
    vm:
      web: { vmid: 104, node: pve1, cores: 1, tags: [old], state: running, disks: { scsi0: { storage: local-lvm, size: 8G } } }
      cache: { vmid: 105, node: pve1, state: stopped, disks: { scsi0: { storage: local-lvm, size: 4G } } }
      old: { vmid: 106, node: pve1, state: stopped, disks: { scsi0: { storage: local-lvm, size: 2G } } }
      kept: { vmid: 107, node: pve1, state: stopped, lifecycle: { retain: true } }
    pool:
      former: { name: team }
";

const AFTER: &str = "
    stack: shop
    variables:
      password: { default: not-a-real-one, sensitive: true }
    vm:
      web: { vmid: 104, node: pve1, cores: 2, tags: [new], state: running, disks: { scsi0: { storage: local-lvm, size: 16G } } }
      cache: { vmid: 105, node: pve1, state: stopped, disks: { scsi0: { storage: local-lvm, size: 4G } } }
      new: { vmid: 108, node: pve2, memory: 2G, cloud_init: { user: ops, password: '${var.password}', storage: local-lvm } }
      unnumbered: { node: pve2 }
      one: { vmid: 300, node: pve1 }
      other: { vmid: 300, node: pve1 }
      found: { vmid: 200, node: pve1, name: found }
      taken: { vmid: 201, node: pve1, name: taken, memory: 1G }
    pool:
      team: { lifecycle: { moved_from: pool.former } }
    group:
      later: { count: '${vm.unnumbered.vmid > 0 ? 1 : 0}' }
    outputs:
      web: ${vm.web.vmid}
";

#[test]
fn a_plan_with_every_action() {
    let lab = Lab::applied_on_files(BEFORE);
    lab.create_vm(200, "name=found");
    lab.create_vm(201, "name=theirs memory=4096");
    lab.manifest(AFTER);
    let flags = "--replace vm.cache --adopt vm.found --overwrite vm.taken";
    let changes = lab.plan_with(flags).json()["changes"].take();
    for action in "create update replace destroy move forget adopt overwrite conflict deferred".split(' ') {
        assert!(
            changes.as_array().unwrap().iter().any(|change| change["action"] == action),
            "no {action} in {changes}"
        );
    }
    for format in ["text", "markdown", "json"] {
        assert_screen(&format!("plan_{format}"), &lab, &lab.pxctl(&format!("plan {flags} --format {format}")));
    }
}

#[test]
fn a_collision() {
    let lab = Lab::with(vm(&["memory: 1G"])).on_files();
    lab.create_vm(104, "name=prod-db memory=16384");
    lab.power(104, "start");
    assert_screen("collision", &lab, &lab.refuses(""));
}

#[test]
fn a_refusal_for_a_missing_consent() {
    let lab = Lab::applied_on_files(vm(&[DISK]) + "pool: { team: {} }");
    lab.manifest("pool: { team: {} }");
    assert_screen("missing_consent", &lab, &lab.refuses(""));
}

#[test]
fn an_apply() {
    // The VM waits for its pool, so the lines come in one order.
    let rest = "pool: { team: {} }\noutputs: { id: '${vm.web.vmid}' }";
    let lab = Lab::with(vm(&[DISK, "pool: ${pool.team.name}", "state: running"]) + rest).on_files();
    assert_screen("apply", &lab, &lab.apply(""));
    assert_screen("apply_without_changes", &lab, &lab.apply(""));
}

#[test]
fn diagnostics() {
    let mistakes =
        ["memroy: 4G", "cores: many", "name: ${var.typo}", "cloud_init: { usr: ops, password: not-a-real-one }"];
    let lab = Lab::with(vm(&mistakes)).on_files();
    lab.write("more.hcl", "resource \"proxmox_vm_qemu\" \"db\" {}\n\nvm \"web\" {}\n");
    assert_screen("diagnostics", &lab, &lab.pxctl("validate -f more.hcl"));
}

/// Asserts the help of a command, and of each command that it lists.
fn assert_help(lab: &Lab, words: &[&str]) {
    let run = lab.run(&format!("{} --help", words.join(" ")));
    assert_screen(&[&["help"], words].concat().join("_"), lab, &run);
    let listing =
        run.stdout.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    for command in listing.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if !["", "help"].contains(&command) {
            assert_help(lab, &[words, &[command]].concat());
        }
    }
}

#[test]
fn the_help_of_every_command() {
    assert_help(&Lab::new().on_files(), &[]);
}
