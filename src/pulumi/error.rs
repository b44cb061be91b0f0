//! Why a call failed, and how that reaches Pulumi.

use prost::Message;
use prost_types::Any;
use tonic::{Code, Status};

use super::names;
use super::rpc::{CheckFailure, ErrorResourceInitFailed};
use super::wording::{cluster_hint, reasons, sentence, wording};
use crate::engine::Error;
use crate::model::{Diagnostic, Secrets};
use crate::render::safe;
use crate::schema::Schema;

/// The three failures that the protocol tells apart.
pub enum CallError {
    Failed(String),
    /// Each with the property at fault.
    Inputs(Vec<CheckFailure>),
    /// The object exists, and is not as declared. Pulumi keeps it, and updates it next time.
    InitFailed(Box<ErrorResourceInitFailed>),
}

pub type Result<T> = std::result::Result<T, CallError>;

/// `pulumirpc.InputPropertiesError`, which the crate with the protocol lacks. Its entries have the same fields as a
/// `CheckFailure`.
#[derive(Clone, PartialEq, Message)]
struct InputPropertiesError {
    #[prost(message, repeated, tag = "1")]
    errors: Vec<CheckFailure>,
}

impl CallError {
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

    /// Its text, not yet scrubbed.
    pub fn message(&self) -> String {
        match self {
            Self::Failed(message) => message.clone(),
            Self::Inputs(failures) => failures.iter().map(|it| it.reason.as_str()).collect::<Vec<_>>().join("\n"),
            Self::InitFailed(failure) => failure.reasons.join("\n"),
        }
    }

    /// An error of the engine about something with this schema, whose attributes it may name.
    pub fn of(error: Error, schema: &Schema) -> Self {
        let failure = |diagnostic: &Diagnostic| CheckFailure {
            property: diagnostic
                .attribute
                .as_deref()
                .map(|path| names::property_path(schema, path))
                .unwrap_or_default(),
            reason: sentence(diagnostic),
        };
        match error {
            Error::Invalid(diagnostics) => {
                Self::Inputs(diagnostics.iter().filter(|it| it.is_error()).map(failure).collect())
            }
            error => error.into(),
        }
    }

    /// The gRPC status, with the details that Pulumi looks for.
    pub fn into_status(self, secrets: &Secrets) -> Status {
        let message = wording(&self.message(), secrets);
        let (code, name, value) = match self.into_failures(secrets) {
            Ok(errors) => {
                (Code::InvalidArgument, "InputPropertiesError", InputPropertiesError { errors }.encode_to_vec())
            }
            Err(Self::InitFailed(mut failure)) => {
                failure.reasons = vec![message.clone()];
                (Code::Unknown, "ErrorResourceInitFailed", failure.encode_to_vec())
            }
            Err(_) => return Status::unknown(message),
        };
        let details = vec![Any { type_url: format!("type.googleapis.com/pulumirpc.{name}"), value }];
        let status = tonic_types::Status { code: code.into(), message: message.clone(), details };
        Status::with_details(code, message, status.encode_to_vec().into())
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Failed(match &error {
            Error::Cluster(cause) => match cluster_hint(cause) {
                Some(hint) => format!("{cause}\n{hint}"),
                None => cause.to_string(),
            },
            // Its hint is about a state of pxctl's own.
            Error::State(cause) => cause.to_string(),
            Error::OtherCluster { actual, .. } => format!(
                "{error}\ncheck the endpoint; if it is the same cluster, run `pulumi refresh` with PXCTL_CLAIM={actual}"
            ),
            Error::Outdated(how) => format!("{how}; run `pulumi up` again"),
            Error::Deferred(why) => format!("{error}: {}", reasons(why)),
            Error::Refused(diagnostics) => diagnostics.iter().map(sentence).collect::<Vec<_>>().join("\n"),
            _ => error.to_string(),
        })
    }
}
