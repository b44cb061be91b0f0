//! Follows a page from top to bottom, as a reader with an empty folder and a new cluster would.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::examples::Examples;
use super::not_run::NotRun;
use super::page::{Command, Page, ROOT, Start, Step};
use super::shell::Shell;
use crate::support::*;

pub struct Reader<'a> {
    lab: &'a Lab,
    page: &'a Page,
    shell: Shell<'a>,
    examples: Examples,
    /// For the next command. Without any, the reader says yes.
    answers: Vec<String>,
    /// What the last command printed.
    screen: String,
    /// The last run that printed `pveum` commands.
    advice: Option<Run>,
    /// The last command that applied or imported, unless the stack was destroyed since.
    last_apply: Option<String>,
}

fn fixtures() -> PathBuf {
    Path::new(ROOT).join("tests/data/manual")
}

fn copy_examples(lab: &Lab) {
    lab.cd("project/examples/manifests");
    lab.copy_from(&Path::new(ROOT).join("examples/manifests"));
    lab.cd("project");
    // A contributor may have tried the examples in this checkout.
    lab.type_line("find examples -name .pxctl -prune -exec rm -r {} +", &[]).exits(0);
}

impl<'a> Reader<'a> {
    pub fn new(lab: &'a Lab, page: &'a Page) -> Self {
        let own = fixtures().join(Path::new(&page.name).file_stem().unwrap());
        if own.is_dir() {
            lab.copy_from(&own);
        }
        if page.commands().any(|command| command.line.contains("examples/")) {
            copy_examples(lab);
        }
        let (shell, examples) = (Shell::new(lab, &own.join("bin")), Examples::new(lab));
        Self { lab, page, shell, examples, answers: Vec::new(), screen: String::new(), advice: None, last_apply: None }
    }

    pub fn with_stores(mut self, database: &Database, bucket: &Bucket) -> Self {
        // Even a page that names no server must not reach AWS.
        self.lab.set_env("AWS_ENDPOINT_URL", &bucket.endpoint());
        self.examples.add_stores(database, bucket);
        self
    }

    pub fn follow(mut self) {
        let (page, not_run) = (self.page, NotRun::read());
        for step in &page.steps {
            match step {
                Step::Command(command) if not_run.entry_for(&command.line).is_some() => self.screen.clear(),
                Step::Command(command) => self.run(command),
                Step::Hidden(line) => self.run(&Command::typed(line)),
                Step::File { name, text } => self.write(name, text),
                Step::Output(text) => self.assert_printed(text),
                Step::Answers(answers) => self.answers.clone_from(answers),
                Step::Api(call) => {
                    self.lab.admin(call);
                }
                Step::Applied(fixture) => {
                    self.write("cluster.yaml", &fs::read_to_string(fixtures().join(fixture)).unwrap());
                    self.run(&Command::typed("pxctl apply -f cluster.yaml --yes"));
                }
            }
        }
        if let Some(apply) = self.last_apply.take() {
            let variable = Regex::new(r" --var ('[^']*'|\S+)").unwrap();
            let variables: String = variable.find_iter(&apply).map(|found| found.as_str()).collect();
            self.run(&Command::typed(&format!("pxctl plan --detailed-exitcode{variables} # the page's end")));
        }
    }

    fn assert_stays_inside(&self, line: &str) {
        assert!(!self.examples.leads_outside(line), "{}: this would leave the test: {line}", self.page.name);
    }

    fn write(&self, name: &str, text: &str) {
        let names_server = Regex::new(r"\b(endpoint|state) *[:=]").unwrap();
        for line in text.lines().filter(|line| names_server.is_match(line)) {
            self.assert_stays_inside(line);
        }
        self.lab.write(self.shell.folder().join(name).to_str().unwrap(), self.examples.fill_in(text));
    }

    /// Where a line has a token without its secret, runs the `pveum` commands that pxctl printed to get that token.
    fn with_token(&mut self, line: &str) -> String {
        let Some(found) = Regex::new(r"([\w-]+@\w+![\w-]+=)…").unwrap().captures(line) else {
            return line.to_owned();
        };
        let token = self.advice.take().and_then(|run| crate::doctor::run_pveum(self.lab, &run));
        let token = token.filter(|token| token.starts_with(&found[1]));
        line.replace(&found[0], &token.unwrap_or_else(|| panic!("{}: no command made {}", self.page.name, &found[0])))
    }

    fn run(&mut self, command: &Command) {
        let mut answers = Vec::new();
        for answer in std::mem::take(&mut self.answers) {
            self.assert_stays_inside(&answer);
            answers.push(self.examples.fill_in(&answer));
        }
        let mut answers: Vec<&str> = answers.iter().map(String::as_str).collect();
        if answers.is_empty() {
            answers.push("y");
        }
        self.assert_stays_inside(&command.line);
        let line = self.with_token(&command.line);
        let line = self.examples.fill_in(&line);

        let run = self.shell.run(&line, command.start, &answers);
        let expected = command.exit_code();
        // A service may get the signal before it has set up its handler.
        let was_stopped = command.start == Start::AsService && run.code.is_none();
        let hint = "A program that no test can run belongs in tests/data/manual/not-run.txt.";
        let complaint = format!("{}: expected exit code {expected} of `{}`. {hint}", self.page.name, command.line);
        run.check(run.code == Some(expected) || was_stopped, complaint);

        let control = Regex::new(r"\r|\x1b\[[0-9;?]*[A-Za-z]").unwrap();
        self.screen = control.replace_all(&run.stdout, "").into_owned();
        self.examples.copy_from(&self.screen);
        if self.screen.contains("pveum ") {
            self.advice = Some(run);
        }
        if line.contains("pxctl destroy") {
            self.last_apply = None;
        } else if expected == 0 && (line.contains("pxctl apply") || line.contains("pxctl import")) {
            self.last_apply = Some(line);
        }
    }

    /// Finds each line on the screen, below the one before. `…` stands for anything.
    fn assert_printed(&mut self, text: &str) {
        for line in self.examples.fill_in(text).lines().map(str::trim).filter(|line| !["", "…"].contains(line)) {
            let pattern = Regex::new(&regex::escape(line).replace('…', ".*")).unwrap();
            let Some(end) = pattern.find(&self.screen).map(|found| found.end()) else {
                panic!("{}: the page shows\n{line}\nbut the screen goes on with\n{}", self.page.name, self.screen);
            };
            self.screen.drain(..end);
        }
    }
}
