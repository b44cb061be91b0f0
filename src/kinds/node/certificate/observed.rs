//! What a node says of its certificates.

use std::sync::Arc;

use jiff::Timestamp;

use super::PEM;
use super::upload::chain_in;
use crate::kinds::node::acme_domains;
use crate::model::{Stored, Value};
use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::rest::Rows;
use crate::resource::{Query, Reader};
use crate::schema::Attributes;

#[derive(Default)]
pub struct Observed {
    /// What the node says of its custom certificate. Null if it has none.
    pub(super) custom: Json,
    /// That of the certificate which it serves otherwise.
    pub(super) own_fingerprint: String,
    pub(super) config: Json,
}

pub async fn files_of(reader: &Reader, node: &str) -> Result<Rows> {
    reader.index(Request::get(route!("/nodes/{}/certificates/info", node)), "filename").await
}

pub async fn config_of(reader: &Reader, node: &str) -> Result<Arc<Json>> {
    let path = route!("/nodes/{}/config", node);
    reader.per_plan(&path, reader.get(path.clone())).await
}

impl Observed {
    pub(super) fn fingerprint(&self) -> Option<&str> {
        self.custom.text("fingerprint")
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.custom["san"].rows().iter().filter_map(Json::as_str)
    }

    pub(super) fn expiry(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.custom.integer("notafter")?.try_into().ok()?).ok()
    }

    /// Proxmox shows only the first certificate of a chain. The declared or recorded chain that starts with that one
    /// stands for the whole.
    fn chain(&self, query: &Query) -> Option<Value> {
        let recorded = query.record.into_iter().flat_map(|record| {
            [record.requested.get(PEM), record.attributes.get(PEM).and_then(|kept| kept.value.as_ref())]
        });
        let recorded = recorded.filter_map(|stored| match stored? {
            Stored::Value(json) => Some(Value::from_json(json)),
            Stored::Digest(_) => None,
        });
        let declared = query.goal.desired().map(|desired| desired.attributes.value(PEM).unmarked());
        let is_served =
            |value: &Value| chain_in(value).is_some_and(|it| Some(&*it.fingerprint()) == self.fingerprint());
        let known = declared.into_iter().chain(recorded).find(is_served);
        known.or_else(|| Some(self.custom.text("pem")?.trim_end().into()))
    }

    pub(super) fn attributes(&self, query: &Query) -> Attributes {
        let mut attributes = acme_domains::read(&self.config);
        let Some(chain) = self.chain(query) else { return attributes };
        attributes.set(PEM, chain);
        for name in ["fingerprint", "subject", "issuer"] {
            attributes.set(name, self.custom.text(name).unwrap_or_default());
        }
        attributes.set("names", Value::list(self.names().map(Value::from)));
        if let Some(expiry) = self.expiry() {
            attributes.set("not_after", expiry.to_string());
        }
        attributes
    }
}
