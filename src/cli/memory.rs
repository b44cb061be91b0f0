//! What one command leaves for the next: the stack last used in this folder, and plans. Neither holds a secret.
//!
//! Only `plan`, `apply`, `destroy` and an `import` that takes something say which stack that is.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::args::{Choices, Target, flatten};
use super::console::say;
use super::failure::{Failure, Result};
use super::location::{as_url, without_password};
use crate::model::decode_text;
use crate::plan::{Consent, Id, Options, ReviewedPlan};
use crate::render::shell_word;

const LAST: &str = ".pxctl/last.json";
const FORMAT: u32 = 1;

/// Which stack a command is about.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub paths: Vec<PathBuf>,
    pub var_files: Vec<PathBuf>,
    pub stack: Option<String>,
    /// A path, or a URL without its password.
    pub state: Option<PathBuf>,
    pub sandbox: bool,
}

/// Which part of the stack a plan is about.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Selection {
    pub targets: Vec<Id>,
    pub excludes: Vec<Id>,
    pub replace: Vec<Id>,
    pub destroy: bool,
}

/// Slow, salted digests of what a plan was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hashes {
    pub salt: String,
    pub files: String,
    pub variables: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shown {
    pub selection: Selection,
    #[serde(rename = "outline")]
    pub reviewed_plan: ReviewedPlan,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
    pub inputs: Option<Hashes>,
    /// The stack's name, which may come from a variable.
    pub stack: Option<String>,
    /// That of the state, if it owned anything. The environment may name another state by now.
    pub lineage: Option<String>,
    /// An apply has begun on it and has not finished. Its selectors still hold, and its outline no longer does.
    #[serde(default)]
    pub begun: bool,
}

/// The format of both `.pxctl/last.json` and a saved plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    format_version: u32,
    pub place: Place,
    pub plan: Option<Shown>,
}

impl Selection {
    pub fn new(choices: &Choices, destroy: bool) -> Self {
        Self {
            targets: flatten(&choices.target),
            excludes: flatten(&choices.exclude),
            replace: flatten(&choices.replace),
            destroy,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.targets.is_empty() && self.excludes.is_empty()
    }

    /// As a command line would give it.
    pub fn flags(&self) -> Vec<String> {
        let lists = [("--target", &self.targets), ("--exclude", &self.excludes), ("--replace", &self.replace)];
        lists.iter().flat_map(|(flag, ids)| ids.iter().map(move |id| format!("{flag} {}", shell_word(id)))).collect()
    }

    pub fn options(&self, choices: &Choices) -> Options {
        let mut consents = choices.consents();
        consents.0.extend(self.replace.iter().map(|id| (Consent::Replace, id.clone())));
        Options { targets: self.targets.clone(), excludes: self.excludes.clone(), consents, ..Options::default() }
    }
}

/// A path within this folder is kept relative, so that a copy of the folder does not lead back to the original.
fn portable(path: &Path) -> PathBuf {
    let within = std::env::current_dir().ok().and_then(|here| Some(path.strip_prefix(here).ok()?.to_owned()));
    within.map_or_else(|| path.to_owned(), |rest| if rest.as_os_str().is_empty() { ".".into() } else { rest })
}

impl Place {
    /// The place that a command line means when nothing is remembered.
    fn declared(target: &Target) -> Result<Self> {
        let usual = ["cluster.yaml", "cluster.hcl"].into_iter().find(|name| Path::new(name).exists());
        Self { paths: vec![usual.unwrap_or("cluster.yaml").into()], ..Self::default() }.overridden(target)
    }

    /// As a command line would give it.
    pub fn flags(&self) -> String {
        let with = |flag: &str, path: &PathBuf| format!("{flag} {}", shell_word(path.display()));
        let mut flags: Vec<String> = self.paths.iter().map(|path| with("-f", path)).collect();
        flags.extend(self.var_files.iter().map(|path| with("--var-file", path)));
        flags.extend(self.stack.iter().map(|name| format!("--stack {}", shell_word(name))));
        flags.extend(self.state.iter().map(|state| with("--state", state)));
        if self.sandbox {
            flags.push("--sandbox".to_owned());
        }
        flags.join(" ")
    }

