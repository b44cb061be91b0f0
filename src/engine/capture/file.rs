//! The file of `sandbox capture`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Baseline;
use super::other_stacks::CapturedStacks;
use crate::engine::{Error, Result, write_atomically};
use crate::eval::Withheld;
use crate::model::{Record, Stored, decode_text};
use crate::resource::machine::Addresses;
use crate::sandbox::{Original, Recording};
use crate::state::{Header, Origin, Output, Snapshot};

const FORMAT: u64 = 1;

/// A cluster and one stack's records, without secrets.
#[derive(Serialize, Deserialize)]
pub struct Capture {
    pxctl_capture: u64,
    /// What the caller could not see.
    pub unseen: Vec<String>,
    /// The places from which a secret was taken.
    pub withheld: Vec<String>,
    root_ca: String,
    addresses: Addresses,
    pub(super) stack: CapturedStack,
    pub(super) other_stacks: CapturedStacks,
    pub(super) cluster: Recording,
}

/// A state without its salt, with which anyone could test guesses at a secret against a digest.
#[derive(Serialize, Deserialize)]
pub(super) struct CapturedStack {
    name: String,
    lineage: String,
    drained: BTreeSet<String>,
    pub records: Vec<Record>,
    pub outputs: BTreeMap<String, Output>,
}

impl Capture {
    /// One that has yet to get its cluster, and to lose its secrets.
    pub(super) fn new(baseline: &Baseline, other_stacks: CapturedStacks) -> Self {
        let Snapshot { header, records, outputs, .. } = baseline.state.clone();
        let header = header.unwrap_or_else(|| Header::new("", Origin::default()));
        Self {
            pxctl_capture: FORMAT,
            unseen: Vec::new(),
            withheld: Vec::new(),
            root_ca: baseline.identity.clone(),
            addresses: baseline.addresses.clone(),
            stack: CapturedStack {
                name: header.stack,
                lineage: header.lineage,
                drained: header.drained,
                records: records.into_values().collect(),
                outputs,
            },
            other_stacks,
            cluster: Recording::default(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::io("read", path, error))?;
        let invalid = |cause: String| {
            Error::failed(format!("{} is not a capture: {cause}", path.display()))
                .hint("`pxctl sandbox capture --out FILE` writes one")
        };
        let text = decode_text(&bytes).map_err(|error| invalid(error.to_string()))?;
        let json: serde_json::Value = serde_json::from_str(&text).map_err(|error| invalid(error.to_string()))?;
        match json["pxctl_capture"].as_u64() {
            Some(FORMAT) => serde_json::from_value(json).map_err(|error| invalid(error.to_string())),
            Some(2..) => Err(Error::failed(format!("{} is from a newer pxctl", path.display())).hint("upgrade pxctl")),
            _ => Err(invalid("it has no `pxctl_capture`".to_owned())),
        }
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self).map_err(|error| Error::io("write", path, error))?;
        write_atomically(path, (json + "\n").as_bytes()).map_err(|error| Error::io("write", path, error))
    }

    /// The cluster, as a sandbox takes it.
    pub fn original(&self) -> Original {
        Original { recording: self.cluster.clone(), source: None }
    }

    pub fn stack_name(&self) -> &str {
        &self.stack.name
    }

    /// How many objects the stack owns.
    pub fn owned(&self) -> usize {
        self.stack.records.len()
    }

    /// How many rows of these types the cluster's listing has.
    pub fn listed(&self, types: &[&str]) -> usize {
        let rows = self.cluster.rows("/cluster/resources").iter();
        rows.filter(|row| types.iter().any(|wanted| row["type"] == *wanted)).count()
    }

    pub(in crate::engine) fn baseline(&self) -> Baseline {
        let CapturedStack { name, lineage, drained, records, outputs } = &self.stack;
        let header =
            Header { lineage: lineage.clone(), drained: drained.clone(), ..Header::new(name, Origin::default()) };
        let mut withheld = Withheld::new();
        for record in records {
            let paths = record.attributes.iter().filter(|(_, kept)| kept.value == Some(Stored::withheld()));
            withheld.insert(record.address.clone(), paths.map(|(path, _)| path.clone()).collect());
        }
        Baseline {
            // An approval code from a capture, which may be old, is not to fit the cluster itself.
            identity: format!("a copy of {}", self.root_ca),
            addresses: self.addresses.clone(),
            state: Snapshot {
                header: Some(header),
                records: records.iter().map(|record| (record.key.clone(), record.clone())).collect(),
                outputs: outputs.clone(),
                ..Snapshot::default()
            },
            withheld,
            other_stacks: Some(Arc::new(self.other_stacks.clone())),
            files: None,
            unseen: self.unseen.clone(),
        }
    }
}
