//! A page of the manual, read as the steps that its reader takes. `docs/contributing/manual.md` has the conventions.

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Default)]
pub struct Page {
    /// Its path from the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    pub inline_code: Vec<String>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

pub struct Block {
    /// What follows the opening fence.
    pub language: String,
    pub text: String,
}

pub enum Step {
    File {
        name: String,
        text: String,
    },
    /// A command that the page shows.
    Command(Command),
    /// A command in a comment, which stands for something that the reader did before or does in an editor.
    Hidden(String),
    /// What the command before has to have printed.
    Output(String),
    /// What the reader types at the next command's questions.
    Answers(Vec<String>),
    /// A change that someone makes on the cluster, as `Cluster::admin` takes it.
    Api(String),
    /// A manifest in `tests/data/manual` that the reader has applied as `cluster.yaml`.
    Applied(String),
}

pub struct Command {
    pub line: String,
    pub start: Start,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    AtTerminal,
    /// By CI or cron, where no one answers questions.
    Unattended,
    /// It runs until someone stops it.
    AsService,
}

impl Command {
    pub fn typed(line: &str) -> Self {
        let start = if line.contains("until Ctrl-C") { Start::AsService } else { Start::AtTerminal };
        Self { line: line.trim().to_owned(), start }
    }

    pub fn exit_code(&self) -> i32 {
        let comment = Regex::new(r"#.*\b[Ee]xits (\d+)").unwrap();
        comment.captures(&self.line).map_or(0, |found| found[1].parse().unwrap())
    }
}

impl Block {
    /// The name in a comment on its first line, or below a `#!` line.
    pub fn file_name(&self) -> Option<&str> {
        let first = self.text.lines().find(|line| !line.starts_with("#!"))?;
        let name = first.strip_prefix("# ")?;
        let is_path =
            name.contains('.') && !name.contains(' ') && !name.starts_with(['/', '~']) && !name.contains("..");
        is_path.then_some(name)
    }

    pub fn steps(&self) -> Vec<Step> {
        let command = |line: &str, start| Step::Command(Command { line: line.trim().to_owned(), start });
        let text = self.text.replace("\\\n", "");
        let lines = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        match (self.language.as_str(), self.file_name()) {
            (_, Some(name)) if !name.starts_with(".git") => {
                vec![Step::File { name: name.to_owned(), text: self.text.clone() }]
            }
            ("sh" | "bash", _) => lines.map(|line| Step::Command(Command::typed(line))).collect(),
            ("console", _) => lines
                .map(|line| match line.strip_prefix("$ ") {
                    Some(typed) => Step::Command(Command::typed(typed)),
                    None => Step::Output(line.to_owned()),
                })
                .collect(),
            ("text output", _) => vec![Step::Output(self.text.clone())],
            ("cron", _) => {
                let schedule = Regex::new(r"^(\S+\s+){5}").unwrap();
                lines.map(|line| command(&schedule.replace(line, ""), Start::Unattended)).collect()
            }
            ("ini", _) => lines
                .filter_map(|line| line.strip_prefix("ExecStart="))
                .map(|line| command(line, Start::AsService))
                .collect(),
            ("yml", _) => {
                let workflow = serde_yaml::from_str(&self.text).unwrap_or_default();
                scripts(&workflow).into_iter().map(|script| command(script, Start::Unattended)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What a workflow's `run` and `script` keys hold, in order.
fn scripts(node: &serde_yaml::Value) -> Vec<&str> {
    if let Some(items) = node.as_sequence() {
        return items.iter().flat_map(scripts).collect();
    }
    let mut found = Vec::new();
    for (key, value) in node.as_mapping().into_iter().flatten() {
        match key.as_str() {
            Some("run") => found.extend(value.as_str()),
            Some("script") => found.extend(value.as_sequence().into_iter().flatten().filter_map(|line| line.as_str())),
            _ => found.extend(scripts(value)),
        }
    }
    found
}

fn hidden_step(html: &str) -> Option<Step> {
    let (keyword, rest) = html.trim().strip_prefix("<!-- ")?.strip_suffix(" -->")?.split_once(": ")?;
    match keyword {
        "run" => Some(Step::Hidden(rest.to_owned())),
        "api" => Some(Step::Api(rest.to_owned())),
        "applied" => Some(Step::Applied(rest.to_owned())),
        "answers" => Some(Step::Answers(rest.split('|').map(|answer| answer.trim().to_owned()).collect())),
        _ => None,
    }
}

/// The text up to the end of the code block or heading that has just begun.
fn inner_text(events: &mut Parser) -> String {
    let mut text = String::new();
    for event in events {
        match event {
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::CodeBlock | TagEnd::Heading(_)) => break,
            _ => {}
        }
    }
    text
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self::parse(name, &std::fs::read_to_string(Path::new(ROOT).join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.to_owned(), ..Self::default() };
        let mut events = Parser::new_ext(text, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match kind {
                        CodeBlockKind::Fenced(language) => language.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                    let block = Block { language, text: inner_text(&mut events) };
                    page.steps.extend(block.steps());
                    page.blocks.push(block);
                }
                Event::Start(Tag::Heading { .. }) => page.headings.push(inner_text(&mut events)),
                Event::Start(Tag::Link { dest_url, .. }) => page.links.push(dest_url.to_string()),
                Event::Code(code) => page.inline_code.push(code.to_string()),
                Event::Html(html) => page.steps.extend(hidden_step(&html)),
                _ => {}
            }
        }
        page
    }

    /// The Markdown files in these folders.
    pub fn under(folders: &[&str]) -> Vec<Self> {
        let entries = folders.iter().flat_map(|it| walkdir::WalkDir::new(Path::new(ROOT).join(it)).sort_by_file_name());
        let paths = entries.map(|entry| entry.unwrap().into_path());
        let pages = paths.filter(|path| path.extension().is_some_and(|it| it == "md"));
        pages.map(|path| Self::read(path.strip_prefix(ROOT).unwrap().to_str().unwrap())).collect()
    }

    pub fn all() -> Vec<Self> {
        Self::under(&["README.md", "SECURITY.md", "CONTRIBUTING.md", "docs"])
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().filter_map(|step| match step {
            Step::Command(command) => Some(command),
            _ => None,
        })
    }

    /// The text of its blocks in that language.
    pub fn code(&self, language: &str) -> Vec<&str> {
        self.blocks.iter().filter(|block| block.language == language).map(|block| block.text.as_str()).collect()
    }

    /// Whether following it takes PostgreSQL and S3.
    pub fn needs_stores(&self) -> bool {
        self.commands().any(|command| command.line.contains("postgres://") || command.line.contains("s3://"))
    }
}
