//! One file, as the editor or the disk has it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::kinds;
use crate::manifest::{Format, KeyId, Outline, Role, formatted};
use crate::model::FileId;

pub struct Document {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub format: Format,
    pub outline: Outline,
    pub role: Role,
}

/// A range of a file, with the text that it counts in.
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    pub path: PathBuf,
    pub text: Arc<str>,
    pub range: Range<usize>,
}

impl Document {
    /// Returns `None` if the path is neither YAML's nor HCL's.
    pub fn new(path: &Path, text: &str) -> Option<Self> {
        let format = Format::of_any(path)?;
        let outline = Outline::of(text, format);
        let role = Role::of(path, text, &outline, &kinds::names());
        Some(Self { path: path.to_owned(), text: text.into(), format, outline, role })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Whether it has what only one manifest of a stack may have, and no module.
    pub fn is_head(&self) -> bool {
        self.outline.children(None).any(|(_, key)| key.name == "stack" || key.name == "cluster")
    }

    /// The folder or file that the module at this key calls.
    pub fn source(&self, module: KeyId) -> Option<PathBuf> {
        Some(self.folder().join(self.outline.scalar(module, "source")?))
    }

    pub fn location(&self, range: Range<usize>) -> Location {
        Location { path: self.path.clone(), text: self.text.clone(), range }
    }

    /// Its text in the usual layout, unless it has a syntax error.
    pub fn formatted(&self) -> Option<String> {
        formatted(&self.text, self.format, FileId::default()).ok()
    }
}
