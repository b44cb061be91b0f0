//! Which store a command line means, and in whose name it is used.

use std::path::{Path, PathBuf};

use super::args::StackArgs;
use super::console::Console;
use super::failure::{Failure, Result};
use crate::state::Remote;

const VARIABLE: &str = "PXCTL_STATE";

/// The text of a `--state` that is meant as a URL.
pub fn as_url(state: &Path) -> Option<&str> {
    state.to_str().filter(|text| Remote::is_meant_by(text))
}

/// A `--state` as it may be remembered.
pub fn without_password(state: &Path) -> Result<PathBuf> {
    match as_url(state) {
        Some(url) => Ok(Remote::parse(url).map_err(Failure::new)?.public().into()),
        None => Ok(state.to_owned()),
    }
}

impl Console {
    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn default_state(&self) -> Option<&Path> {
        self.variable(VARIABLE).map(Path::new)
    }

    /// A remembered URL has no password, so that comes from wherever this run names the same database.
    pub fn remote(&self, url: &str, args: &StackArgs) -> Result<Remote> {
        let others = [args.state.as_deref(), self.default_state()].into_iter().flatten().filter_map(as_url);
        let others: Vec<Remote> = others.flat_map(Remote::parse).collect();
        Ok(Remote::parse(url).map_err(Failure::new)?.with_credentials(&others, &self.environment, &self.secrets))
    }

    /// Who is running pxctl, for the lock and the history.
    pub fn person(&self) -> String {
        let named = ["PXCTL_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"].iter().find_map(|name| self.variable(name));
        let or_unknown = |name: whoami::Result<String>| name.unwrap_or_else(|_| "unknown".to_owned());
        let local = || format!("{}@{}", or_unknown(whoami::username()), or_unknown(whoami::hostname()));
        crate::render::safe(named.map_or_else(local, str::to_owned))
    }
}
