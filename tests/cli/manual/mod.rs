//! What the manual shows is what pxctl does. `docs/contributing/manual.md` says how to write a page for these tests.

mod coverage;
mod examples;
mod links;
mod not_run;
mod outcomes;
mod page;
mod reader;
mod shell;

use std::path::Path;

use regex::Regex;

use self::page::{Block, Page};
use self::reader::Reader;
use crate::support::*;

fn has_tools() -> bool {
    ["script", "bash", "git"].into_iter().all(is_installed)
}

/// The pages that show commands. `PXCTL_MANUAL` narrows them with a regular expression.
fn pages_to_follow() -> impl Iterator<Item = Page> {
    let wanted = Regex::new(&std::env::var("PXCTL_MANUAL").unwrap_or_default()).unwrap();
    Page::all().into_iter().filter(move |page| wanted.is_match(&page.name) && page.commands().next().is_some())
}

#[test]
fn every_page_can_be_followed() {
    if !has_tools() {
        return;
    }
    let pages: Vec<_> = pages_to_follow().filter(|page| !page.needs_stores()).collect();
    in_parallel(&pages, |page| {
        let lab = Lab::new().on_files();
        Reader::new(&lab, page).follow();
        outcomes::check(page, &lab);
    });
}

/// Follows the other pages. The test is in `buckets`, with the others that need an S3 server.
pub fn follow_pages_with_stores() {
    for page in pages_to_follow().filter(|page| page.needs_stores() && has_tools()) {
        let (Some(database), Some(bucket)) = (Database::new(), Bucket::new()) else { return };
        let lab = Lab::new().on_files();
        Reader::new(&lab, &page).with_stores(&database, &bucket).follow();
        outcomes::check(&page, &lab);
    }
}

/// Other YAML is marked `yml`, and other HCL `terraform`.
fn is_manifest(block: &Block) -> bool {
    let is_test = block.file_name().is_some_and(|name| name.starts_with("tests/") || name.contains("/tests/"));
    ["yaml", "hcl"].contains(&block.language.as_str()) && !is_test
}

/// The text of every YAML manifest in the manual.
pub fn yaml_manifests() -> Vec<String> {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    blocks.filter(|block| is_manifest(block) && block.language == "yaml").map(|block| block.text).collect()
}

#[test]
fn every_manifest_is_valid() {
    let pages: Vec<_> = Page::all().into_iter().filter(|page| page.blocks.iter().any(is_manifest)).collect();
    in_parallel(&pages, |page| {
        let lab = Lab::new();
        lab.write("site/main.yaml", "variables: { first_vmid: {} }\noutputs: { vmids: ['${var.first_vmid}'] }");
        let write = |name: &str, block: &Block| {
            lab.write(name, block.text.replace(examples::FINGERPRINT, &lab.access.fingerprint));
        };
        // A manifest may name a file that the page shows further down.
        for block in page.blocks.iter().rev() {
            if let Some(name) = block.file_name() {
                write(name, block);
            }
        }
        for block in page.blocks.iter().filter(|block| is_manifest(block)) {
            let name = block.file_name().map_or_else(|| format!("manifest.{}", block.language), str::to_owned);
            write(&name, block);
            let folder = Path::new(&name).parent().and_then(Path::to_str).filter(|folder| !folder.is_empty());
            let run = lab.run(&format!("validate -f {}", folder.unwrap_or(&name)));
            run.check(run.code == Some(0), format!("{}: this is invalid:\n{}", page.name, block.text)).succeeds();
        }
    });
}

#[test]
fn a_pull_request_deletes_a_guest_by_its_approval_code() {
    if !has_tools() {
        return;
    }
    let workflow = Page::read("docs/ci.md").code("yml").concat();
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
fn the_two_formats_say_the_same() {
    let page = Page::read("docs/manifests.md");
    let lab = Lab::with(page.code("yaml")[0]);
    lab.write("cluster.hcl", page.code("hcl")[0]);
    let plan = |file: &str| lab.run(&format!("plan --format json -f {file}")).succeeds().json();
    assert_eq!(plan("cluster.yaml"), plan("cluster.hcl"));
    lab.converge();
    assert_eq!(lab.vmids(), [100, 101]);
}
