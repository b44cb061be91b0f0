//! Data sources: what a manifest reads and does not manage.

mod guest;

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use url::Url;

use crate::kinds::guest::Guests;
use crate::model::{Marks, Value};
use crate::pve::{Exchange, Method, Result};
use crate::resource::preflight::choices;
use crate::resource::{Desired, Reader, RequiredPrivileges, parse_duration};
use crate::schema::{Attributes, Field, FieldMode, Format, Problem, Schema, Type};

/// A problem is the manifest's, and an error the cluster's.
pub type Found = Result<std::result::Result<Value, Problem>>;

#[async_trait]
pub trait Source: Send + Sync {
    fn schema(&self) -> &Schema;

    /// Finds the faults that the schema cannot express, and marks secrets. Attributes may be unknown.
    fn complete(&self, _: &mut Attributes) -> Vec<Problem> {
        Vec::new()
    }

    /// The privileges without which it would read too little.
    fn needs(&self, _: &mut RequiredPrivileges<'_>) {}

    /// All of the instance's attributes are known.
    async fn read(&self, reader: &Reader, instance: &Desired) -> Found;
}

static REGISTRY: LazyLock<Vec<Box<dyn Source>>> = LazyLock::new(|| {
    vec![
        Box::new(guest::Lookup::new(Guests::vms())),
        Box::new(guest::Lookup::new(Guests::containers())),
        Box::new(Nodes::new()),
        Box::new(Storages::new()),
        Box::new(Http::new()),
    ]
});

pub fn sources() -> impl Iterator<Item = &'static dyn Source> {
    REGISTRY.iter().map(Box::as_ref)
}

const BYTES: Type = Type::Number(0.0, f64::MAX);

fn texts() -> Type {
    Type::list(Type::TEXT, ',')
}

fn computed(name: &'static str, ty: Type, doc: &'static str) -> Field {
    Field::new(name, ty, doc).mode(FieldMode::Computed)
}

fn names<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    Value::list(names.map(Value::from))
}

struct Nodes(Schema);

impl Nodes {
    fn new() -> Self {
        let fields = vec![
            computed("names", texts(), "Every node, sorted."),
            computed("online", texts(), "Those that are online."),
        ];
        Self(Schema::new("nodes", "The cluster's nodes.", fields))
    }
}

#[async_trait]
impl Source for Nodes {
    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn read(&self, reader: &Reader, _: &Desired) -> Found {
        let cluster = reader.cluster();
        Ok(Ok(Value::map([
            ("names", names(cluster.nodes.keys().map(String::as_str))),
            ("online", names(cluster.online_nodes())),
        ])))
    }
}

struct Storages(Schema);

impl Storages {
    fn new() -> Self {
        let fields = vec![
            Field::new("name", Type::Text(Format::Id), "If not set, `each.key` or the label."),
            Field::new("node", Type::Text(Format::Id), "Whose view of it to take. If not set, the first that has it."),
            computed("type", Type::TEXT, "`dir`, `lvmthin`, `nfs` and so on."),
            computed("shared", Type::Bool, "Whether all nodes see the same data."),
            computed("content", texts(), "The content types that it takes."),
            computed("nodes", texts(), "The nodes that have it."),
            computed("total", BYTES, "Its size in bytes."),
            computed("used", BYTES, "The bytes in use."),
            computed("free", BYTES, "The bytes left."),
        ];
        Self(Schema::new("storage", "A storage.", fields))
    }
}

#[async_trait]
impl Source for Storages {
    fn needs(&self, needs: &mut RequiredPrivileges<'_>) {
        needs.on("/storage", &["Datastore.Audit"]);
    }

    fn schema(&self) -> &Schema {
        &self.0
    }

    async fn read(&self, reader: &Reader, instance: &Desired) -> Found {
        let (cluster, attributes) = (reader.cluster(), &instance.attributes);
        let name = attributes.text("name").map_or_else(|| instance.address.default_name(), str::to_owned);
        let nodes = cluster.storages.get(&name).into_iter().flatten();
        let Some((node, storage)) =
            nodes.clone().find(|(node, _)| attributes.text("node").is_none_or(|wanted| wanted == *node))
        else {
            let place = attributes.text("node").map(|node| format!(" on node {node}")).unwrap_or_default();
            let problem = Problem::new("name", format!("{} sees no storage `{name}`{place}", reader.user()));
            return Ok(Err(problem.hint(choices("", "storages", cluster.storages.keys().map(String::as_str)))));
        };
        let bytes = |count: u64| Value::from(i64::try_from(count).unwrap_or(i64::MAX));
        let mut content: Vec<&str> = storage.content.iter().map(String::as_str).collect();
        content.sort_unstable();
        Ok(Ok(Value::map([
            ("name", name.as_str().into()),
            ("node", node.as_str().into()),
            ("type", storage.plugin.as_str().into()),
            ("shared", storage.shared.into()),
            ("content", names(content.into_iter())),
            ("nodes", names(nodes.map(|(node, _)| node.as_str()))),
            ("total", bytes(storage.total)),
            ("used", bytes(storage.used)),
            ("free", bytes(storage.total.saturating_sub(storage.used))),
        ])))
    }
}

/// How the names of headers that carry a credential end.
const CREDENTIAL_HEADERS: [&str; 5] = ["authorization", "cookie", "token", "key", "secret"];

struct Http(Schema);

impl Http {
    fn new() -> Self {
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

    fn timeout(attributes: &Attributes) -> std::result::Result<Duration, Problem> {
        let timeout = attributes.text("timeout").map_or(Some(Duration::from_secs(30)), parse_duration);
        timeout.filter(|time| !time.is_zero()).ok_or_else(|| Problem::new("timeout", "expected a duration such as 30s"))
    }

    fn exchange(attributes: &Attributes) -> std::result::Result<Exchange, Problem> {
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

    fn complete(&self, attributes: &mut Attributes) -> Vec<Problem> {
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

    async fn read(&self, reader: &Reader, instance: &Desired) -> Found {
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
