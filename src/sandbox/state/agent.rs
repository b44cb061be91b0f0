//! What a VM's guest agent finds in its guest. No program is ever run: the hooks say what each would do.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The inside of one guest.
#[derive(Default)]
pub struct Agent {
    /// By path.
    pub files: BTreeMap<String, GuestFile>,
    pub commands: Vec<Command>,
    /// The agent's calls that its configuration turns off, such as `guest-exec`.
    pub blocked_calls: BTreeSet<String>,
    /// It has got half of a request, and answers no other.
    pub is_stuck: bool,
    pub executed: Vec<Execution>,
    /// The commands whose end has yet to be reported, by PID.
    pub processes: BTreeMap<u32, Command>,
}

/// What is at a path.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum GuestFile {
    Missing,
    Text(String),
    /// Too large for the body of a hook.
    Filler {
        size: u32,
    },
}

/// What a command does if one of its words is `program`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Command {
    pub program: String,
    pub exit: u8,
    /// The signal that ends it, in place of an exit code.
    pub signal: Option<u8>,
    pub stdout: String,
    pub stderr: String,
    /// The agent did not keep all of its standard output.
    pub truncated: bool,
    /// The guest has no such program.
    pub missing: bool,
    /// How many more status calls say that it runs.
    pub polls: u64,
}

/// A command that the agent has started.
#[derive(Serialize)]
pub struct Execution {
    pub command: Vec<String>,
    pub input: String,
}

impl Agent {
    /// What the first hook that matches says. Any other command succeeds silently.
    pub fn behaviour(&self, words: &[String]) -> Command {
        self.commands.iter().find(|command| words.contains(&command.program)).cloned().unwrap_or_default()
    }
}
