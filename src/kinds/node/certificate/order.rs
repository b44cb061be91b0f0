//! A certificate that the node orders by ACME.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Certificates, Memory};
use crate::kinds::node::{acme_domains, config_lock};
use crate::resource::{ContextOf, Diff, ResourceContext, Step};
use crate::schema::Attributes;

/// Whether the certificate that the node has is not from the account that it will have.
fn changes_account(resource: &ResourceContext, diff: &Diff) -> bool {
    diff.touches("account") || resource.live().is_some_and(|live| !live.attributes.has("domains"))
}

/// Adds an order if one is due. Returns whether it is.
pub fn add_to_diff(resource: &ContextOf<Certificates>, diff: &mut Diff) -> bool {
    let observed = resource.observed;
    let after = diff.outcome(resource.live().map_or(&Attributes::default(), |live| &live.attributes));
    let is_due = observed.fingerprint().is_none()
        || observed.fingerprint() == resource.memory.superseded.as_deref()
        || changes_account(resource, diff)
        || acme_domains::names(&after) != observed.names().collect::<BTreeSet<_>>()
        || observed.expiry().is_some_and(|expiry| expiry < Timestamp::now());
    if is_due {
        diff.pending_work.push("order a certificate".to_owned());
        diff.note("it gets a new fingerprint, which the apply prints once the authority has issued it");
    }
    is_due
}

pub fn set_domains(node: &str, resource: &ContextOf<Certificates>, diff: &Diff) -> Step {
    let config = &resource.observed.config;
    let request = acme_domains::write(node, config, &diff.outcome(&acme_domains::read(config)));
    let mut step = Step { overwrites: true, ..Step::new("setting its domains", request) };
    step.writes.extend(["domains", "account"].into_iter().filter(|path| diff.touches(path)).map(str::to_owned));
    if changes_account(resource, diff) {
        let present = resource.observed.fingerprint().map(str::to_owned);
        step = step.remember(move |memory: &mut Memory| memory.superseded.clone_from(&present));
    }
    step.lock(config_lock(node))
}
