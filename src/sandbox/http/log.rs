//! The request log.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use super::reply::Reply;
use crate::sandbox::api::Call;
use crate::sandbox::error::{Result, failure};
use crate::sandbox::text::{MASK, without_credentials};

/// The file that gets one line of JSON for each API request, with secrets masked.
pub struct RequestLog(Mutex<File>);

impl RequestLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        let explain = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        Ok(Self(Mutex::new(file.map_err(explain)?)))
    }

    /// Unbuffered, so that the line can be read as soon as the reply can.
    pub fn append(&self, call: &Call, reply: &Reply) -> Result<()> {
        let params: Value = call.params.iter().map(|(name, value)| (name, shown(&call.path, name, value))).collect();
        let mut line = json!({ "method": call.method, "path": call.path, "params": params, "status": reply.status });
        line["bytes"] = reply.body.len().into();
        if let Some(node) = &call.via {
            line["via"] = node.as_str().into();
        }
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.write_all(format!("{line}\n").as_bytes()).map_err(|error| failure!("unable to write the log: {error}"))
    }
}

fn shown(path: &str, name: &str, value: &str) -> Value {
    if name.contains("password")
        || path.starts_with("/cluster/acme/") && matches!(name, "data" | "eab-hmac-key")
        || path.ends_with("/certificates/custom") && name == "key"
        || name == "input-data"
        || matches!(name, "client-key" | "tfa" | "header" | "secret")
        || matches!(
            name,
            "otp" | "tfa-challenge" | "encryption-key" | "keyring" | "key" | "keys" | "env" | "token" | "otel-headers"
        )
    {
        MASK.into()
    } else if matches!(name, "url" | "http_proxy") {
        without_credentials(value).into()
    } else if value.contains('\0') {
        value.split('\0').collect()
    } else {
        value.into()
    }
}
