//! The flags that say which stack a command is about, and opening that stack.

use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::args::StackArgs;
use super::console::Console;
use super::failure::{Failure, Result};
use super::simulator::Sandbox;
use super::state_location::{as_url, without_password};
use crate::convert::conversion_hint;
use crate::engine::{
    Capture, DEFAULT_CONNECTIONS, DEFAULT_PARALLELISM, KeptCopy, Manifests, Simulator, StackSpec, StateSpec, Workspace,
};
use crate::eval::Inputs;
use crate::eval::Variables;
use crate::manifest::Buffers;
use crate::render::shell_word;

/// The manifests that need no `-f`. The first that exists counts.
pub const USUAL_MANIFESTS: [&str; 2] = ["cluster.yaml", "cluster.hcl"];

/// Those of the [`StackArgs`] that are remembered for the next command. They hold no secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StackFlags {
    pub paths: Vec<PathBuf>,
    pub var_files: Vec<PathBuf>,
    pub stack: Option<String>,
    /// A path, or a URL without its password.
    pub state: Option<PathBuf>,
    pub sandbox: bool,
    /// The capture that the sandbox starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox_from: Option<PathBuf>,
}

/// A path within this folder is kept relative, so that a copy of the folder does not lead back to the original.
fn portable(path: &Path) -> PathBuf {
    let within = std::env::current_dir().ok().and_then(|here| Some(path.strip_prefix(here).ok()?.to_owned()));
    within.map_or_else(|| path.to_owned(), |rest| if rest.as_os_str().is_empty() { ".".into() } else { rest })
}

impl StackFlags {
    /// What a command line means when nothing is remembered.
    pub fn given(args: &StackArgs) -> Result<Self> {
        let usual = USUAL_MANIFESTS.into_iter().find(|name| Path::new(name).exists());
        Self { paths: vec![usual.unwrap_or("cluster.yaml").into()], ..Self::default() }.overridden(args)
    }

    /// These flags, with whatever the command line sets instead.
    pub fn overridden(mut self, args: &StackArgs) -> Result<Self> {
        for (ours, given) in [(&mut self.paths, &args.files), (&mut self.var_files, &args.var_files)] {
            if !given.is_empty() {
                *ours = given.iter().map(|path| portable(path)).collect();
                ours.dedup();
            }
        }
        self.stack = args.stack.clone().or(self.stack);
        let state = args.state.as_deref().map(without_password).transpose()?;
        self.state = state.as_deref().map(portable).or(self.state);
        if args.sandbox || args.sandbox_from.is_some() {
            self.sandbox = true;
            self.sandbox_from = args.sandbox_from.as_deref().map(portable);
        }
        Ok(self)
    }

    /// Fails if a manifest that was remembered or assumed is not there. The engine reports one that `-f` names.
    pub fn require_manifests(&self, args: &StackArgs) -> Result<()> {
        match self.paths.iter().find(|path| !path.exists()).filter(|_| args.files.is_empty()) {
            Some(path) => {
                let failure = Failure::new(format!("there is no {} here", path.display()));
                let failure =
                    failure.hint("pass -f with a manifest, or a folder of them; `pxctl init` writes a first one");
                Err(conversion_hint(Path::new(".")).into_iter().fold(failure, Failure::hint))
            }
            None => Ok(()),
        }
    }

    /// The manifests, with the variables of the environment, the files and `--var`.
    pub fn manifests(&self, console: &Console, args: &StackArgs, variables: Variables) -> Result<Manifests> {
        let flag = |text: &String| {
            let pair = text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
            pair.ok_or_else(|| Failure::new("--var takes NAME=VALUE"))
        };
        let environment = console
            .environment
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix("PXCTL_VAR_")?.to_owned(), value.clone())));
        let inputs = Inputs {
            environment: environment.collect(),
            files: self.var_files.clone(),
            flags: args.vars.iter().map(flag).collect::<Result<_>>()?,
            home: console.environment.get("HOME").map(Into::into),
            ..Inputs::default()
        };
        Ok(Manifests { paths: self.paths.clone(), buffers: Buffers::default(), inputs, variables })
    }

    /// The stack as the engine takes it.
    pub fn spec(&self, console: &Console, args: &StackArgs, variables: Variables) -> Result<StackSpec> {
        let state = match self.state.as_deref().or(console.default_state()) {
            _ if self.sandbox => StateSpec::Default,
            Some(state) if let Some(url) = as_url(state) => StateSpec::Remote(console.remote(url, args)?),
            Some(path) => StateSpec::File(path.to_owned()),
            None => StateSpec::Default,
        };
        if self.sandbox && self.state.is_some() {
            console.warn("--state is not used: the sandbox keeps its states in .pxctl/sandbox/states");
        }
        let simulator: Option<Rc<dyn Simulator>> = match &self.sandbox_from {
            Some(path) => Some(Rc::new(KeptCopy::new(&Capture::read(path)?))),
            None if self.sandbox => Some(Rc::new(Sandbox)),
            None => None,
        };
        Ok(StackSpec {
            manifests: self.manifests(console, args, variables)?,
            name: self.stack.clone(),
            state,
            simulator,
            parallelism: args.parallelism.unwrap_or(DEFAULT_PARALLELISM).into(),
            connections: args.parallelism.unwrap_or(DEFAULT_CONNECTIONS).into(),
        })
    }

    pub fn open(&self, console: &Console, args: &StackArgs, variables: Variables) -> Result<Workspace> {
        self.require_manifests(args)?;
        Ok(Workspace::open(&console.frontend(), self.spec(console, args, variables)?)?)
    }
}

/// As a command line would give them.
impl fmt::Display for StackFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with = |flag: &str, path: &PathBuf| format!("{flag} {}", shell_word(path.display()));
        let mut flags: Vec<String> = self.paths.iter().map(|path| with("-f", path)).collect();
        flags.extend(self.var_files.iter().map(|path| with("--var-file", path)));
        flags.extend(self.stack.iter().map(|name| format!("--stack {}", shell_word(name))));
        flags.extend(self.state.iter().map(|state| with("--state", state)));
        flags.extend(self.sandbox_from.iter().map(|path| with("--sandbox-from", path)));
        if self.sandbox && self.sandbox_from.is_none() {
            flags.push("--sandbox".to_owned());
        }
        f.write_str(&flags.join(" "))
    }
}
