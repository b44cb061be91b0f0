//! Failures, and how each reaches the engine.

use std::sync::LazyLock;

use prost::Message;
use prost_types::Any;
use regex::{Captures, Regex};
use tonic::{Code, Status};

use super::rpc::{CheckFailure, ErrorResourceInitFailed};
use crate::model::{Diagnostic, Secrets};
use crate::render::safe;
use crate::{apply, plan, pve, state};

static FLAG: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"pass --(restart|overwrite|take-over|replace) ").ok());

pub enum Fault {
    Failed(String),
    /// Each with the property at fault.
    Inputs(Vec<CheckFailure>),
    /// The object exists, and is not as declared. The engine keeps it, and updates it next time.
    Unfinished(Box<ErrorResourceInitFailed>),
}

pub type Result<T> = std::result::Result<T, Fault>;

/// `google.rpc.Status`, which carries an error's details.
#[derive(Clone, PartialEq, Message)]
struct Details {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

/// Its entries have the same fields as a `CheckFailure`.
#[derive(Clone, PartialEq, Message)]
struct InputPropertiesError {
    #[prost(message, repeated, tag = "1")]
    errors: Vec<CheckFailure>,
}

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

impl Fault {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(message.into())
    }

    pub fn input(property: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Inputs(vec![CheckFailure { property: property.into(), reason: reason.into() }])
    }

    /// For a reply that has a place for failures of single properties.
    pub fn into_failures(self, secrets: &Secrets) -> Result<Vec<CheckFailure>> {
        let Self::Inputs(failures) = self else { return Err(self) };
        let worded =
            |it: CheckFailure| CheckFailure { property: safe(it.property), reason: wording(&it.reason, secrets) };
        Ok(failures.into_iter().map(worded).collect())
    }

    pub fn message(&self) -> String {
        match self {
            Self::Failed(message) => message.clone(),
            Self::Inputs(failures) => failures.iter().map(|it| it.reason.as_str()).collect::<Vec<_>>().join("\n"),
            Self::Unfinished(unfinished) => unfinished.reasons.join("\n"),
        }
    }

    pub fn into_status(self, secrets: &Secrets) -> Status {
        let message = wording(&self.message(), secrets);
        let (code, name, value) = match self.into_failures(secrets) {
            Ok(errors) => {
                (Code::InvalidArgument, "InputPropertiesError", InputPropertiesError { errors }.encode_to_vec())
            }
            Err(Self::Unfinished(mut unfinished)) => {
                unfinished.reasons = vec![message.clone()];
                (Code::Unknown, "ErrorResourceInitFailed", unfinished.encode_to_vec())
            }
            Err(_) => return Status::unknown(message),
        };
        let details = vec![Any { type_url: format!("type.googleapis.com/pulumirpc.{name}"), value }];
        Status::with_details(
            code,
            message.clone(),
            Details { code: code as i32, message, details }.encode_to_vec().into(),
        )
    }
}

fn hinted(message: impl ToString, hint: Option<impl Into<String>>) -> Fault {
    Fault::Failed([message.to_string()].into_iter().chain(hint.map(Into::into)).collect::<Vec<_>>().join("\n"))
}

impl From<pve::Error> for Fault {
    fn from(error: pve::Error) -> Self {
        let hint = match &error {
            pve::Error::Unreachable { .. } => Some("check the provider's `endpoint`, or PXCTL_ENDPOINT".to_owned()),
            other => other.hint().map(|hint| hint.replace("the `cluster` block", "the provider's configuration")),
        };
        hinted(error, hint)
    }
}

impl From<state::Error> for Fault {
    fn from(error: state::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<&apply::Stop> for Fault {
    fn from(stop: &apply::Stop) -> Self {
        hinted(stop, if let apply::Stop::Failed { hint, .. } = stop { hint.as_deref() } else { None })
    }
}

/// `property` spells an attribute's path.
pub fn of_plan(error: plan::Error, property: impl Fn(&str) -> String) -> Fault {
    let failure = |it: &Diagnostic| CheckFailure {
        property: it.attribute.as_deref().map(&property).unwrap_or_default(),
        reason: sentence(it),
    };
    match error {
        plan::Error::Cluster(error) => error.into(),
        plan::Error::Invalid(diagnostics) => {
            Fault::Inputs(diagnostics.iter().filter(|it| it.is_error()).map(failure).collect())
        }
    }
}
