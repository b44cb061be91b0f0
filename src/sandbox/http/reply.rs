//! Replies as they go over the wire.

use bytes::Bytes;
use http_body_util::Full;
use hyper::ext::ReasonPhrase;
use hyper::{Response, header};
use serde_json::{Value, json};

use crate::sandbox::error::Error;

/// An HTTP response, with the reason phrase in which Proxmox puts its error.
pub struct Reply {
    pub status: u16,
    reason: Option<String>,
    content_type: &'static str,
    pub(super) body: Bytes,
}

impl Reply {
    pub fn bytes(body: impl Into<Bytes>) -> Self {
        Self { status: 200, reason: None, content_type: "application/octet-stream", body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, content_type: "application/json;charset=UTF-8", ..Self::bytes(body.to_string()) }
    }

    /// An error from a handler, which comes in the JSON envelope.
    pub fn error(error: &Error) -> Self {
        if error.status >= 595 {
            return Self::bare_error(error);
        }
        let mut body = json!({ "data": null, "message": format!("{}\n", error.message) });
        if !error.errors.is_empty() {
            body["errors"] = json!(error.errors);
        }
        Self { reason: Some(error.message.clone()), ..Self::json(error.status, &body) }
    }

    /// An error from the HTTP layer or the proxy, which has only its reason phrase.
    pub fn bare_error(error: &Error) -> Self {
        Self { body: Bytes::new(), ..Self::plain_error(error) }
    }

    pub fn plain_error(error: &Error) -> Self {
        let body = format!("{}\n", error.message).into();
        Self { status: error.status, reason: Some(error.message.clone()), content_type: "text/plain", body }
    }

    pub(super) fn into_response(self, last: bool) -> hyper::http::Result<Response<Full<Bytes>>> {
        let mut response = Response::builder().status(self.status).header(header::CONTENT_TYPE, self.content_type);
        if last || self.status >= 400 {
            response = response.header(header::CONNECTION, "close");
        }
        let first_line =
            self.reason.map(|reason| reason.chars().take_while(|c| !c.is_control()).take(2048).collect::<String>());
        if let Some(reason) = first_line.and_then(|line| ReasonPhrase::try_from(line).ok()) {
            response = response.extension(reason);
        }
        response.body(Full::new(self.body))
    }
}
