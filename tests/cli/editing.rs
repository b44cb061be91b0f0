//! Help while writing manifests: the JSON Schema, `explain`, completions and man pages.

use std::path::Path;

use walkdir::WalkDir;

use crate::support::*;

fn as_json(yaml: &str) -> Value {
    let mut document: serde_yaml::Value = serde_yaml::from_str(yaml).unwrap();
    document.apply_merge().unwrap();
    serde_json::to_value(document).unwrap()
}

#[test]
fn the_schema_accepts_every_example_and_export_and_refuses_mistakes() {
    let (lab, root) = (Lab::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let schema = lab.run("schema").succeeds().json();
    let validator = jsonschema::draft7::new(&schema).unwrap();
    let files = WalkDir::new(root.join("examples/manifests")).into_iter().map(|entry| entry.unwrap().into_path());
    let mut manifests: Vec<String> = files
        .filter(|path| path.extension().is_some_and(|it| it == "yaml"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    manifests.extend(crate::manual::yaml_manifests());
    lab.copy_from(&root.join("examples/manifests/datacenter"));
    lab.select("-f .");
    lab.converge();
    manifests.push(lab.run(&format!("export --kind {}", kind_names().join(","))).succeeds().stdout.clone());
    assert!(manifests.len() > 15);
    for manifest in manifests {
        let faults: Vec<String> =
            validator.iter_errors(&as_json(&manifest)).map(|it| format!("{}: {it}", it.instance_path())).collect();
        assert!(faults.is_empty(), "{faults:#?}\n{manifest}");
    }
    for mistake in [
        "vms: {}",
        "vm: { a: { coers: 2 } }",
        "vm: { a: { cores: many } }",
        "vm: { a: { vmid: 7 } }",
        "vm: { a: { bios: uefi } }",
        "vm: { a: { ipv4: 192.0.2.1 } }",
        "vm: { a: { disks: { nvme0: { size: 4G } } } }",
        "vm: { a: { disks: { scsi12: { sise: 4G } } } }",
        "vm: { a: { firewall: { rules: [{ type: in, action: ACCEPT, port: 22 }] } } }",
        "file: { a: { node: pve1 } }",
        "ephemeral: { vault: { a: {} } }",
    ] {
        assert!(!validator.is_valid(&as_json(mistake)), "{mistake}");
    }
    assert!(kind_names().iter().all(|kind| schema["properties"][kind]["description"].is_string()));
}

#[test]
fn explain_describes_every_row_of_the_reference() {
    let lab = Lab::new();
    let reference = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/reference.md")).unwrap();
    let contents = lab.run("explain").succeeds().stdout.clone();
    for section in reference.split("\n## `").skip(1) {
        let name = section.split('`').next().unwrap();
        assert!(contents.contains(&format!("  {name} ")), "{name}");
        let run = lab.run(&format!("explain {name}"));
        let (attributes, variants) = section.split_once("| With `type`").unwrap_or((section, ""));
        for variant in variants.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()) {
            run.says(&format!("\n  {variant}"));
        }
        for attribute in attributes.lines().filter_map(|line| line.strip_prefix("| `")?.split(['`', '.', '[']).next()) {
            run.succeeds().says(&format!("\n  {attribute} "));
        }
    }
    lab.run("explain vm.disks").succeeds().says("scsi0-30").says("efidisk0");
    for path in
        ["vm.disks.scsi7.discard", "vm.disks.scsi.discard", "vm.disks.scsiN.discard", "vm.disks.scsi0-30.discard"]
    {
        lab.run(&format!("explain {path}")).succeeds().says("Default").says("ignore");
    }
    for path in ["firewall.rules.dport", "vm.for_each", "stack", "ephemeral"] {
        assert!(!lab.run(&format!("explain {path}")).succeeds().stdout.is_empty());
    }
    lab.run("explain vm.dsks").exits(1).says("did you mean `disks`");
    lab.run("explain contaner").exits(1).says("did you mean `container`");
}

#[test]
fn completions_complete_and_man_pages_cover_every_command() {
    let lab = Lab::new();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        lab.run(&format!("completions {shell}")).succeeds().says("allow-destroy");
    }
    let complete = r#"bash -c 'eval "$("$@")"; COMP_WORDS=(pxctl apply --allow); COMP_CWORD=2; _pxctl pxctl --allow apply; echo $COMPREPLY' - "$@""#;
    assert_eq!(lab.spawn_through(complete, "completions bash").finish().stdout, "--allow-destroy\n");
    lab.run("man").succeeds().says(".TH pxctl 1").says("doctor");
    lab.run("man pages").succeeds();
    assert!(lab.read("pages/pxctl-state-push.1").contains(r"\-\-force"));
}
