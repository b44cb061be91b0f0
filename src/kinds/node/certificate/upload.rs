//! A certificate that the manifest gives.

use super::{Certificates, PEM};
use crate::model::Value;
use crate::pve::{Chain, Error, JsonExt, Request, Result, route};
use crate::resource::{AttributeDiff, ContextOf, Desired, Diff, Step};
use crate::schema::{Attributes, Problem};

pub fn chain_in(value: &Value) -> Option<Chain> {
    Chain::parse(value.as_str()?).ok()
}

/// Gives an uploaded certificate one spelling, and checks it against its key.
pub fn complete(attributes: &mut Attributes) -> Option<Problem> {
    let chain = match Chain::parse(attributes.text(PEM)?) {
        Ok(chain) => chain,
        Err(fault) => return Some(Problem::new(PEM, format!("`{PEM}` {fault}")).in_key()),
    };
    attributes.set(PEM, Value::from(chain.to_pem()).marked(attributes.value(PEM).marks));
    let fault = chain.key_as_pem(attributes.text("key")?).err()?;
    Some(Problem::new("key", format!("`key` {fault}")).in_key())
}

/// Adds what an upload needs. Returns whether the node gets another certificate.
pub fn add_to_diff(resource: &ContextOf<Certificates>, desired: &Desired, diff: &mut Diff) -> bool {
    let wanted = desired.attributes.value(PEM);
    let recorded = resource.record.and_then(|record| record.attributes.get(PEM)?.value.as_ref());
    // Only the record shows that the rest of the chain has changed.
    if let Some(recorded) = recorded.filter(|it| !resource.digests.matches(it, wanted))
        && !diff.touches(PEM)
        && !resource.ignores(PEM)
    {
        diff.attributes.push(AttributeDiff::new(PEM, Some(recorded.shown(wanted.marks)), Some(wanted.clone())));
    }
    // With these, Proxmox would order a certificate over this one when it is about to expire.
    for path in ["domains", "account"] {
        if let Some(present) = resource.live().and_then(|live| live.attributes.get(path))
            && !diff.touches(path)
        {
            diff.attributes.push(AttributeDiff::new(path, Some(present.clone()), None));
        }
    }
    // A certificate has only one key, so that never changes alone.
    if !diff.touches(PEM) {
        diff.take("key");
        return false;
    }
    let Some(chain) = chain_in(wanted) else { return true };
    let present = resource.observed.custom.text("pem").and_then(|pem| Chain::parse(pem).ok());
    if !desired.attributes.has("key") && !present.is_some_and(|present| present.has_key_of(&chain)) {
        diff.problems.push(Problem::new(PEM, "the node lacks the key of this certificate: set `key`").in_key());
    }
    let fingerprint = chain.fingerprint();
    if resource.observed.fingerprint() == Some(&fingerprint) {
        return false;
    }
    diff.note(format!("its fingerprint will be {fingerprint}, which whatever pins the present one has to get"));
    diff.planned.set("fingerprint", fingerprint);
    true
}

pub fn step(node: &str, desired: &Desired, diff: &Diff) -> Result<Step> {
    let chain = chain_in(desired.attributes.value(PEM));
    let chain = chain.ok_or_else(|| Error::other(format!("`{PEM}` is not known")))?;
    let key = desired.attributes.text("key").map(|key| chain.key_as_pem(key)).transpose();
    let request = Request::post(route!("/nodes/{}/certificates/custom", node))
        .with("certificates", chain.to_pem())
        .with_some("key", key.map_err(|fault| Error::other(format!("`key` {fault}")))?)
        .with("restart", 1);
    let mut step = Step::new("uploading", request);
    for path in [PEM, "key"].into_iter().filter(|path| diff.touches(path)) {
        step.assumes.set(path, desired.attributes.value(path).clone());
        step = step.writing(path);
    }
    Ok(step)
}
