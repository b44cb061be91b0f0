//! One command with all that it is given, and what becomes of its output.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::in_guest::{self, Vm};
use super::on_machine;
use crate::kinds::local::disk::{self, Over, PRIVATE};
use crate::model::{Value, safe};
use crate::pve::{Error, Result};
use crate::resource::machine::Machine;
use crate::resource::{Desired, ExternalCall, MemoryEdit, Reader, parse_duration};
use crate::schema::{Attributes, Problem};

pub const DEFAULT_TIMEOUT: &str = "10m";
const LINES_SHOWN: usize = 20;
const LONGEST_LINE: usize = 300;

pub struct Command {
    pub program: String,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<String>,
    pub timeout: Duration,
    pub folder: Arc<Path>,
    guest: Option<Vm>,
    output_file: Option<(String, Over)>,
}

/// What a command that has ended leaves.
#[derive(Default)]
pub struct Ended {
    /// Completes "the command …".
    pub failure: Option<String>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// It has printed more than `stdout` holds.
    pub is_cut: bool,
}

fn words(attributes: &Attributes) -> std::result::Result<(String, Vec<String>), Problem> {
    let items = attributes.value("args").as_items();
    let words: Option<Vec<String>> = items.and_then(|items| items.iter().map(Value::to_text).collect());
    match words.as_deref() {
        Some([program, arguments @ ..]) if !program.is_empty() => Ok((program.clone(), arguments.to_vec())),
        _ => Err(Problem::new("args", "`args`: expected a list of strings, the program first")
            .hint("for a line of shell, write [sh, -c, LINE]")),
    }
}

fn timeout(attributes: &Attributes) -> std::result::Result<Duration, Problem> {
    let duration = parse_duration(attributes.text("timeout").unwrap_or(DEFAULT_TIMEOUT)).filter(|it| !it.is_zero());
    duration.ok_or_else(|| Problem::new("timeout", "expected a duration such as 30s or 10m"))
}

fn env(attributes: &Attributes) -> BTreeMap<String, String> {
    let variable = |(path, value): (&String, &Value)| {
        Some((path.strip_prefix("env.")?.to_owned(), value.to_text().unwrap_or_default()))
    };
    attributes.below("env").filter_map(variable).collect()
}

/// What a shell in a guest has to read first, as far as the values are known.
pub fn prelude(attributes: &Attributes) -> Option<String> {
    in_guest::prelude(&attributes.texts("args"), &env(attributes))
}

/// The faults of a block, as far as its values are known.
pub fn check(attributes: &Attributes) -> Vec<Problem> {
    let mut problems = Vec::from_iter(timeout(attributes).err());
    if attributes.value("args").awaits().is_none() {
        problems.extend(words(attributes).err());
    }
    let env = env(attributes);
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    for name in env.keys().filter(|name| !is_name(name)) {
        let message = "the name of a variable has letters, digits and `_`, and starts with no digit";
        problems.push(Problem::new(format!("env.{name}"), message).in_key());
    }
    let input = prelude(attributes).unwrap_or_default() + attributes.text("stdin").unwrap_or_default();
    if attributes.has("guest") && input.len() > in_guest::LONGEST_INPUT {
        let path = if attributes.has("stdin") { "stdin" } else { "env" };
        problems.push(Problem::new(path, "Proxmox passes a guest at most 64 KiB of `stdin` and `env`"));
    }
    problems
}

/// Why the output could not go to the file with this ID.
pub fn output_obstacle(machine: &Machine, id: &str, over: Over) -> Option<String> {
    match disk::read(machine, id) {
        Err(why) => Some(why),
        Ok(Some(_)) if over == Over::Nothing => Some(format!("{id} is there already; move it away, or name another")),
        Ok(_) => disk::obstacle(machine, id),
    }
}

impl Command {
    pub fn of(
        desired: &Desired,
        guest: Option<Vm>,
        output_file: Option<(String, Over)>,
    ) -> std::result::Result<Self, Problem> {
        let attributes = &desired.attributes;
        let (program, arguments) = words(attributes)?;
        let (env, stdin) = (env(attributes), attributes.text("stdin").map(str::to_owned));
        let (timeout, folder) = (timeout(attributes)?, desired.folder.clone());
        Ok(Self { program, arguments, env, stdin, timeout, folder, guest, output_file })
    }

    /// The end of its output. What is meant for a file of mode 0600 stays off the screen.
    fn tail(&self, reader: &Reader, ended: &Ended) -> Option<String> {
        let stdout = Some(&ended.stdout).filter(|_| self.output_file.is_none());
        let streams = stdout.into_iter().chain([&ended.stderr]);
        let texts: Vec<String> = streams.map(|it| reader.secrets().scrub(&String::from_utf8_lossy(it))).collect();
        let lines: Vec<&str> = texts.iter().flat_map(|text| text.trim_end().lines()).collect();
        let last = lines[lines.len().saturating_sub(LINES_SHOWN)..].iter();
        let shown: Vec<String> = last.map(|line| safe(&line[..line.floor_char_boundary(LONGEST_LINE)])).collect();
        (!shown.is_empty()).then(|| format!("its output ends:\n  {}", shown.join("\n  ")))
    }
}

/// A command that is known not to be running any more.
pub fn failed(what: impl Into<String>) -> Error {
    Error::Program { what: what.into(), output: None }
}

#[async_trait]
impl ExternalCall for Command {
    async fn run(&self, reader: &Reader) -> Result<MemoryEdit> {
        let machine = &reader.machine;
        if let Some(why) = self.output_file.as_ref().and_then(|(id, over)| output_obstacle(machine, id, *over)) {
            return Err(failed(why));
        }
        let ended = match &self.guest {
            _ if machine.sandbox.is_some() => Ended::default(),
            Some(vm) => in_guest::run(reader, vm, self).await?,
            None => on_machine::run(machine, self).await?,
        };
        if let Some(what) = &ended.failure {
            return Err(Error::Program { what: format!("it {what}"), output: self.tail(reader, &ended) });
        }
        if let Some((id, over)) = &self.output_file {
            // Neither of these is a reason to repeat a command that has done its work.
            if ended.is_cut {
                return Err(Error::other(format!("it succeeded, and printed more than can be kept in {id}")));
            }
            disk::write(machine, id, &ended.stdout, PRIVATE, *over)?;
        }
        Ok(MemoryEdit::new(|_| {}))
    }
}
