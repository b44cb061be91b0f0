//! The options of a node that say which certificate Proxmox orders, and renews each time that it is about to expire.

use std::collections::BTreeSet;

use crate::kinds::names::{ACME_ACCOUNT, ACME_PLUGIN};
use crate::model::Value;
use crate::pve::{Json, JsonExt, Request, route};
use crate::schema::{Attributes, Field, Problem, Properties, Type};

const DEFAULT_ACCOUNT: &str = "default";
/// The options for the domains that have a plugin or an alias. Any number of others fit into `acme`.
const SLOTS: [&str; 6] = ["acmedomain0", "acmedomain1", "acmedomain2", "acmedomain3", "acmedomain4", "acmedomain5"];

fn rows() -> Type {
    let name = Type::pattern(r"[a-z0-9][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)+", "a full name in lower case, without `*`");
    let alias = Type::pattern(r"\w[\w-]*(\.\w[\w-]*)+", "a domain, such as acme.example.net");
    Type::Rows(vec![
        Field::new("domain", name, "A name of the node.").bare().required(),
        Field::new(
            "plugin",
            Type::CONFIG_ID,
            "The `acme_plugin` that proves it. By default the node does, on port 80.",
        )
        .default("standalone")
        .refers_to(ACME_PLUGIN),
        Field::new("alias", alias, "The domain that its challenge is delegated to."),
    ])
}

pub fn fields() -> [Field; 2] {
    [
        Field::new("domains", rows(), "The names to order a certificate for, by ACME."),
        Field::new("account", Type::CONFIG_ID, "The `acme_account` to order with. `default` unless it is set.")
            .refers_to(ACME_ACCOUNT),
    ]
}

fn domain_of(row: &Value) -> &str {
    row.as_map().and_then(|row| row.get("domain")?.as_str()).unwrap_or_default()
}

fn is_plain(row: &Value) -> bool {
    row.as_map().is_some_and(|row| row.len() == 1)
}

fn sorted(mut rows: Vec<Value>) -> Value {
    rows.sort_by(|a, b| domain_of(a).cmp(domain_of(b)));
    Value::list(rows)
}

/// The names in `domains`.
pub fn names(attributes: &Attributes) -> BTreeSet<&str> {
    attributes.value("domains").as_items().unwrap_or_default().iter().map(domain_of).collect()
}

/// Puts the declared domains in the order in which they read back, and gives them their account.
pub fn complete(attributes: &mut Attributes) -> Option<Problem> {
    attributes.entry("account".to_owned()).or_insert(DEFAULT_ACCOUNT.into());
    let declared = attributes.value("domains").clone();
    let rows = declared.as_items()?;
    attributes.set("domains", sorted(rows.to_vec()).marked(declared.marks));
    let fault = if rows.is_empty() {
        "`domains` needs a domain"
    } else if names(attributes).len() < rows.len() {
        "`domains` has a domain twice"
    } else if rows.iter().filter(|row| !is_plain(row)).count() > SLOTS.len() {
        "Proxmox takes at most six domains with a `plugin` or an `alias`"
    } else {
        return None;
    };
    Some(Problem::new("domains", fault))
}

/// `domains` and `account`, if the node's config has a domain.
pub fn read(config: &Json) -> Attributes {
    let acme = Properties::parse(config.text("acme").unwrap_or_default(), "");
    let plain = acme.get("domains").unwrap_or_default().split(';').filter(|domain| !domain.is_empty());
    let ty = rows();
    let row = |text: &str| {
        let properties = Properties::parse(text, "domain");
        let spelt = |key: &str, text: &str| if key == "domain" { text.to_lowercase() } else { text.to_owned() };
        ty.read_row(|key| Some(spelt(key, properties.get(key)?)))
    };
    let domains: Vec<Value> = plain.chain(SLOTS.iter().filter_map(|slot| config.text(slot))).map(row).collect();
    let mut attributes = Attributes::default();
    if !domains.is_empty() {
        attributes.set("domains", sorted(domains));
        attributes.set("account", acme.get("account").unwrap_or(DEFAULT_ACCOUNT));
    }
    attributes
}

/// The request that gives the node, whose config is `present`, the `domains` and `account` of `wanted`, or none.
pub fn write(node: &str, present: &Json, wanted: &Attributes) -> Request {
    let domains = wanted.value("domains").as_items().unwrap_or_default();
    let (plain, others): (Vec<&Value>, Vec<&Value>) = domains.iter().partition(|row| is_plain(row));
    let mut request = Request::put(route!("/nodes/{}/config", node));
    if !domains.is_empty() {
        let mut acme = format!("account={}", wanted.text("account").unwrap_or(DEFAULT_ACCOUNT));
        if !plain.is_empty() {
            acme += &format!(",domains={}", plain.into_iter().map(domain_of).collect::<Vec<_>>().join(";"));
        }
        request = request.with("acme", acme);
    }
    for (slot, row) in SLOTS.into_iter().zip(others) {
        let pairs: Vec<String> = rows().write_row(row).iter().map(|(key, value)| format!("{key}={value}")).collect();
        request = request.with(slot, pairs.join(","));
    }
    let is_left_over = |name: &&str| present.get(name).is_some() && request.params.iter().all(|(sent, _)| sent != name);
    let left_over: Vec<&str> = ["acme"].into_iter().chain(SLOTS).filter(is_left_over).collect();
    let deleted = (!left_over.is_empty()).then(|| left_over.join(","));
    request.with_some("delete", deleted).with_some("digest", present.text("digest"))
}
