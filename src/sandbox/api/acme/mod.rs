//! ACME: accounts, DNS plugins, and what a node's options ask of them. No authority is ever contacted.

pub mod accounts;
pub mod plugins;

use std::collections::BTreeMap;

use crate::sandbox::error::{Result, failure, refuse_if};
use crate::sandbox::state::Cluster;
use crate::sandbox::text::{Map, default_property, property, value_of};

/// What a node would order.
pub struct Order {
    pub account: String,
    /// Each domain, with the option that has it.
    pub domains: BTreeMap<String, String>,
}

impl Order {
    /// Reads a node's options, and refuses a domain that comes twice or whose plugin is missing.
    pub fn of(cluster: &Cluster, options: &Map) -> Result<Self> {
        let acme = value_of(options, "acme");
        let mut domains = BTreeMap::new();
        for domain in property(acme, "domains").into_iter().flat_map(|list| list.split(';')).map(str::to_lowercase) {
            let earlier = domains.insert(domain.clone(), "acme".to_owned());
            refuse_if!(earlier.is_some(), "duplicate domain '{domain}' in ACME config properties");
        }
        for (option, text) in options.iter().filter(|(option, _)| option.starts_with("acmedomain")) {
            let domain = default_property(text, "domain").unwrap_or_default().to_lowercase();
            if let Some(other) = domains.insert(domain.clone(), option.clone()) {
                return Err(failure!("duplicate domain '{domain}' in ACME config properties '{option}' and '{other}'"));
            }
            let plugin = property(text, "plugin").unwrap_or("standalone");
            let is_missing = plugins::PLUGINS.store.get(cluster, plugin).is_none();
            refuse_if!(is_missing, "plugin '{plugin}' for domain '{domain}' not found!");
        }
        Ok(Self { account: property(acme, "account").unwrap_or("default").to_owned(), domains })
    }
}
