//! Which objects the arguments of `import` and `export` mean.

use std::fmt;

use super::args::FilterArgs;
use super::failure::{Failure, Result};
use crate::engine::import::{Filter, Scope, Search};
use crate::kinds;
use crate::model::{Diagnostic, Key};
use crate::pve::Cluster;
use crate::render::safe;
use crate::resource::{AnyKind, Live, Proof};

/// `kind` and `id` are the positional arguments.
pub fn scope(kind: Option<&str>, id: Option<&str>, filter: &FilterArgs) -> Result<Scope> {
    let names: Vec<&str> = kind.into_iter().chain(filter.kinds.iter().map(String::as_str)).collect();
    if let Some(name) = names.iter().find(|name| kinds::by_name(name).is_none()) {
        let error =
            Diagnostic::error(format!("there is no kind `{name}`; the kinds are {}", kinds::names().join(", ")));
        return Err(error.suggest(name, kinds::names()).into());
    }
    if let Some(name) = names.iter().find(|name| kinds::remote().all(|kind| kind.name() != **name)) {
        let error =
            Diagnostic::error(format!("a `{name}` is not in the cluster, so it cannot be imported or exported"));
        return Err(error.hint("declare it; a plan offers to adopt a file that is there already").into());
    }
    let kinds: Vec<_> = kinds::all().filter(|kind| names.contains(&kind.name())).collect();
    if let Some((&kind, id)) = kinds.first().zip(id) {
        return Ok(Scope::Object { kind, key: kind.key(id).ok_or_else(|| invalid_id(kind, id))? });
    }
    let narrows = !(filter.pools.is_empty() && filter.tags.is_empty() && filter.nodes.is_empty());
    Ok(Scope::Search(Search { kinds, filter: narrows.then(|| Box::new(filter.clone()) as Box<dyn Filter>) }))
}

fn invalid_id(kind: &dyn AnyKind, id: &str) -> Failure {
    let name = kind.name();
    match kind.capabilities().proof() {
        Proof::Marker => Failure::new(format!("`{id}` is not a VMID, which is a number from 100")),
        Proof::Record => Failure::new(format!("`{id}` is not the ID of any {name}"))
            .hint(format!("`pxctl import {name} --all` shows their IDs before it asks")),
    }
}

impl Filter for FilterArgs {
    fn rules_out(&self, cluster: &Cluster, key: &Key) -> bool {
        let misses = |wanted: &[String], value: Option<&String>| {
            !wanted.is_empty() && value.is_none_or(|it| !wanted.contains(it))
        };
        let listed = key.vmid().and_then(|vmid| cluster.guests.get(&vmid));
        listed.is_some_and(|it| misses(&self.nodes, Some(&it.node)) || misses(&self.pools, it.pool.as_ref()))
    }

    fn admits(&self, kind: &dyn AnyKind, live: &Live) -> bool {
        let has = |wanted: &[String], path: &str| {
            let mut values = live.attributes.texts(path).into_iter().chain(live.attributes.text(path));
            wanted.is_empty()
                || values.any(|value| {
                    wanted.iter().any(|it| it == value || path == "tags" && it.eq_ignore_ascii_case(value))
                })
        };
        has(&self.pools, if kind.name() == "pool" { "name" } else { "pool" })
            && has(&self.tags, "tags")
            && has(&self.nodes, "node")
    }

    fn admits_node(&self, node: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|wanted| wanted == node)
    }
}

impl fmt::Display for FilterArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [("--pool", &self.pools), ("--tag", &self.tags), ("--node", &self.nodes)];
        let given = lists.into_iter().filter(|(_, values)| !values.is_empty());
        let flags: Vec<String> = given.map(|(flag, values)| format!("{flag} {}", safe(values.join(",")))).collect();
        f.write_str(&flags.join(" "))
    }
}
