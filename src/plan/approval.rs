//! One code for all the consents of a plan, which fits no plan that would take, lose or interrupt anything else.

use std::fmt;

use serde::Serialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::{Change, Plan, Result};
use crate::eval::Stack;
use crate::model::{Secrets, Value};
use crate::resource::AttributeDiff;

const BYTES: usize = 6;

/// It is no secret and proves nothing about who gives it. It only names what was reviewed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Approval(String);

/// All that the consents of one change allow. Nothing in it depends on the checkout or on the flags that grant them.
fn terms(change: &Change) -> Json {
    let values = |attributes: &[AttributeDiff]| {
        let redacted = |value: &Option<Value>| value.as_ref().map(Value::to_redacted_json);
        sorted(attributes.iter().map(|attribute| {
            json!([attribute.path, redacted(&attribute.before), redacted(&attribute.after)]).to_string()
        }))
    };
    let diff = &change.diff;
    // A record's token tells an object from a later one that pxctl makes under the same key.
    let outgoing = change.outgoing.as_ref().map(|outgoing| (&outgoing.record.key, &outgoing.record.token));
    json!({
        "address": change.address,
        "action": change.action,
        "key": change.key,
        "occupant": change.occupant,
        "retired": outgoing,
        "consents": sorted(change.needs.iter().map(ToString::to_string)),
        "losses": sorted(diff.losses.iter().map(|loss| loss.name.clone())),
        "detachments": sorted(diff.detachments.iter().cloned()),
        "interruption": diff.interruption,
        "values": values(&diff.attributes),
        "activated": values(&diff.foreign),
    })
}

fn sorted(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut texts: Vec<String> = texts.collect();
    texts.sort();
    texts
}

impl Approval {
    /// The code of a plan on the cluster with this fingerprint, or `None` if the plan needs no consent.
    pub fn of(plan: &Plan, cluster: &str, secrets: &Secrets) -> Option<Self> {
        let needing = plan.shown().filter(|change| !change.needs.is_empty());
        let changes = sorted(needing.map(|change| secrets.scrub_json(terms(change)).to_string()));
        if changes.is_empty() {
            return None;
        }
        let digest = Sha256::digest(json!([plan.stack, cluster, changes]).to_string());
        Some(Self(digest[..BYTES].chunks(2).map(hex::encode).collect::<Vec<_>>().join("-")))
    }

    pub fn is(&self, code: &str) -> bool {
        self.0.eq_ignore_ascii_case(code.trim())
    }
}

impl fmt::Display for Approval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Plan {
    pub fn lacks_consent(&self) -> bool {
        self.shown().any(|change| change.missing().next().is_some())
    }

    /// Grants what the plan needs and no more: unlike `--restart`, this adds no restart to it.
    pub fn grant_all(&mut self, stack: &Stack) -> Result<()> {
        for need in self.changes.iter_mut().filter(|change| change.selected).flat_map(|change| &mut change.needs) {
            need.granted = true;
        }
        self.recheck(stack)
    }
}
