//! Laying out files on disk.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Error, Event, Frontend, write_atomically};
use crate::expr::{read_limited, withhold};
use crate::kinds;
use crate::manifest::{self, FileKind, Format, Outline, Role, Splice};
use crate::model::{Diagnostic, Diagnostics, Sources, decode_text};

/// What to do about a file that is not laid out as it should be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Rewrite,
    Check,
}

/// The outcome for all files. An error in one does not stop the others.
#[derive(Default)]
pub struct Formatting {
    /// The files that were rewritten, or would be.
    pub changed: Vec<PathBuf>,
    pub errors: Diagnostics,
}

/// How a file came to be looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chosen {
    ByName,
    /// It is in a folder, which may hold other programs' files too.
    ByFolder,
}

struct Formatter<'a> {
    frontend: &'a Frontend,
    mode: Mode,
    sources: Sources,
    /// The canonical paths of the files that are done.
    seen: HashSet<PathBuf>,
    outcome: Formatting,
}

/// Formats each of these files, and pxctl's files in and below each of these folders.
pub fn format(frontend: &Frontend, paths: &[PathBuf], mode: Mode) -> Formatting {
    let mut formatter =
        Formatter { frontend, mode, sources: Sources::default(), seen: HashSet::new(), outcome: Formatting::default() };
    for path in paths {
        if !path.is_dir() {
            formatter.visit(path, Chosen::ByName);
            continue;
        }
        for found in manifest::files_below(path, usize::MAX) {
            match found {
                Ok(file) => formatter.visit(file.strip_prefix(".").unwrap_or(&file), Chosen::ByFolder),
                Err(error) => formatter.outcome.errors.push(error),
            }
        }
    }
    frontend.notice(Event::Loaded(&formatter.sources));
    formatter.outcome
}

impl Formatter<'_> {
    fn visit(&mut self, path: &Path, chosen: Chosen) {
        if let Err(error) = self.format_file(path, chosen) {
            self.outcome.errors.extend(error.diagnostics());
        }
    }

    fn format_file(&mut self, path: &Path, chosen: Chosen) -> super::Result<()> {
        let (bytes, format) = read(path)?;
        let start = manifest::with_unix_line_ends(&decode_text(&bytes).unwrap_or_else(|error| error.before));
        let role = Role::of(&manifest::canonical(path), &start, &Outline::of(&start, format), &kinds::names());
        match (role, chosen) {
            (Role::Encrypted, Chosen::ByName) => {
                self.frontend.warn(format!("{} is encrypted with SOPS, so it is left as it is", path.display()));
                return Ok(());
            }
            (Role::Encrypted | Role::Foreign | Role::Undecided, Chosen::ByFolder) => {
                tracing::info!("leaving out {}, which does not look like a manifest", path.display());
                return Ok(());
            }
            _ if !self.seen.insert(manifest::canonical(path)) => return Ok(()),
            _ => {}
        }
        let (file, text) = manifest::add_source(path, &bytes, role.file_kind(), &mut self.sources)
            .map_err(|error| Error::Invalid(vec![error]))?;
        let result = manifest::formatted(&text, format, file).map_err(|mut errors| {
            if role.file_kind() == FileKind::Variables {
                errors.iter_mut().for_each(withhold);
            }
            Error::Invalid(errors)
        })?;
        if *result == *text {
            return Ok(());
        }
        if self.mode == Mode::Rewrite {
            let encoded = manifest::splice_file(&bytes, &text, &[Splice { range: 0..text.len(), text: result }]);
            let encoded = encoded.ok_or_else(|| Error::io("write", path, "its encoding cannot be kept"))?;
            write_atomically(path, &encoded).map_err(|error| Error::io("write", path, error))?;
        }
        self.outcome.changed.push(path.to_owned());
        Ok(())
    }
}

fn read(path: &Path) -> super::Result<(Vec<u8>, Format)> {
    // Opening a pipe would wait for ever.
    if !path.metadata().map_err(|error| Error::io("read", path, error))?.is_file() {
        return Err(Error::io("read", path, "it is not a regular file"));
    }
    let format = Format::of_any(path).ok_or_else(|| {
        let error = Diagnostic::error(format!("cannot tell whether {} is YAML or HCL", path.display()));
        Error::Invalid(vec![error.hint("name it *.yaml, *.yml, *.hcl or *.tfvars")])
    })?;
    Ok((read_limited(path).map_err(|error| Error::io("read", path, error))?, format))
}
