//! Finding the YAML and HCL files below a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use walkdir::WalkDir;

use super::Format;
use super::loader::ignored_names;
use crate::model::Diagnostic;

/// The files at most `depth` levels below `folder`, in the order of their names. It leaves out what is hidden, what a
/// `.pxctlignore` lists, and what is behind a link to a folder.
pub fn files_below(folder: &Path, depth: usize) -> Vec<Result<PathBuf, Diagnostic>> {
    let mut found = Vec::new();
    let mut ignored: HashMap<PathBuf, GlobSet> = HashMap::new();
    let mut entries = WalkDir::new(folder).max_depth(depth).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                found.push(Err(Diagnostic::error(format!("cannot read {}: {error}", folder.display()))));
                continue;
            }
        };
        let (path, name) = (entry.path(), entry.file_name());
        let is_listed = path.parent().and_then(|parent| ignored.get(parent)).is_some_and(|names| names.is_match(name));
        let is_wanted = entry.depth() == 0 || !(is_listed || name.as_encoded_bytes().starts_with(b"."));
        if is_wanted && path.is_file() {
            found.extend(Format::of_any(path).map(|_| Ok(path.to_owned())));
        } else if entry.file_type().is_dir() && !is_wanted {
            entries.skip_current_dir();
        } else if entry.depth() == 0 || entry.file_type().is_dir() {
            match ignored_names(path) {
                Ok(names) => _ = ignored.insert(path.to_owned(), names),
                Err(error) => {
                    found.push(Err(error));
                    entries.skip_current_dir();
                }
            }
        }
    }
    found
}
