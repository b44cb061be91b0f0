//! `acme_plugin`: a DNS provider through which a node proves that a domain is its own.
//!
//! Proxmox returns the provider's credentials in clear, as lines of `NAME=value`. They stay in the row: the object's
//! attributes have only placeholders, and those only for names that the stack already knows.

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::kinds::names::NODE;
use crate::model::Value;
use crate::pve::{Json, JsonExt, Method, Request, Result};
use crate::resource::compare::compare_shown_secret;
use crate::resource::preflight::{Preflight, choices};
use crate::resource::rest::{Endpoint, Privileges, RestContext, Rows, Table};
use crate::resource::{Diff, Lifecycle, Live, Query, Reader, Step};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

const DATA: &str = "data.";
/// A shorter value that no manifest has is more likely a word such as `true`, and hiding it would garble messages.
const SHORTEST_SCRUBBED: usize = 8;

pub struct Plugins;

/// The lines of a row's `data`. Proxmox returns each byte as one character.
fn lines(row: &Json) -> Vec<String> {
    let text = row.text("data").unwrap_or_default();
    let bytes: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
    let decoded = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.as_deref().unwrap_or(text).lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
}

/// The value in this line, if it is that of the attribute at `path`.
fn value_at<'a>(line: &'a str, path: &str) -> Option<&'a str> {
    line.strip_prefix(path.strip_prefix(DATA)?)?.strip_prefix('=')
}

#[async_trait]
impl Table for Plugins {
    const ENDPOINT: Endpoint = Endpoint {
        id_column: "plugin",
        privileges: Privileges { see: "Sys.Modify", change: "Sys.Modify" },
        ..Endpoint::new("/cluster/acme/plugins", "id")
    };

    fn schema() -> Schema {
        let fields = vec![
            Field::new("name", Type::CONFIG_ID, "Its ID.").identity(),
            Field::new("api", Type::Text(Format::Id), "The provider, such as `cf` or `pdns`.").required().kept(),
            Field::new("data", Type::Open, "The provider's variables, such as `CF_Token`.").write_only(),
            Field::new("validation_delay", Type::Int(0, 172_800), "Seconds to wait for a new record to spread.")
                .wire("validation-delay")
                .default("30"),
            Field::new("nodes", Type::set(Type::Text(Format::Id), ','), "The nodes that it is for.").refers_to(NODE),
            Field::new("disable", Type::Bool, "Mark it as not in use.").default("0"),
            Lifecycle::field(),
        ];
        Schema::new("acme_plugin", "A DNS provider that answers ACME challenges.", fields)
    }

    fn is_built_in(row: &Json) -> bool {
        row.text("type") == Some("standalone")
    }

    fn request(method: Method, id: &str) -> Request {
        let plugin_type = (method == Method::POST).then_some("dns");
        Self::ENDPOINT.request(method, id).with_some("type", plugin_type)
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (path, value) in attributes.below("data") {
            let name = &path[DATA.len()..];
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                problems.push(Problem::new("data", "the keys of `data` are names of letters, digits and `_`").in_key());
            } else if value.as_str().is_some_and(|text| text.contains(char::is_control)) {
                let problem = Problem::new(path, format!("`{path}` has to be one line")).in_key();
                problems.push(problem.hint("trimspace() takes off the line end that a file has"));
            }
        }
        problems
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, rows: &Rows, live: &mut Live) -> Result<()> {
        let lines = rows.get(query.key.id()).map(lines).unwrap_or_default();
        let values = lines.iter().map(|line| line.split_once('=').map_or(line.as_str(), |(_, value)| value));
        values.filter(|value| value.len() >= SHORTEST_SCRUBBED).for_each(|value| reader.secrets().add(value));
        let declared = query.goal.desired().into_iter().flat_map(|desired| desired.attributes.keys());
        for path in declared.chain(query.record.into_iter().flat_map(|record| record.attributes.keys())) {
            if lines.iter().any(|line| value_at(line, path).is_some()) {
                live.attributes.set(path, Value::withheld());
            }
        }
        Ok(())
    }

    /// Holds the declared credentials against the real ones, where other secrets have only the record to go by.
    fn refine(resource: &RestContext, diff: &mut Diff) {
        let Some(desired) = resource.goal.desired() else { return };
        let lines = lines(&resource.observed.json);
        for (path, _) in desired.attributes.below("data") {
            if let Some(shown) = lines.iter().rev().find_map(|line| value_at(line, path)) {
                compare_shown_secret(resource, path, shown, diff);
            }
        }
    }

    /// `data` is written whole, so the variables that the step leaves alone are sent back.
    fn amend(resource: &RestContext, step: &mut Step) {
        if !step.assumes.has("data") {
            return;
        }
        let mut lines = lines(&resource.observed.json);
        for (path, value) in step.assumes.below("data") {
            lines.retain(|line| value_at(line, path).is_none());
            lines.extend(value.as_str().map(|text| format!("{}={text}", &path[DATA.len()..])));
        }
        let params = &mut step.request.params;
        let mut deleted = Vec::new();
        for (_, list) in params.extract_if(.., |(name, _)| name == "delete") {
            deleted.extend(list.split(',').filter(|name| *name != "data").map(str::to_owned));
        }
        params.retain(|(name, _)| name != "data");
        if lines.is_empty() {
            deleted.push("data".to_owned());
        } else {
            params.push(("data".to_owned(), BASE64_STANDARD.encode(lines.join("\n"))));
        }
        if !deleted.is_empty() {
            params.push(("delete".to_owned(), deleted.join(",")));
        }
    }

    async fn check(preflight: &mut Preflight<'_>, _: &RestContext<'_>, diff: &Diff) -> Result<()> {
        let Some(api) = diff.attribute("api").and_then(|change| change.after.as_ref()?.as_str()) else { return Ok(()) };
        let known = preflight.reader.index(Request::get("/cluster/acme/challenge-schema"), "id").await?;
        if !known.contains_key(api) {
            let problem = Problem::new("api", format!("the cluster knows no DNS provider `{api}`"));
            preflight.problems.push(problem.hint(choices(api, "first of them", known.keys().map(String::as_str))));
        }
        Ok(())
    }

    async fn consequences(_: &Reader, resource: &RestContext<'_>, diff: &mut Diff) -> Result<()> {
        let Some(record) = resource.record.filter(|_| resource.goal.destroys()) else { return Ok(()) };
        let is_recorded = |line: &String| record.attributes.keys().any(|path| value_at(line, path).is_some());
        if !lines(&resource.observed.json).iter().all(is_recorded) {
            diff.lose("the credentials in its `data` that were set outside pxctl");
        }
        Ok(())
    }
}
