//! Telling pxctl's files from the other YAML and HCL that a repository has.

use std::collections::BTreeSet;
use std::path::Path;

use super::declarations::YAML_SECTIONS;
use super::outline::{Key, Outline};
use super::{FileKind, Format, TESTS_FOLDER};
use crate::model::nearest;

/// What a file is to pxctl, as far as its name and its content tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Manifest,
    /// A file for `pxctl test`.
    Test,
    /// A `.tfvars` file.
    Variables,
    /// Nothing in it tells yet. A manifest begins thus.
    Undecided,
    /// SOPS has encrypted it.
    Encrypted,
    /// Another program's, such as cloud-init's.
    Foreign,
}

impl Format {
    /// The format of any file that pxctl reads, which for variables may be a `.tfvars`.
    pub fn of_any(path: &Path) -> Option<Self> {
        Self::of(path).or(is_tfvars(path).then_some(Self::Hcl))
    }
}

fn is_tfvars(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "tfvars")
}

impl Role {
    /// Whether a message may quote the file's lines, which those of variables and of other programs are too secret for.
    pub fn file_kind(self) -> FileKind {
        match self {
            Self::Manifest | Self::Test | Self::Undecided => FileKind::Manifest,
            Self::Variables | Self::Encrypted | Self::Foreign => FileKind::Variables,
        }
    }

    /// A manifest has more of pxctl's sections than other keys. A misspelt section counts as neither.
    /// `cluster.yaml` is one by its name, unless it has several other keys, as Kubernetes' files of that name do.
    pub fn of(path: &Path, text: &str, outline: &Outline, resource_kinds: &[&str]) -> Self {
        let is_being_typed = |key: &Key| text[key.range.end..].lines().next().is_none_or(|rest| rest.trim().is_empty());
        let mut keys: Vec<&Key> = outline.children(None).map(|(_, key)| key).collect();
        keys.retain(|key| !is_being_typed(key) && !key.name.starts_with("x-"));
        let has = |name: &str| keys.iter().any(|key| key.name == name);
        if text.contains("ENC[AES256_GCM,") && (has("sops") || text.contains("\"sops\"")) {
            return Self::Encrypted;
        }
        if is_tfvars(path) {
            return Self::Variables;
        }
        if text.starts_with("#cloud-config") || text.starts_with("## template:") {
            return Self::Foreign;
        }
        let is_among_tests = path.parent().and_then(Path::file_name).is_some_and(|folder| folder == TESTS_FOLDER);
        if is_among_tests && (has("steps") || has("sandbox_from") || keys.iter().all(|key| key.name == "variables")) {
            return Self::Test;
        }
        let sections = || YAML_SECTIONS.iter().chain(resource_kinds).copied();
        let (mut ours, mut others) = (BTreeSet::new(), BTreeSet::new());
        for Key { name, scalar, .. } in &keys {
            let is_map = scalar.as_ref().is_none_or(|text| text.starts_with('*'));
            if name == "stack" || is_map && sections().any(|section| section == name) {
                ours.insert(name);
            } else if !is_map || nearest(name, sections()).is_none() {
                others.insert(name);
            }
        }
        match (ours.len(), others.len()) {
            (_, 0 | 1) if path.ends_with("cluster.yaml") || path.ends_with("cluster.hcl") => Self::Manifest,
            (0, 0) => Self::Undecided,
            (ours, others) if ours > others || ours == others && has("stack") => Self::Manifest,
            _ => Self::Foreign,
        }
    }
}
