//! No command escapes the tests: the reader runs what the pages show, and the pages show all that pxctl has.

use std::collections::BTreeMap;

use regex::Regex;

use super::not_run::NotRun;
use super::page::{Block, Page, Step};
use super::reader::Reader;
use crate::support::*;

/// The help of pxctl and of each command below it, by the words that call it.
fn helps() -> BTreeMap<String, String> {
    let (lab, mut helps, mut waiting) = (Lab::new(), BTreeMap::new(), vec!["pxctl".to_owned()]);
    let listed = Regex::new(r"(?m)^  ([a-z-]+)  ").unwrap();
    while let Some(command) = waiting.pop() {
        let help = lab.run(&format!("{} --help", &command["pxctl".len()..])).exits(0).stdout.clone();
        let list = help.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap_or_default();
        let names = listed.captures_iter(list).map(|found| found[1].to_owned()).filter(|name| name != "help");
        waiting.extend(names.map(|name| format!("{command} {name}")));
        helps.insert(command, help);
    }
    helps
}

/// Whether a block shows a call of pxctl that the reader of its page would not make.
fn hides_a_command(page: &Page, block: &Block) -> bool {
    let call = Regex::new(r"(?m)^[^#\n]*(^|[$|;&=(/:-] *|exec |sudo )pxctl [a-z-]").unwrap();
    let calls = |text: &str| call.find_iter(text).count();
    let covered = |step: &Step| match step {
        Step::Command(command) => calls(&command.line),
        Step::Output(text) => calls(text),
        Step::File { name, text } if page.commands().any(|it| it.line.starts_with(&format!("./{name}"))) => calls(text),
        _ => 0,
    };
    // A marker is no command.
    calls(&block.text.replace("<!-- pxctl", "")) > block.steps().iter().map(covered).sum()
}

#[test]
fn no_block_shows_a_command_that_is_not_run() {
    for page in Page::all() {
        for block in &page.blocks {
            assert!(!hides_a_command(&page, block), "{}: no test runs the command in\n{}", page.name, block.text);
        }
    }
}

#[test]
fn a_command_outside_a_shell_block_is_noticed() {
    for text in ["```text\npxctl plan\n```", "    $ pxctl plan", "```yml\ncmd: pxctl plan\n```"] {
        let page = Page::parse("new.md", text);
        assert!(hides_a_command(&page, &page.blocks[0]), "{text}");
    }
}

#[test]
fn a_page_that_is_wrong_fails() {
    if !super::has_tools() {
        return;
    }
    let follows = |line: &str| {
        let page = Page::parse("new.md", &format!("```console\n$ {line}\n```"));
        std::panic::catch_unwind(|| Reader::new(&Lab::new().on_files(), &page).follow()).is_ok()
    };
    assert!(follows("pxctl explain vm.cores\ncores"));
    assert!(!follows("pxctl explain vm.cores\nsomething else"));
    assert!(!follows("pxctl explain vm.cores # exits 3"));
    assert!(!follows("pxctl explain --no-such-flag | cat"));
    assert!(!follows("uname"));
    assert!(!follows("echo https://pve9.example.net"));
}

#[test]
fn every_command_is_run_by_some_page_and_listed_in_the_reference() {
    let (pages, helps, not_run) = (Page::all(), helps(), NotRun::read());
    let lines: Vec<&str> = pages.iter().flat_map(Page::commands).map(|command| command.line.as_str()).collect();
    let is_run = |command: &str| lines.iter().any(|line| line.contains(command) && not_run.entry_for(line).is_none());
    let leaves = helps.iter().filter(|(_, help)| !help.contains("\nCommands:")).map(|(command, _)| command);
    let missing: Vec<_> = leaves.filter(|command| !is_run(command) && !not_run.prefixes.contains(command)).collect();
    assert!(missing.is_empty(), "no page runs {missing:?}");

    let listed = Page::read("docs/commands.md").inline_code;
    for name in helps.keys().filter_map(|command| command.split(' ').nth(1)) {
        assert!(listed.iter().any(|code| code.split(' ').next() == Some(name)), "docs/commands.md lacks `{name}`");
    }
}

#[test]
fn every_command_in_a_sentence_exists_with_its_flags() {
    let helps = helps();
    let flag = Regex::new(r"[ \[](--?[a-z][a-z-]*)").unwrap();
    for page in Page::all() {
        for code in page.inline_code.iter().filter(|code| code.starts_with("pxctl ") && *code != "pxctl help") {
            let is_called = |command: &str| format!("{code} ").starts_with(&format!("{command} "));
            let (command, help) = helps.iter().rfind(|(command, _)| is_called(command)).unwrap();
            let rest = &code[command.len()..];
            let is_unknown = help.contains("\nCommands:") && rest.trim_start().starts_with(char::is_lowercase);
            assert!(!is_unknown, "{}: `{code}` is no command", page.name);
            for found in flag.captures_iter(rest) {
                let is_offered = Regex::new(&format!(r"{}[^a-z-]", &found[1])).unwrap().is_match(help);
                assert!(is_offered, "{}: `{code}` has no {}", page.name, &found[1]);
            }
        }
    }
}

#[test]
fn every_command_that_is_not_run_is_still_in_the_manual() {
    let (pages, not_run) = (Page::all(), NotRun::read());
    for prefix in &not_run.prefixes {
        let mut commands = pages.iter().flat_map(Page::commands);
        let is_shown = commands.any(|command| not_run.entry_for(&command.line) == Some(prefix.as_str()));
        let is_named = pages.iter().any(|page| page.inline_code.contains(prefix));
        assert!(is_shown || is_named, "no page has `{prefix}`, so take it out of not-run.txt");
    }
}
