//! `firewall_alias`: a name for an address or a network.

use super::{cluster_lock, name_field, validate};
use crate::kinds::text::COMMENT;
use crate::resource::rest::{Digest, Endpoint, IdCase, Table};
use crate::resource::row::Reset;
use crate::resource::{Lifecycle, Lock};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

pub struct Aliases;

impl Table for Aliases {
    const ENDPOINT: Endpoint = Endpoint {
        id_case: IdCase::Ignored,
        reset: Reset::Blank,
        // It covers all aliases, so our own writes would make it stale.
        digest: Digest::NotSent,
        // An update replaces the alias whole.
        resent: &["cidr", "comment"],
        ..Endpoint::new("/cluster/firewall/aliases", "name")
    };

    fn schema() -> Schema {
        let fields = vec![
            name_field(),
            Field::new("cidr", Type::Text(Format::Cidr), "An address or a network.").required(),
            Field::new("comment", COMMENT, "A description."),
            Lifecycle::field(),
        ];
        Schema::new("firewall_alias", "A name that rules and IP sets can use for an address or a network.", fields)
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        Vec::from_iter(validate::comment("comment", attributes.text("comment")))
    }

    fn locks() -> Vec<Lock> {
        vec![cluster_lock()]
    }
}
