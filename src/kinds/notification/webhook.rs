//! A webhook's body, headers and secrets. Manifests have them as text, and Proxmox in Base64.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::model::{Marks, Value, url_credentials};
use crate::pve::{Json, JsonExt, Method};
use crate::resource::compare::compare_shown_secret;
use crate::resource::rest::RestContext;
use crate::resource::{Diff, Step};
use crate::schema::{Attributes, Format, Problem, Properties};

/// The maps of a manifest, each with Proxmox's option. That is an array of `name=NAME,value=BASE64`.
const MAPS: [(&str, &str); 2] = [("headers", "header"), ("secrets", "secret")];
const KEY: Format = Format::Pattern("[A-Za-z0-9_][A-Za-z0-9_.-]*", "names of letters, digits, `_`, `.` and `-`");

/// A part of a URL that is this long, and has a digit or a capital, is taken for a token.
const SHORTEST_TOKEN: usize = 20;

/// Most chat services take whoever knows a hook's URL for its owner.
fn has_token(url: &str) -> bool {
    let after_host = url.splitn(4, '/').nth(3).unwrap_or_default();
    let is_token = |part: &str| {
        part.len() >= SHORTEST_TOKEN && part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    let mut parts = after_host.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_'));
    parts.any(is_token) || url_credentials(url).next().is_some()
}

pub fn has_secret_url(attributes: &Attributes) -> bool {
    attributes.text("url").is_some_and(has_token)
}

/// Makes a URL with a token sensitive, whether or not the manifest says so.
pub fn mark_url(attributes: &mut Attributes) {
    if has_secret_url(attributes) {
        attributes.set("url", attributes.value("url").clone().marked(Marks::SENSITIVE));
    }
}

fn decode(encoded: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// The entries of an option by name. A secret's is listed without its value.
fn entries(row: &Json, option: &str) -> BTreeMap<String, Option<String>> {
    let entry = |text: &Json| {
        let properties = Properties::parse(text.as_str()?, "");
        Some((properties.get("name")?.to_owned(), properties.get("value").map(str::to_owned)))
    };
    row[option].rows().iter().filter_map(entry).collect()
}

pub fn problems(attributes: &Attributes) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (map, _) in MAPS {
        for (path, value) in attributes.below(map) {
            if let Some(expected) = KEY.fault(&path[map.len() + 1..]) {
                problems.push(Problem::new(path, format!("`{map}`: expected {expected}")).in_key());
            }
            if map == "headers" && value.as_str().is_some_and(|text| text.contains(char::is_control)) {
                problems.push(Problem::new(path, "a header has one line"));
            }
        }
    }
    problems
}

/// Decodes the body, and adds a placeholder for each header and secret.
pub fn read(row: &Json, attributes: &mut Attributes) {
    mark_url(attributes);
    if let Some(body) = row.text("body").and_then(decode).filter(|body| !body.is_empty()) {
        attributes.set("body", body);
    }
    for (map, option) in MAPS {
        for name in entries(row, option).keys() {
            attributes.set(format!("{map}.{name}"), Value::withheld());
        }
    }
}

/// Proxmox returns headers in clear, so a change by someone else can be told.
pub fn compare_headers(resource: &RestContext, diff: &mut Diff) {
    for (name, value) in entries(&resource.observed.json, "header") {
        let shown = value.as_deref().and_then(decode).unwrap_or_default();
        compare_shown_secret(resource, &format!("headers.{name}"), &shown, diff);
    }
}

/// Turns the plain values of `step` into Proxmox's. A map is replaced whole, so it is rebuilt from the one in `present`.
pub fn encode(present: &Json, step: &mut Step) {
    let params = &mut step.request.params;
    for (_, body) in params.iter_mut().filter(|(name, _)| name == "body") {
        *body = BASE64_STANDARD.encode(&*body);
    }
    if step.request.method == Method::POST && params.iter().all(|(name, _)| name != "method") {
        params.push(("method".to_owned(), "post".to_owned()));
    }
    for (map, option) in MAPS.into_iter().filter(|(map, _)| step.assumes.has(map)) {
        let mut entries = entries(present, option);
        for (path, value) in step.assumes.below(map) {
            let name = path[map.len() + 1..].to_owned();
            match value.to_text().filter(|_| !value.is_null()) {
                Some(text) => entries.insert(name, Some(BASE64_STANDARD.encode(text))),
                None => entries.remove(&name),
            };
        }
        params.retain(|(name, value)| name != option && (name != "delete" || value != option));
        if entries.is_empty() {
            params.push(("delete".to_owned(), option.to_owned()));
        }
        for (name, value) in entries {
            let value = value.map(|encoded| format!(",value={encoded}")).unwrap_or_default();
            params.push((option.to_owned(), format!("name={name}{value}")));
        }
    }
}
