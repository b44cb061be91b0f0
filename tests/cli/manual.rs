//! What the manual shows is what pxctl does.

use std::path::Path;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The language and text of each code block of a page.
fn code(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let inside = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    inside.map(|(language, text)| (language.to_owned(), text.to_owned())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    code(page).into_iter().filter(|(own, _)| own == language).map(|(_, text)| text).collect()
}

fn pages() -> Vec<String> {
    let docs = walkdir::WalkDir::new(Path::new(ROOT).join("docs")).into_iter().map(Result::unwrap);
    let files = docs.filter(|entry| entry.file_type().is_file());
    files
        .map(|file| file.path().strip_prefix(ROOT).unwrap().display().to_string())
        .chain(["README.md".into()])
        .collect()
}

/// The page, language and text of every manifest in the manual. Other YAML is marked `yml`.
pub fn manifests() -> Vec<(String, &'static str, String)> {
    let of = |page: &String, language| {
        blocks(page, language).into_iter().map(|text| (page.clone(), language, text)).collect::<Vec<_>>()
    };
    pages().iter().flat_map(|page| [of(page, "yaml"), of(page, "hcl")].concat()).collect()
}

/// Goes through a page at a terminal: writes each manifest that names its file, and runs each `pxctl` command.
fn follow(lab: &Lab, page: &str) -> usize {
    let mut commands = 0;
    for (language, text) in code(page) {
        let text = text
            .replace("https://pve1.example.net:8006", &lab.access.endpoint)
            .replace("C0:76:90:…", &lab.access.fingerprint);
        if let Some(name) = text.lines().next().and_then(|line| line.strip_prefix("# ")).filter(|_| language == "yaml")
        {
            lab.write(name, &text);
        }
        let lines = text
            .lines()
            .map(|line| line.trim_start().trim_start_matches("- run: "))
            .filter(|line| line.starts_with("pxctl "));
        for line in lines.filter(|_| ["sh", "yml"].contains(&&*language)) {
            let run = lab.type_line(&format!("export NO_COLOR=1; {line}"), &["y"]);
            if let Some(token) =
                crate::doctor::run_pveum(lab, run.exits(0)).filter(|_| line.starts_with("pxctl doctor"))
            {
                lab.set_env("PXCTL_TOKEN", &token);
            }
            commands += 1;
        }
    }
    commands
}

#[test]
fn getting_started_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::new();
    lab.create_vm(104, "name=legacy tags=prod scsi0=local-lvm:8");
    lab.create_vm(105, "name=other tags=prod");
    lab.unset_env("PXCTL_ENDPOINT");
    lab.unset_env("PXCTL_FINGERPRINT");
    lab.set_env("HOME", lab.path("").to_str().unwrap());
    assert!(follow(&lab, "docs/getting-started.md") > 5);
    assert_eq!([100, 104, 105].map(|vmid| lab.marker(vmid, "stack").unwrap()), ["homelab"; 3]);
    lab.assert_settled();
}

#[test]
fn an_upgrade_with_a_way_back_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::new();
    assert_eq!(follow(&lab, "docs/how-to/upgrade-with-a-way-back.md"), 9);
    assert_eq!([lab.config(104, "memory"), lab.status(104)], ["2048", "running"]);
    assert_eq!([lab.snapshots_of(104).len(), lab.archives().len()], [1, 1]);
    lab.assert_settled();
}

#[test]
fn rolling_an_image_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let page = "docs/how-to/roll-an-image.md";
    let lab = Lab::with(&blocks(page, "yaml")[0]);
    lab.add_template("shared", "");
    lab.converge();
    crate::image_rolls::rebuild(&lab, "new");
    assert_eq!(follow(&lab, page), 2);
    assert_eq!(lab.vmids(), [103, 104, 105, 9000]);
    assert!((103..=105).all(|vmid| lab.config(vmid, "tags") == "new"));
    lab.assert_settled();
}