    /// This place, with whatever the command line states instead.
    pub fn overridden(mut self, target: &Target) -> Result<Self> {
        for (ours, given) in [(&mut self.paths, &target.files), (&mut self.var_files, &target.var_files)] {
            if !given.is_empty() {
                *ours = given.iter().map(|path| portable(path)).collect();
                ours.dedup();
            }
        }
        self.stack = target.stack.clone().or(self.stack);
        let state = target.state.as_deref().map(without_password).transpose()?;
        self.state = state.as_deref().map(portable).or(self.state);
        self.sandbox |= target.sandbox;
        Ok(self)
    }
}

/// Replaces a file in one step, keeping its permissions and any link to it.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return std::fs::write(&path, bytes);
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    existing.map_or(Ok(()), |existing| file.as_file().set_permissions(existing.permissions()))?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

impl Memory {
    pub fn new(place: Place, plan: Option<Shown>) -> Self {
        Self { format_version: FORMAT, place, plan }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Failure::io("read", path, error))?;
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
        let json = serde_json::to_vec_pretty(self).map_err(|error| Failure::io("write", path, error))?;
        write_atomically(path, &json).map_err(|error| Failure::io("write", path, error))
    }

    /// The stack that a command is about, and the plan last shown for just that stack.
    pub fn recall(target: &Target) -> Result<Self> {
        let last = match Path::new(LAST).exists().then(|| Self::read(Path::new(LAST))).transpose() {
            // Guessing could turn a run that was meant for a sandbox on the real cluster.
            Err(failure) if target.files.is_empty() => {
                return Err(failure.hint("pass -f to say which manifests to use"));
            }
            last => last.ok().flatten(),
        };
        let declared = Place::declared(target)?;
        let Some(last) = last else { return Ok(Self::new(declared, None)) };
        if !target.files.is_empty() {
            return Ok(if last.place == declared { last } else { Self::new(declared, None) });
        }
        let mixed = last.place.clone().overridden(target)?;
        if mixed == last.place {
            say(&format!("Using {}, as last used here.", last.place.flags()));
            return Ok(last);
        }
        // The flags pick another stack or cluster. That is clear enough only if it leaves nothing to be remembered.
        if mixed == declared || target.sandbox && mixed.paths == declared.paths {
            return Ok(Self::new(declared, None));
        }
        let message =
            format!("these flags pick another stack or cluster than {}, as last used here", last.place.flags());
        Err(Failure::refusal(message).hint("pass -f too, with every other flag that this one needs"))
    }

    /// Makes the stack at `place` use its file again, if that is the one that is remembered.
    pub fn forget_database(place: &Place) -> Result<()> {
        let Ok(mut last) = Self::read(Path::new(LAST)) else { return Ok(()) };
        let database = last.place.state.take_if(|state| as_url(state).is_some());
        let is_same = last.place == Place { state: None, ..place.clone() };
        if database.is_some() && is_same { last.leave() } else { Ok(()) }
    }

    /// Leaves this for the next command in this folder.
    pub fn leave(&self) -> Result<()> {
        let json = serde_json::to_vec_pretty(self).unwrap_or_default();
        if std::fs::read(LAST).is_ok_and(|present| present == json) {
            return Ok(());
        }
        let written = make_folder(Path::new(".pxctl")).and_then(|()| write_atomically(Path::new(LAST), &json));
        // A folder that cannot be written is no obstacle, unless it remembers something else.
        written.or_else(|error| {
            if Path::new(LAST).exists() { Err(Failure::io("write", Path::new(LAST), error)) } else { Ok(()) }
        })
    }
}

/// Makes a `.pxctl` folder that keeps itself out of Git.
pub fn make_folder(folder: &Path) -> std::io::Result<()> {
    if !folder.is_dir() {
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join(".gitignore"), "*\n")?;
    }
    Ok(())
}
