//! SMBIOS texts. Proxmox takes only what looks like Base64, so pxctl encodes them as the web UI does.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::model::Value;
use crate::schema::{Attributes, Problem, Properties};

pub const TEXTS: [&str; 6] = ["manufacturer", "product", "version", "serial", "sku", "family"];
const FLAG: &str = "base64";

fn decode(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()
}

fn is_encoded(properties: &Properties) -> bool {
    properties.get(FLAG) == Some("1")
}

/// The option with its texts in the clear.
pub fn decoded(option: &str) -> Properties {
    let mut properties = Properties::parse(option, "");
    if is_encoded(&properties) {
        for key in TEXTS {
            if let Some(text) = properties.get(key).and_then(decode) {
                properties.set(key, text);
            }
        }
    }
    properties.remove(FLAG);
    properties
}

/// Decodes the texts of a manifest that says `base64: true`.
pub fn complete(attributes: &mut Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    if attributes.remove("smbios1.base64").and_then(|flag| flag.as_bool()) != Some(true) {
        return problems;
    }
    for path in TEXTS.map(|key| format!("smbios1.{key}")) {
        let marks = attributes.value(&path).marks;
        match attributes.text(&path).map(decode) {
            Some(Some(text)) => attributes.set(path, Value::from(text).marked(marks)),
            Some(None) => problems.push(Problem::new(path, "this is not Base64 of text, although `base64` says so")),
            None => {}
        }
    }
    problems
}

/// The option `present` with these keys set or removed. A guest that has none gets a UUID made from `seed`, since
/// Proxmox gives it one only if the whole option is left out.
pub fn edited<'a>(
    present: Option<&str>,
    edits: impl Iterator<Item = (&'a str, Option<String>)>,
    seed: Option<&str>,
) -> Option<String> {
    let mut properties = Properties::parse(present.unwrap_or_default(), "");
    if !is_encoded(&properties) {
        for key in TEXTS {
            if let Some(text) = properties.get(key).map(|text| BASE64_STANDARD.encode(text)) {
                properties.set(key, text);
            }
        }
    }
    if let Some(seed) = seed.filter(|_| present.is_none()) {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&Sha256::digest(seed)[..16]);
        properties.set("uuid", uuid::Builder::from_random_bytes(bytes).into_uuid().to_string());
    }
    for (key, text) in edits {
        match text {
            Some(text) if TEXTS.contains(&key) => properties.set(key, BASE64_STANDARD.encode(text)),
            Some(text) => properties.set(key, text),
            None => _ = properties.remove(key),
        }
    }
    properties.remove(FLAG);
    if TEXTS.iter().any(|key| properties.get(key).is_some()) {
        properties.set(FLAG, "1");
    }
    (!properties.is_empty()).then(|| properties.to_string())
}