#[test]
fn maintaining_a_node_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::applied(vm(&[DISK]));
    assert_eq!(follow(&lab, "docs/how-to/maintain-a-node.md"), 4);
    assert_eq!(lab.events().iter().filter(|event| event.event == "migrate").count(), 2);
    assert_eq!([lab.node(104), lab.status(104)], ["pve1", "running"]);
    lab.assert_settled();
}

#[test]
fn restoring_a_guest_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::new();
    assert_eq!(follow(&lab, "docs/how-to/restore-a-guest.md"), 5);
    assert!(lab.events().iter().any(|event| event.event == "restore"));
    assert_eq!([lab.vmids().len(), lab.archives().len()], [0, 2]);
}

#[test]
fn migrating_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    let lab = Lab::new();
    lab.admin("POST /pools poolid=team");
    for (vmid, options) in
        [(101, "name=worker-a"), (102, "name=worker-b"), (103, "name=db pool=team"), (104, "name=web")]
    {
        lab.create_vm(vmid, &format!("{options} cores=2"));
    }
    let instances =
        [("a", "101"), ("b", "102")].map(|(key, id)| json!({ "index_key": key, "attributes": { "id": id } }));
    let worker = json!({ "mode": "managed", "type": "proxmox_virtual_environment_vm", "name": "worker", "instances": instances });
    lab.write("terraform.tfstate", json!({ "version": 4, "resources": [worker] }).to_string());
    assert!(follow(&lab, "docs/migrating.md") > 4);
    assert!(lab.read("cluster.yaml").contains(&blocks("docs/migrating.md", "yaml")[0]), "{}", lab.read("cluster.yaml"));
    assert!((101..=104).all(|vmid| lab.marker(vmid, "stack").is_some()));
    lab.assert_settled();
}

#[test]
fn catching_drift_and_taking_it_in_can_be_followed() {
    if !is_installed("script") {
        return;
    }
    for (page, cores) in [("catch-drift-nightly", "2"), ("take-a-colleagues-change", "4")] {
        let page = format!("docs/how-to/{page}.md");
        let lab = Lab::applied(&blocks("docs/how-to/take-a-colleagues-change.md", "yaml")[0]);
        lab.configure(104, "cores=4 tags=prod;web");
        let lines = blocks(&page, "sh").concat();
        for line in lines.lines().filter(|line| line.starts_with("pxctl ")) {
            let code = if line.contains("--detailed-exitcode") && lab.config(104, "tags") != "web" { 2 } else { 0 };
            let screen =
                lab.type_line(&format!("export NO_COLOR=1; {line}"), &["y"]).exits(code).stdout.replace('\r', "");
            if line.starts_with("pxctl accept") {
                assert!(screen.contains(&blocks(&page, "text")[1]), "{screen}");
            }
        }
        lab.power(104, "reboot");
        assert_eq!(lab.config(104, "cores"), cores);
        lab.assert_settled();
    }
}

#[test]
fn the_pipeline_can_be_followed() {
    let Some(database) = Database::new().filter(|_| is_installed("script")) else { return };
    let lab = Lab::applied_on_files(vm(&[]));
    lab.edit("vmid: 104", "vmid: 104\n    tags: [new]");
    lab.set_env("PXCTL_STATE", &database.url());
    lab.set_env("GITHUB_STEP_SUMMARY", "summary.md");
    assert!(follow(&lab, "docs/ci.md") > 5);
    assert!(lab.read("summary.md").contains("| update | `vm.web` |"));
    assert_eq!(lab.config(104, "tags"), "new");
    lab.assert_settled();
}

