//! Consents, which a user of Pulumi gives in environment variables.

use std::collections::HashMap;

use super::names;
use super::resource::Resource;
use super::wording::Pulumi;
use crate::model::{Address, InstanceKey};
use crate::plan::{Action, Change, Consent, Consents, Id, RequiredConsent};
use crate::render::{explanation, shell_word};

/// The variables that give consents, for one run. Each lists VMIDs, or resources as `Interface:vmbr1`.
const VARIABLES: [(Consent, &str); 4] = [
    (Consent::Restart, "PXCTL_RESTART"),
    (Consent::Replace, "PXCTL_REPLACE"),
    (Consent::Overwrite, "PXCTL_OVERWRITE"),
    (Consent::TakeOver, "PXCTL_TAKE_OVER"),
];

/// How a variable names a resource. Its name alone could mean resources of several kinds.
fn qualified_name(kind: &str, name: &str) -> String {
    format!("{}:{name}", names::pascal(kind))
}

/// How a variable names the resource at `address`.
pub fn name_of(address: &Address) -> String {
    let name = if let InstanceKey::Name(name) = &address.key { name } else { &address.label };
    qualified_name(&address.kind, name)
}

/// The variable that gives a consent.
pub fn variable(consent: Consent) -> &'static str {
    VARIABLES.iter().find(|(own, _)| *own == consent).map_or("", |(_, name)| name)
}

/// The consents that may be about the resource with this name and address.
pub fn given(environment: &HashMap<String, String>, name: &str, address: &Address) -> Consents {
    let own = Id::of(address, None);
    // Pulumi has shown any loss, and has asked about it.
    let mut consents = vec![(Consent::AllowDestroy, own.clone())];
    for (consent, variable) in VARIABLES {
        for word in environment.get(variable).into_iter().flat_map(|list| list.split(',')).map(str::trim) {
            if word == qualified_name(&address.kind, name) {
                consents.push((consent, own.clone()));
            } else if let Ok(vmid) = word.parse() {
                consents.push((consent, Id::Number(vmid)));
            }
        }
    }
    Consents(consents)
}

/// How to get past a consent that `change` lacks.
fn advice(resource: &Resource, change: &Change, need: &RequiredConsent) -> String {
    let kind = resource.declaration.kind;
    let id =
        if let Id::Number(vmid) = need.id { vmid.to_string() } else { qualified_name(kind.name(), &resource.name) };
    let variable = variable(need.consent);
    match &change.key {
        Some(key) if matches!(change.action, Action::Adopt | Action::Overwrite) => {
            let attribute = if key.vmid().is_some() { "vmid" } else { "name" };
            let consent = if need.consent == Consent::TakeOver { format!("{variable}={id} ") } else { String::new() };
            let token = names::resource_token(kind.schema());
            let import = format!("pulumi import {token} {} {}", shell_word(&resource.name), shell_word(key.id()));
            format!("choose another {attribute}, or take this one with `{consent}{import}`")
        }
        _ => format!("to allow that, set {variable}={id} for this run"),
    }
}

/// Why a change that is a conflict or lacks a consent cannot be made, and what to do about that.
pub fn explain_block(resource: &Resource, change: &Change) -> String {
    let mut lines: Vec<String> = explanation(change, &Pulumi);
    lines.extend(change.diff.interruption.clone());
    for attribute in &change.diff.foreign {
        lines.push(format!("someone's pending change of {} would take effect", attribute.path));
    }
    if let Some(need) = change.missing().next() {
        lines.push(advice(resource, change, need));
    }
    lines.join("\n")
}
