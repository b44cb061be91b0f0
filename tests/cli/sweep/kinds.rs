//! The create, the update and the delete of each kind's sample, as runs to strike.

use crate::registry::Sample;
use crate::support::*;

/// Stays in the manifest throughout, so that deleting the sample does not empty the stack.
pub const KEEPER: &str = "role.keeper";

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Create,
    Update,
    Delete,
}

/// Writes a manifest with the keeper, and with `KIND.it` if it has a body.
fn declare(lab: &Lab, kind: &str, body: Option<&str>) {
    let mut manifest = json!({ "role": { "keeper": { "privs": ["VM.Audit"] } } });
    if let Some(body) = body {
        manifest[kind]["it"] = serde_yaml::from_str(&format!("{{ {body} }}")).unwrap();
    }
    lab.manifest(manifest.to_string());
}

impl Phase {
    pub const ALL: [Self; 3] = [Self::Create, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }

    /// Brings the lab to the start of this phase. Returns the flags that its plan asks for, and no others.
    pub fn prepare(self, sample: &Sample, lab: &Lab) -> String {
        let (original, edited) = (sample.body, sample.body.replace(sample.edit.0, sample.edit.1));
        let (from, to, wish) = match self {
            Self::Create => (None, Some(original), ""),
            Self::Update => (Some(original), Some(edited.as_str()), sample.flags_for_edit()),
            Self::Delete => (Some(original), None, ""),
        };
        // Waiting for the HA manager would make the number of requests vary.
        lab.hook("cluster", json!({ "ha_delay_ms": 0 }));
        sample.provide(lab);
        declare(lab, sample.kind, from);
        lab.apply("").succeeds();
        declare(lab, sample.kind, to);
        let plan = lab.plan_with(wish);
        let needs = plan.change(&format!("{}.it", sample.kind))["needs"].as_array().unwrap();
        needs.iter().fold(wish.to_owned(), |flags, need| format!("{flags} {}", need.as_str().unwrap()))
    }
}
