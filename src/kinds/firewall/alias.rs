//! `firewall_alias`: a name for an address or a network.

use async_trait::async_trait;

use super::{PRIVILEGES, cluster_lock, named};
use crate::pve::{Method, Request, Result};
use crate::resource::rest::{Rows, Table};
use crate::resource::row::Reset;
use crate::resource::{Lifecycle, Lock, Reader, ResourceContext, Step};
use crate::schema::{Field, Format, Schema, Type};

pub struct Aliases;

#[async_trait]
impl Table for Aliases {
    const COLLECTION: &str = "/cluster/firewall/aliases";
    const ID: &str = "name";
    const PRIVILEGES: (&str, &str) = PRIVILEGES;
    const RESET: Reset = Reset::Blank;
    /// It covers all aliases, so our own writes would make it stale.
    const DIGEST: bool = false;

    fn schema() -> Schema {
        let fields = vec![
            named::name(),
            Field::new("cidr", Type::Text(Format::Cidr), "An address or a network.").required(),
            Field::new("comment", Type::TEXT, "A description."),
            Lifecycle::field(false),
        ];
        Schema::new("firewall_alias", "A name that rules and IP sets can use for an address or a network.", fields)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        let read = async {
            let rows = reader.index(Request::get(Self::COLLECTION), Self::ID).await?;
            Ok(rows.iter().map(|(name, row)| (name.to_lowercase(), row.clone())).collect())
        };
        reader.per_plan("firewall aliases", read).await
    }

    fn locks() -> Vec<Lock> {
        vec![cluster_lock()]
    }

    /// An update replaces the alias whole.
    fn amend(resource: &ResourceContext, step: &mut Step) {
        let Some(live) = resource.live().filter(|_| step.request.method == Method::PUT) else { return };
        for name in ["cidr", "comment"].into_iter().filter(|name| !step.writes.iter().any(|path| path == name)) {
            step.request.params.extend(live.attributes.text(name).map(|text| (name.to_owned(), text.to_owned())));
        }
    }
}
