//! Where a state belongs. A copy of a folder or a manifest must not act on the original's objects.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The place, the files and the cluster that a state was last used with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The state's own absolute path. One in a database has none.
    pub path: Option<PathBuf>,
    /// Manifests and variable files, relative to the state's folder, or else to the manifest's.
    pub files: BTreeSet<PathBuf>,
    /// The fingerprint of the cluster's root CA.
    pub cluster: String,
}

/// How a run differs from the origin of its state.
#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    Elsewhere { was: PathBuf },
    LeavesOut { file: PathBuf },
    OtherCluster { was: String, is: String },
}

/// Resolves links as far as the path exists.
fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match (absolute.canonicalize(), absolute.parent(), absolute.file_name()) {
        (Ok(resolved), ..) => resolved,
        (_, Some(parent), Some(name)) => resolve(parent).join(name),
        _ => absolute,
    }
}

/// The folder from which an origin's files are named.
fn base(state: Option<&Path>, home: &Path) -> PathBuf {
    state.and_then(Path::parent).map_or_else(|| resolve(&Path::new(".").join(home)), Path::to_owned)
}

impl Origin {
    /// `home` is the manifest's folder.
    pub fn new(state: Option<&Path>, home: &Path, files: &[PathBuf], cluster: String) -> Self {
        let path = state.map(resolve);
        let folder = base(path.as_deref(), home);
        let relative = |file: PathBuf| pathdiff::diff_paths(&file, &folder).unwrap_or(file);
        let files = files.iter().map(|file| relative(resolve(file))).collect();
        Self { path, files, cluster }
    }

    /// How `run`, whose manifest is in `home`, departs from this recorded origin.
    pub fn mismatch(&self, run: &Origin, home: &Path) -> Option<Mismatch> {
        if self.path != run.path {
            return Some(Mismatch::Elsewhere { was: self.path.clone().unwrap_or_default() });
        }
        let folder = base(self.path.as_deref(), home);
        if let Some(file) = self.files.difference(&run.files).find_map(|file| folder.join(file).canonicalize().ok()) {
            return Some(Mismatch::LeavesOut { file });
        }
        (self.cluster != run.cluster)
            .then(|| Mismatch::OtherCluster { was: self.cluster.clone(), is: run.cluster.clone() })
    }
}
