//! Agreement with OpenTofu, on answers recorded from it.

use std::io::Write;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{data_folder, run};
use crate::expr::functions;

const RECORDED: &str = include_str!("../../../tests/data/expressions/opentofu.txt");

pub(super) struct Case {
    pub expression: String,
    opentofu: &'static str,
    ours: &'static str,
}

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::<Case>::new();
    let mut lines = Vec::new();
    for line in RECORDED.lines() {
        if let Some(answer) = line.strip_prefix("=> ") {
            cases.push(Case { expression: std::mem::take(&mut lines).join("\n"), opentofu: answer, ours: answer });
        } else if let Some(answer) = line.strip_prefix("pxctl => ") {
            cases.last_mut().unwrap().ours = answer;
        } else if !lines.is_empty() || !(line.is_empty() || line.starts_with('#')) {
            lines.push(line);
        }
    }
    cases
}

#[test]
fn expressions_give_the_recorded_answers() {
    let cases = cases();
    assert!(cases.iter().filter(|case| case.ours == case.opentofu).count() >= 300);
    let wrong = cases.iter().filter_map(|case| {
        let (value, errors) = run(&format!("jsonencode(\n{}\n)", case.expression), &[]);
        let answer = if errors.is_empty() { value.as_str().unwrap_or("unknown") } else { "error" };
        (answer != case.ours).then(|| format!("{}\n  expected {}\n  found    {answer}\n", case.expression, case.ours))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_function_is_recorded_and_documented() {
    let manual = include_str!("../../../docs/expressions.md");
    for function in functions::all() {
        assert!(RECORDED.contains(&format!("{}(", function.name)), "{function:?} has no recorded case");
        assert!(manual.contains(&format!("`{}`", function.name)), "{function:?} is not in the manual");
    }
}

#[test]
#[ignore = "needs OpenTofu, named by PXCTL_TEST_TOFU"]
fn opentofu_still_gives_the_recorded_answers() {
    let cases = cases();
    let folder = tempfile::tempdir().unwrap();
    for entry in walkdir::WalkDir::new(data_folder()).min_depth(1) {
        let entry = entry.unwrap();
        let copy = folder.path().join(entry.path().strip_prefix(data_folder()).unwrap());
        if entry.file_type().is_dir() {
            std::fs::create_dir(copy).unwrap();
        } else {
            std::fs::copy(entry.path(), copy).unwrap();
        }
    }
    let list: String =
        cases.iter().map(|case| format!("try(jsonencode(\n{}\n), \"error\"),\n", case.expression)).collect();
    std::fs::write(folder.path().join("main.tf"), format!("locals {{\nanswers = [\n{list}]\n}}\n")).unwrap();
    let mut console = Command::new(std::env::var_os("PXCTL_TEST_TOFU").expect("PXCTL_TEST_TOFU is not set"))
        .args(["console", "-no-color"])
        .env("TF_CLI_CONFIG_FILE", "/dev/null")
        .current_dir(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    console.stdin.take().unwrap().write_all(br#"base64encode(join("\n", local.answers))"#).unwrap();
    let output = String::from_utf8(console.wait_with_output().unwrap().stdout).unwrap();
    let answers = String::from_utf8(BASE64_STANDARD.decode(output.trim().trim_matches('"')).unwrap()).unwrap();
    assert_eq!(answers.lines().count(), cases.len());
    for (case, answer) in cases.iter().zip(answers.lines()) {
        assert_eq!(answer, case.opentofu, "{}", case.expression);
    }
}
