//! pxctl's messages, put for a user of Pulumi. Every rewrite of their text is here.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::{Diagnostic, Secrets};
use crate::pve;
use crate::render::safe;

static FLAG: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"pass --(restart|overwrite|take-over|replace) ").ok());

/// Text for a user of Pulumi: without secrets and control characters, and with variables in place of flags.
pub fn wording(text: &str, secrets: &Secrets) -> String {
    let variable = |found: &Captures| format!("set PXCTL_{}=", found[1].to_uppercase().replace('-', "_"));
    let text = FLAG.as_ref().map_or(text.into(), |flag| flag.replace_all(text, variable));
    // Pulumi reads `<{%…%}>` as a colour.
    secrets.scrub(&text).replace("<{%", "<{ %").lines().map(safe).collect::<Vec<_>>().join("\n")
}

/// A diagnostic's message and hints.
pub fn sentence(diagnostic: &Diagnostic) -> String {
    [&diagnostic.message].into_iter().chain(&diagnostic.hints).map(String::as_str).collect::<Vec<_>>().join("; ")
}

/// The way forward from an error of the cluster's.
pub fn cluster_hint(error: &pve::Error) -> Option<String> {
    match error {
        pve::Error::Unreachable { .. } => Some("check the provider's `endpoint`, or PXCTL_ENDPOINT".to_owned()),
        other => other.hint().map(|hint| hint.replace("the `cluster` block", "the provider's configuration")),
    }
}
