//! What one command leaves for the next: the stack last used in this folder, and plans. Neither holds a secret.
//!
//! Only `plan`, `apply`, `destroy` and an `import` that takes something say which stack that is.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::args::StackArgs;
use super::console::{Console, say};
use super::failure::{Failure, Result};
use super::stack_flags::StackFlags;
use super::state_location::as_url;
use crate::engine::{self, Error, SavedPlan, Workspace, make_folder, write_atomically};
use crate::eval::Variables;
use crate::model::decode_text;

pub const LAST: &str = ".pxctl/last.json";
const FORMAT: u32 = 1;

/// The format of both `.pxctl/last.json` and the file of `plan --out`.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedRun {
    format_version: u32,
    #[serde(rename = "place")]
    pub stack_flags: StackFlags,
    pub plan: Option<SavedPlan>,
}

/// Opens the stack that a command line means. What is remembered for the next command stays as it is.
pub fn open_stack(console: &Console, args: &StackArgs, variables: Variables) -> Result<Workspace> {
    SavedRun::recall(args)?.stack_flags.open(console, args, variables)
}

/// The same for a command that also works in a folder without manifests.
pub fn open_stack_if_any(console: &Console, args: &StackArgs) -> Result<Workspace> {
    let mut flags = SavedRun::recall(args)?.stack_flags;
    if args.files.is_empty() && !flags.paths.iter().any(|path| path.exists()) {
        flags.paths.clear();
        flags.var_files.clear();
        flags.stack.get_or_insert_with(|| "cluster".to_owned());
    }
    flags.open(console, args, Variables::Optional)
}

impl SavedRun {
    pub fn new(stack_flags: StackFlags, plan: Option<SavedPlan>) -> Self {
        Self { format_version: FORMAT, stack_flags, plan }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
        let text = decode_text(&bytes)
            .map_err(|error| Failure::new(format!("{} is not a plan that pxctl saved: {error}", path.display())))?;
        let json: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        match json["format_version"].as_u64() {
            Some(version) if version > u64::from(FORMAT) => {
                Err(Failure::new(format!("{} is from a newer pxctl", path.display())))
            }
            _ => serde_json::from_value(json)
                .map_err(|_| Failure::new(format!("{} is not a plan that pxctl saved", path.display()))),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_vec_pretty(self).map_err(|error| Error::io("write", path, error))?;
        Ok(write_atomically(path, &json).map_err(|error| Error::io("write", path, error))?)
    }

    /// What was last remembered here, if that can be read.
    pub fn last() -> Option<Self> {
        Self::read(Path::new(LAST)).ok()
    }

    /// The stack that a command is about, and the plan last shown for just that stack.
    pub fn recall(args: &StackArgs) -> Result<Self> {
        let last = match Path::new(LAST).exists().then(|| Self::read(Path::new(LAST))).transpose() {
            // Guessing could turn a run that was meant for a sandbox on the real cluster.
            Err(failure) if args.files.is_empty() => {
                return Err(failure.hint("pass -f to say which manifests to use"));
            }
            last => last.ok().flatten(),
        };
        let given = StackFlags::given(args)?;
        let Some(last) = last else { return Ok(Self::new(given, None)) };
        if !args.files.is_empty() {
            return Ok(if last.stack_flags == given { last } else { Self::new(given, None) });
        }
        let mixed = last.stack_flags.clone().overridden(args)?;
        if mixed == last.stack_flags {
            say(&format!("Using {}, as last used here.", last.stack_flags));
            return Ok(last);
        }
        // The flags pick another stack or cluster. That is clear enough only if it leaves nothing to be remembered.
        if mixed == given || given.sandbox && mixed.paths == given.paths {
            return Ok(Self::new(given, None));
        }
        let message = format!("these flags pick another stack or cluster than {}, as last used here", last.stack_flags);
        Err(Failure::refusal(message).hint("pass -f too, with every other flag that this one needs"))
    }

    /// Makes the stack with these flags use its file again, if that is the one that is remembered.
    pub fn forget_remote(flags: &StackFlags) -> Result<()> {
        let Ok(mut last) = Self::read(Path::new(LAST)) else { return Ok(()) };
        let remote = last.stack_flags.state.take_if(|state| as_url(state).is_some());
        let is_same = last.stack_flags == StackFlags { state: None, ..flags.clone() };
        if remote.is_some() && is_same { Ok(last.remember()?) } else { Ok(()) }
    }

    /// A stack that fails to load is remembered too, or the next bare command would be about the one before it.
    pub fn remember_and_open(&self, console: &Console, args: &StackArgs, variables: Variables) -> Result<Workspace> {
        self.stack_flags.require_manifests(args)?;
        self.remember()?;
        self.stack_flags.open(console, args, variables)
    }

    /// Leaves this for the next command in this folder.
    pub fn remember(&self) -> engine::Result<()> {
        let json = serde_json::to_vec_pretty(self).unwrap_or_default();
        if std::fs::read(LAST).is_ok_and(|present| present == json) {
            return Ok(());
        }
        let written = make_folder(Path::new(".pxctl")).and_then(|()| write_atomically(Path::new(LAST), &json));
        // A folder that cannot be written is no obstacle, unless it remembers something else.
        written.or_else(
            |error| {
                if Path::new(LAST).exists() { Err(Error::io("write", Path::new(LAST), error)) } else { Ok(()) }
            },
        )
    }
}
