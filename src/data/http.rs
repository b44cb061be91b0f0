//! The data source `http`.

use std::time::Duration;

use async_trait::async_trait;
use url::Url;

use super::{Found, Source, Surroundings, computed};
use crate::model::{Address, Marks, Value};
use crate::pve::{Exchange, Method};
use crate::resource::{Desired, parse_duration};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

/// How the names of headers that carry a credential end.
const CREDENTIAL_HEADERS: [&str; 5] = ["authorization", "cookie", "token", "key", "secret"];

pub struct Http(Schema);

impl Http {
    pub fn new() -> Self {
        let fields = vec![
            Field::new("url", Type::Text(Format::Url), "What to ask. Every plan asks again.").required(),
            Field::new("method", Type::Enum(&["GET", "HEAD", "POST"]), "The method.").default("GET"),
            Field::new("headers", Type::Open, "Headers to send.").mode(FieldMode::Setting),
            Field::new("request_body", Type::Text(Format::Exact), "The body to send."),
            Field::new("timeout", Type::TEXT, "How long the whole exchange may take.").default("30s"),
            computed("status", Type::COUNT, "The status code, whatever it is."),
            computed("body", Type::TEXT, "The reply, as UTF-8 text of up to 4 MiB."),
        ];
        Self(Schema::new("http", "The reply to an HTTP request.", fields))
    }

    fn timeout(attributes: &Attributes) -> Result<Duration, Problem> {
        let timeout = attributes.text("timeout").map_or(Some(Duration::from_secs(30)), parse_duration);
        timeout.filter(|time| !time.is_zero()).ok_or_else(|| Problem::new("timeout", "expected a duration such as 30s"))
    }

    fn exchange(attributes: &Attributes) -> Result<Exchange, Problem> {
        let header = |(path, value): (&String, &Value)| {
            (path["headers.".len()..].to_owned(), value.to_text().unwrap_or_default())
        };
        Ok(Exchange {
            method: attributes.text("method").and_then(|name| name.parse().ok()).unwrap_or(Method::GET),
            url: attributes
                .text("url")
                .and_then(|url| Url::parse(url).ok())
                .ok_or_else(|| Problem::new("url", "expected a URL"))?,
            headers: attributes.below("headers").map(header).collect(),
            body: attributes.text("request_body").map(str::to_owned),
            timeout: Self::timeout(attributes)?,
        })
    }
}

#[async_trait]
impl Source for Http {
    fn schema(&self) -> &Schema {
        &self.0
    }

    fn complete(&self, _: &Address, attributes: &mut Attributes) -> Vec<Problem> {
        let mut problems = Vec::from_iter(Self::timeout(attributes).err());
        for (path, value) in attributes.iter_mut() {
            let Some(name) = path.strip_prefix("headers.").map(str::to_ascii_lowercase) else { continue };
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)) {
                problems.push(Problem::new(path, "a header's name is a word such as X-Team").in_key());
            }
            value.marks.sensitive |= CREDENTIAL_HEADERS.iter().any(|end| name.ends_with(end));
        }
        problems
    }

    async fn read(&self, Surroundings { reader, .. }: Surroundings<'_>, instance: &Desired) -> Found {
        let attributes = &instance.attributes;
        let reply = match Self::exchange(attributes) {
            Ok(exchange) => reader.exchange(exchange).await.map_err(|error| Problem::new("url", error.to_string())),
            Err(problem) => Err(problem),
        };
        Ok(reply.map(|(status, body)| {
            // A header only says who is asking, but the reply to a secret question is a secret.
            let asked_in_secret =
                ["url", "request_body"].iter().any(|path| attributes.get(*path).is_some_and(|v| v.marks.is_secret()));
            let marks = if asked_in_secret || reader.reveals(&body) { Marks::SENSITIVE } else { Marks::NONE };
            let mut all = attributes.clone();
            all.set("status", i64::from(status));
            all.set("body", Value::from(body).marked(marks));
            all.to_value(&self.0, &|path| self.0.field(path).and_then(|f| f.default).map_or(Value::NULL, Value::from))
        }))
    }
}
