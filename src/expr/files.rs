//! The files that expressions read.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use super::Expr;
use super::budget::MAX_BYTES;
use crate::model::{Diagnostics, FileId};

/// Reads each file once, so that a run sees one version of it however many instances ask.
#[derive(Default)]
pub struct Files {
    contents: Mutex<BTreeMap<PathBuf, Arc<[u8]>>>,
    /// Keyed by the calling manifest too, because paths in a template start from its folder.
    templates: Mutex<HashMap<(PathBuf, FileId), Expr>>,
    home: Option<PathBuf>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Files {
    pub fn with_home(home: Option<PathBuf>) -> Self {
        Self { home, ..Self::default() }
    }

    /// The path, with the home folder in place of a `~` at its start.
    pub fn expanded(&self, path: &str) -> Result<String, &'static str> {
        let Some(rest) = path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) else {
            return Ok(path.to_owned());
        };
        let home = self.home.as_ref().ok_or("`~` needs HOME, which is not set")?;
        Ok(format!("{}{rest}", home.display()))
    }

    /// Each file that was read, sorted, with the SHA-256 of its content.
    pub fn read_so_far(&self) -> Vec<(PathBuf, [u8; 32])> {
        lock(&self.contents).iter().map(|(path, bytes)| (path.clone(), Sha256::digest(bytes).into())).collect()
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        let mut contents = lock(&self.contents);
        if let Some(bytes) = contents.get(path) {
            return Ok(bytes.clone());
        }
        // Opening a pipe or a terminal would wait for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let bytes: Arc<[u8]> = read_limited(path)?.into();
        contents.insert(path.to_owned(), bytes.clone());
        Ok(bytes)
    }

    pub(super) fn template(
        &self,
        path: &Path,
        caller: FileId,
        parse: impl FnOnce() -> Result<Expr, Diagnostics>,
    ) -> Result<Expr, Diagnostics> {
        let key = (path.to_owned(), caller);
        if let Some(template) = lock(&self.templates).get(&key) {
            return Ok(template.clone());
        }
        let template = parse()?;
        lock(&self.templates).insert(key, template.clone());
        Ok(template)
    }
}

/// Reads a file, unless it is longer than the limit.
pub fn read_limited(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES { Err(io::Error::other("it is larger than 16 MiB")) } else { Ok(bytes) }
}
