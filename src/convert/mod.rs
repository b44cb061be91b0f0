//! Turning a Terraform or OpenTofu configuration for a Proxmox provider into manifests.
//!
//! It works on text, and knows of pxctl's kinds only what `table.txt` says. So the caller checks what it wrote, and
//! whatever that check refuses is left out of the next attempt, as a comment with the reason.

mod attributes;
mod blocks;
#[cfg(test)]
mod bpg_types;
mod checks;
mod code;
mod configuration;
mod files;
mod filters;
mod finish;
mod hints;
mod lifecycle;
mod parts;
mod pass;
mod paths;
mod provisioners;
mod references;
mod resources;
#[cfg(test)]
mod sample_coverage;
mod slots;
mod source;
mod table;
mod telmate;
#[cfg(test)]
mod tests;
mod tree;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use configuration::Configuration;
pub use hints::{attribute_hint, conversion_hint, kind_of};
use pass::{Decisions, Outcome};
use tree::Document;

/// The file in a folder of manifests that lists the files which are none.
pub const IGNORE_FILE: &str = ".pxctlignore";

/// Each check finds at least one more thing to leave out, and few configurations need more than three.
const MOST_CHECKS: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{}:{line}: {message}", path.display())]
    Syntax { path: PathBuf, line: usize, message: String },
    #[error("{} holds no *.tf or *.tofu file", folder.display())]
    NoConfiguration { folder: PathBuf, below: Vec<PathBuf> },
    #[error("{} is not empty", .0.display())]
    Occupied(PathBuf),
    #[error("{} overrides other files, or is JSON, which pxctl cannot convert", .0.display())]
    Unreadable(PathBuf),
    #[error("the module in {} includes itself", .0.display())]
    Recursive(PathBuf),
}

impl Error {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        let path = path.to_owned();
        move |source| Self::Io { action, path, source }
    }
}

/// Something that the check of the converted manifests refused.
pub struct Fault {
    pub file: PathBuf,
    pub offset: usize,
    pub message: String,
}

/// How much a note asks of the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// It stays as a comment.
    NotConverted,
    /// It stays as a comment, and nothing is lost with it.
    NotNeeded,
    /// It is converted, and works in another way.
    Differs,
    /// It is a new variable.
    NeedsValue,
}

/// What the user should know about one thing in the Terraform code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub concern: Concern,
    /// Relative to the folder that was converted.
    pub file: PathBuf,
    pub line: usize,
    pub subject: String,
    pub reason: String,
}

/// What a conversion has written.
pub struct Conversion {
    pub manifests: usize,
    /// How many resource blocks of a Proxmox provider there are, and how many of them are carried over.
    pub proxmox_blocks: usize,
    pub converted_blocks: usize,
    pub notes: Vec<Note>,
}

/// Converts the configuration in `folder` into `out`, which has to be new or empty. `check` validates `out`.
pub fn convert(folder: &Path, out: &Path, check: &mut dyn FnMut(&Path) -> Vec<Fault>) -> Result<Conversion, Error> {
    let mut configuration = Configuration::read(folder)?;
    let out = files::prepare(out)?;
    configuration.out.clone_from(&out);
    let copy_notes = files::copy_data(&configuration)?;
    let mut decisions = Decisions::default();
    let mut checks = 0;
    loop {
        let Outcome { manifests, mut notes, proxmox_blocks, converted_blocks, has_secrets } =
            pass::settle(&configuration, &mut decisions);
        let documents: BTreeMap<PathBuf, Document> = manifests
            .iter()
            .map(|(file, map)| (out.join(&configuration.files[*file].output), Document::of(map)))
            .collect();
        for (file, _) in &manifests {
            let file = &configuration.files[*file];
            let path = out.join(&file.output);
            files::write_like(&path, documents[&path].text.as_bytes(), &file.path)?;
        }
        if has_secrets {
            files::make_secrets_folder(&out)?;
        }
        let mut is_final = true;
        for Fault { file, offset, message } in check(&out) {
            let document = file.canonicalize().ok().and_then(|file| documents.get(&file));
            if let Some(place) = document.and_then(|document| document.origin_at(offset)) {
                is_final &= !decisions.reject(place, message);
            }
        }
        checks += 1;
        if is_final || checks == MOST_CHECKS {
            notes.extend(copy_notes);
            notes.sort();
            notes.dedup();
            return Ok(Conversion { manifests: documents.len(), proxmox_blocks, converted_blocks, notes });
        }
    }
}
