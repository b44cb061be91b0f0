//! Where the text of a manifest comes from: a file on disk, or a buffer in memory that stands for it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::expr::read_limited;
use crate::model::{Diagnostic, FileId, SourceFile, Sources, Span, decode_text};

/// Text that takes the place of manifests and variable files, such as an editor's unsaved buffers.
///
/// Neither the file nor its folder has to be on disk. `file()` and the like still read the disk.
#[derive(Clone, Debug, Default)]
pub struct Buffers(BTreeMap<PathBuf, String>);

impl FromIterator<(PathBuf, String)> for Buffers {
    fn from_iter<I: IntoIterator<Item = (PathBuf, String)>>(buffers: I) -> Self {
        Self(buffers.into_iter().map(|(path, text)| (canonical(&path), text)).collect())
    }
}

impl Buffers {
    pub(super) fn get(&self, path: &Path) -> Option<&str> {
        self.0.get(&canonical(path)).map(String::as_str)
    }

    /// The file names of the buffers that are directly in `folder`.
    pub(super) fn names_in(&self, folder: &Path) -> impl Iterator<Item = &OsStr> {
        let folder = canonical(folder);
        self.0.keys().filter(move |path| path.parent() == Some(&folder)).filter_map(|path| path.file_name())
    }
}

/// One path for all that lead to the same file, whether or not it exists.
pub fn canonical(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned());
    fs::canonicalize(&absolute).unwrap_or_else(|_| {
        absolute.components().fold(PathBuf::new(), |mut resolved, component| {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                _ => resolved.push(component),
            }
            fs::canonicalize(&resolved).unwrap_or(resolved)
        })
    })
}

/// What a file holds, which decides whether a message may quote its lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Manifest,
    /// Values for variables, of which any may be a secret.
    Variables,
}

pub fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Reads a file, or the buffer that stands for it, and adds it to the sources.
pub fn read_source(
    path: &Path,
    kind: FileKind,
    buffers: &Buffers,
    sources: &mut Sources,
) -> Result<(FileId, Arc<str>), Diagnostic> {
    let bytes = match buffers.get(path) {
        Some(text) => Cow::Borrowed(text.as_bytes()),
        None => read_limited(path)
            .map_err(|error| Diagnostic::error(format!("cannot read {}: {error}", path.display())))?
            .into(),
    };
    add_source(path, &bytes, kind, sources)
}

/// Adds a file with these bytes to the sources, as far as they are text.
pub fn add_source(
    path: &Path,
    bytes: &[u8],
    kind: FileKind,
    sources: &mut Sources,
) -> Result<(FileId, Arc<str>), Diagnostic> {
    let decoded = decode_text(bytes);
    let text: Arc<str> = with_unix_line_ends(decoded.as_ref().unwrap_or_else(|error| &error.before)).into();
    let confidential = kind == FileKind::Variables;
    let file = sources.add(SourceFile { path: path.to_owned(), text: text.clone(), confidential });
    match decoded {
        Ok(_) => Ok((file, text)),
        Err(_) => Err(Diagnostic::error("from here on, the file is neither UTF-8 nor UTF-16 with a byte order mark")
            .at(Span::new(file, text.len()..text.len()))
            .hint("save it as UTF-8")),
    }
}