#[test]
fn a_pull_request_deletes_a_guest_by_its_approval_code() {
    if !is_installed("script") || !is_installed("git") {
        return;
    }
    let workflow = blocks("docs/ci.md", "yml").concat();
    let step = |command: &str| {
        workflow.lines().filter_map(|line| line.trim_start().strip_prefix("- run: ")).find(|it| it.starts_with(command))
    };
    let (plan, apply) = (step("pxctl plan").unwrap(), step("pxctl apply").unwrap());
    let lab = Lab::applied("vm: { web: { vmid: 104 }, old: { vmid: 105 } }");
    lab.set_env("GITHUB_STEP_SUMMARY", "summary.md");
    lab.edit(", old: { vmid: 105 }", "");
    lab.type_line(plan, &[]).exits(0);
    let summary = lab.read("summary.md");
    let code = summary.split("Approval code: `").nth(1).unwrap().split('`').next().unwrap();
    lab.type_line(apply, &[]).exits(3).writes_nothing();

    let find_code = workflow.split("run: |\n").nth(1).unwrap().split("\n      - ").next().unwrap();
    let commit = format!(
        "git -c user.name=a -c user.email=a@example.net commit -q --allow-empty -m 'Retire it' -m 'Approve: {code}'"
    );
    lab.type_line(&format!("git init -q && {commit} && export GITHUB_ENV=env.txt\n{find_code}"), &[]).exits(0);
    lab.type_line(&format!("export $(cat env.txt); {apply}"), &[]).exits(0);
    assert_eq!(lab.vmids(), [104]);
    lab.assert_settled();
}

#[test]
fn every_manifest_in_the_manual_is_valid() {
    in_parallel(&manifests(), |(_, language, text)| {
        let lab = Lab::new();
        lab.write(&format!("manifest.{language}"), text.replace("C0:76:90:…", &lab.access.fingerprint));
        lab.write("site/main.yaml", "variables: { first_vmid: {} }\noutputs: { vmids: ['${var.first_vmid}'] }");
        lab.run(&format!("validate -f manifest.{language}")).succeeds();
    });
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = regex::Regex::new(r"\]\(([^)#:]*)(#[^)]*)?\)").unwrap();
    for page in pages() {
        let path = Path::new(ROOT).join(&page);
        for found in link.captures_iter(&std::fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.parent().unwrap().join(&found[1]) };
            assert!(target.exists(), "{page}: {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |heading: &str| {
                heading
                    .to_lowercase()
                    .replace(|c: char| !c.is_alphanumeric() && !" _-".contains(c), "")
                    .trim()
                    .replace(' ', "-")
            };
            let text = std::fs::read_to_string(target).unwrap();
            assert!(
                text.lines().any(|line| line.starts_with('#') && slug(line) == anchor.as_str()[1..]),
                "{page}: {}",
                &found[0]
            );
        }
    }
}

#[test]
fn the_readme_shows_the_collision_as_it_prints() {
    let lab = Lab::new();
    for name in ["prod.yaml", "prod-copy.yaml"] {
        lab.write(
            name,
            std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/manifests/incident").join(name))
                .unwrap(),
        );
    }
    lab.run("apply -f prod.yaml --sandbox --yes").succeeds();
    let plan = lab.run("plan -f prod-copy.yaml --sandbox").exits(3).stdout.clone();
    // The code is another on every cluster.
    let code = regex::Regex::new(r"--approve [0-9a-f-]{14}\n").unwrap();
    assert_eq!(code.replace(&plan, "CODE"), code.replace(&blocks("README.md", "text")[0], "CODE"));
}

#[test]
fn the_readmes_manifest_settles() {
    let lab = Lab::with(&blocks("README.md", "yaml")[0]);
    lab.select("-f cluster.yaml --sandbox");
    lab.converge().says("1 created");
}

#[test]
fn the_two_formats_in_the_manual_say_the_same() {
    let lab = Lab::with(&blocks("docs/manifests.md", "yaml")[0]);
    lab.write("cluster.hcl", &blocks("docs/manifests.md", "hcl")[0]);
    let plan = |file: &str| lab.run(&format!("plan --format json -f {file}")).succeeds().json();
    assert_eq!(plan("cluster.yaml"), plan("cluster.hcl"));
    lab.converge();
    assert_eq!(lab.vmids(), [100, 101]);
}
