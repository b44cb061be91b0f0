//! The machine that pxctl runs on, for the kinds that keep files or run programs there.

use std::net::IpAddr;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::{Desired, Reader};
use crate::model::{Digests, Record};

const NOT_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
/// Within the folder of a simulated run, the folder of its secret files.
pub const SECRET_FILES: &str = "secrets";

/// What a run may use of this machine.
#[derive(Default)]
pub struct Machine {
    /// The folder of the stack's first manifest.
    pub root: PathBuf,
    /// What `~` stands for.
    pub home: Option<PathBuf>,
    /// In a simulated run, the folder that gets every file. No program is run then.
    pub sandbox: Option<PathBuf>,
    /// In a rehearsal, the machine whose files show through wherever the run has not written or deleted one.
    pub beneath: Option<Arc<Machine>>,
    /// In a copy of a cluster, how its original was reached.
    pub addresses: Option<Addresses>,
    /// The variables that no program gets.
    pub withheld_variables: &'static [&'static str],
}

/// The two ends of the way to a cluster.
#[derive(Clone, Serialize, Deserialize)]
pub struct Addresses {
    pub endpoint: Vec<IpAddr>,
    pub own: Option<IpAddr>,
}

/// A kind whose objects are not in the cluster.
pub trait Local: Sync {
    /// The record of an instance whose work Terraform has done already, or why there can be none. `value` is what
    /// Terraform's state holds of it.
    fn take_over(
        &self,
        reader: &Reader,
        desired: &Desired,
        value: Option<&str>,
        digests: &Digests,
    ) -> Result<Record, String>;

    /// Adds to a record that goes into a capture what its stand-in will need, and is no secret.
    fn prepare_stand_in(&self, _machine: &Machine, _record: &mut Record) {}

    /// Gives a simulated machine a file that passes for the one of a captured record.
    fn stand_in(&self, _machine: &Machine, _record: &mut Record, _digests: &Digests) -> Result<(), String> {
        Ok(())
    }

    /// Whether Terraform may have several of these in one resource. They are then labelled `NAME_1`, `NAME_2`….
    fn is_numbered(&self) -> bool {
        false
    }
}

/// A file name that stands for a whole path.
pub fn flat_name(path: &str) -> String {
    utf8_percent_encode(path.trim_start_matches("./"), NOT_IN_FILE_NAMES).to_string()
}

/// The path that a manifest declares, given where a simulated run keeps that secret file.
pub fn declared_path(simulated: &Path) -> PathBuf {
    percent_decode_str(&simulated.file_name().unwrap_or_default().to_string_lossy()).decode_utf8_lossy().as_ref().into()
}

/// Whether `path` is where a simulated run keeps the file that a real one has at `declared`.
pub fn stands_for(path: &str, declared: &str) -> bool {
    Path::new(path).ends_with(Path::new(SECRET_FILES).join(flat_name(declared)))
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            Component::CurDir => {}
            other => plain.push(other),
        }
    }
    plain
}

/// An existing folder, spelled in the one way that does not depend on where pxctl was started.
pub fn full_folder(folder: &Path) -> PathBuf {
    Path::new(".").join(folder).canonicalize().unwrap_or_else(|_| folder.to_owned())
}

impl Desired {
    /// What the state calls the file at a `path` of this block. For one that goes along with the manifests, that is
    /// the same in every checkout.
    pub fn file_id(&self, path: &str) -> String {
        if path.starts_with("~/") {
            return path.to_owned();
        }
        let folder = full_folder(&self.folder);
        let full = without_dots(&folder.join(path));
        let goes_along = Path::new(path).is_relative() || full.starts_with(&folder) || full.starts_with(&self.root);
        match pathdiff::diff_paths(&full, &self.root).filter(|_| goes_along) {
            Some(relative) if !relative.starts_with("~") => relative.to_string_lossy().into_owned(),
            _ => full.to_string_lossy().into_owned(),
        }
    }
}

impl Machine {
    /// The file that says that a rehearsal has deleted the one with this ID. No ID has such a name itself.
    pub fn tombstone_of(&self, id: &str) -> Option<PathBuf> {
        self.beneath.as_ref().and(self.sandbox.as_ref()).map(|folder| folder.join(flat_name(id) + "~deleted"))
    }

    /// Where the file with this ID is read from.
    pub fn source_of(&self, id: &str) -> Result<PathBuf, String> {
        let own = self.path_of(id)?;
        match self.beneath.as_ref().zip(self.tombstone_of(id)) {
            Some((beneath, tombstone)) if !own.exists() && !tombstone.exists() => beneath.source_of(id),
            _ => Ok(own),
        }
    }

    /// Where the file with this [ID](Desired::file_id) is.
    pub fn path_of(&self, id: &str) -> Result<PathBuf, String> {
        match (&self.sandbox, id.strip_prefix("~/")) {
            (Some(folder), _) => Ok(folder.join(flat_name(id))),
            (None, Some(rest)) => {
                Ok(self.home.as_ref().ok_or(format!("{id} needs HOME, which is not set"))?.join(rest))
            }
            (None, None) => Ok(self.root.join(id)),
        }
    }
}

/// A program that starts in `folder`, without the `withheld` variables. It ends when it is dropped.
pub fn program(name: &str, arguments: &[String], folder: &Path, withheld: &[&str]) -> tokio::process::Command {
    let folder = full_folder(folder);
    let mut command = tokio::process::Command::new(if name.contains('/') { folder.join(name) } else { name.into() });
    command.args(arguments).current_dir(folder).kill_on_drop(true);
    for variable in withheld {
        command.env_remove(variable);
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_id_however_it_is_spelled() {
        let desired = Desired {
            folder: Path::new("/no/stack/modules/k3s").into(),
            root: Path::new("/no/stack").into(),
            ..Desired::blank(&"pool.any".parse().unwrap())
        };
        for (path, id) in [
            ("./out//a", "modules/k3s/out/a"),
            ("../../a", "a"),
            ("/no/stack/x/../a", "a"),
            ("../../../a", "../a"),
            ("/etc/a", "/etc/a"),
            ("~/a", "~/a"),
            ("../../~/a", "/no/stack/~/a"),
        ] {
            assert_eq!(desired.file_id(path), id);
        }
    }
}
