//! pxctl's messages, put for a user of Pulumi.

use super::consents;
use crate::model::{Address, Diagnostic, Secrets};
use crate::plan::{Consent, Id, Reason};
use crate::pve;
use crate::render::{Phrases, reason_lines, remedy_text, safe, shell_word};

/// Variables in place of flags, and Pulumi's commands in place of pxctl's.
pub struct Pulumi;

impl Phrases for Pulumi {
    fn give(&self, consent: Consent, id: &Id) -> String {
        let id = match id {
            Id::Selector(selector) if let Some(address) = selector.to_address() => consents::name_of(&address),
            other => other.to_string(),
        };
        format!("set {}={}", consents::variable(consent), shell_word(id))
    }

    fn forget(&self, _: &Address) -> String {
        "run `pulumi state delete` on it".to_owned()
    }
}

/// Text that is fit to show: without secrets and control characters.
pub fn wording(text: &str, secrets: &Secrets) -> String {
    // Pulumi reads `<{%…%}>` as a colour.
    secrets.scrub(text).replace("<{%", "<{ %").lines().map(safe).collect::<Vec<_>>().join("\n")
}

/// A diagnostic's message, hints and remedy.
pub fn sentence(diagnostic: &Diagnostic) -> String {
    let remedy = diagnostic.remedy.as_ref().map(|remedy| remedy_text(remedy, &Pulumi));
    let parts = [&diagnostic.message].into_iter().chain(&diagnostic.hints).chain(&remedy);
    parts.map(String::as_str).collect::<Vec<_>>().join("; ")
}

/// Reasons, each with its remedy.
pub fn reasons<'a>(reasons: impl IntoIterator<Item = &'a Reason>) -> String {
    reasons.into_iter().flat_map(|reason| reason_lines(reason, &Pulumi)).collect::<Vec<_>>().join("; ")
}

/// The way forward from an error of the cluster's.
pub fn cluster_hint(error: &pve::Error) -> Option<String> {
    match error {
        pve::Error::Unreachable { .. } => Some("check the provider's `endpoint`, or PXCTL_ENDPOINT".to_owned()),
        pve::Error::Untrusted { fingerprint, pinned, .. } => {
            Some(pve::trust_hint(fingerprint, *pinned, "the provider's configuration"))
        }
        other => other.hint(),
    }
}
