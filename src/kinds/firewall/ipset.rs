//! `firewall_ipset`: a named set of addresses and networks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use async_trait::async_trait;
use ipnet::IpNet;

use super::alias::Aliases;
use super::names::{GuestNames, Named};
use super::{Owner, cluster_lock, dependents, name_field, names, validate};
use crate::kinds::text::COMMENT;
use crate::model::Value;
use crate::pve::{JsonExt, Method, Request, Result, escape, route};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, IdCase, RestContext, Rows, Table};
use crate::resource::row::{self, Reset};
use crate::resource::{Diff, Lifecycle, Links, Live, Lock, Query, Reader, Step};
use crate::schema::{Attributes, Field, Format, Problem, Schema, Type};

pub(super) static ENTRIES: LazyLock<Type> = LazyLock::new(|| {
    let columns = vec![
        Field::new("nomatch", Type::Bool, "Leave it out of a wider entry.").default("0"),
        Field::new("comment", COMMENT, "A description."),
    ];
    Type::Keyed(Format::Pattern(r"[\w.:/-]+", "an address, a network or an alias"), columns)
});

/// Rows, by the one spelling of their address, network or alias.
pub(super) type Entries = BTreeMap<String, Value>;

#[derive(Clone, Default)]
pub struct Content {
    entries: Entries,
    /// Proxmox finds an entry only by its own spelling.
    spellings: BTreeMap<String, String>,
    digest: Option<String>,
    /// Read only if an entry names one.
    aliases: Rows,
}

pub(super) fn network(text: &str) -> Option<IpNet> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()
}

/// Proxmox clears the bits after the prefix.
fn fold(key: &str) -> String {
    network(key).map_or(key.to_lowercase(), |net| Format::Cidr.fold(&net.trunc().to_string()).into_owned())
}

fn keys(entries: &Value) -> impl Iterator<Item = &String> {
    entries.as_map().into_iter().flat_map(BTreeMap::keys)
}

/// The entry to write or, without a row, to remove next. The narrowest entry that holds an address decides, so writing
/// narrow ones first and then removing wide ones first changes an address only to what `want` makes it.
pub(super) fn next_edit<'a>(
    have: &'a Entries,
    want: &'a Entries,
    prefix: impl Fn(&str) -> u8,
) -> Option<(&'a str, Option<&'a Value>)> {
    let write = writes(have, want, &prefix).first().map(|(key, row)| (*key, Some(*row)));
    let surplus = have.keys().filter(|key| !want.contains_key(*key));
    write.or_else(|| surplus.min_by_key(|key| prefix(key)).map(|key| (key.as_str(), None)))
}

/// The entries to write: narrow ones first, and among equals the new ones.
fn writes<'a>(have: &Entries, want: &'a Entries, prefix: impl Fn(&str) -> u8) -> Vec<(&'a str, &'a Value)> {
    let differing = want.iter().filter(|(key, row)| have.get(*key).is_none_or(|old| !ENTRIES.same_row(row, old)));
    let mut writes: Vec<(&str, &Value)> = differing.map(|(key, row)| (key.as_str(), row)).collect();
    writes.sort_by_cached_key(|(key, _)| (Reverse(prefix(key)), have.contains_key(*key)));
    writes
}

fn path(name: &str) -> String {
    route!("/cluster/firewall/ipset/{}", name)
}

pub(super) fn refusal_of_secret(path: &str) -> Problem {
    Problem::new(path, format!("`{path}` cannot be sensitive: they go into URLs, which Proxmox and pxctl both log"))
}

/// Declared entries in their one spelling. Adds to `problems` what is wrong with them, at `path`.
pub(super) fn spell_entries(declared: &Entries, path: &str, owner: Owner, problems: &mut Vec<Problem>) -> Value {
    let mut entries = Entries::new();
    for (key, row) in declared {
        problems.extend(validate::comment(path, row.as_map().and_then(|row| row.get("comment")?.as_str())));
        let is_alias = names::address(key).is_some_and(|alias| alias.scope != "guest" || owner == Owner::Guest);
        let fault = match network(key) {
            None if !is_alias => "is no address, network or alias",
            Some(net) if net.prefix_len() == 0 => "is too wide for an IP set; set its two halves",
            _ if entries.insert(fold(key), row.clone()).is_some() => "is the same as another entry",
            _ => continue,
        };
        problems.push(Problem::new(path, format!("`{key}` {fault}")));
    }
    Value::map(entries)
}

impl Content {
    pub(super) async fn read(reader: &Reader, path: String) -> Result<Self> {
        let (reply, mut content) = (reader.get(path).await?, Self::default());
        for (spelling, json) in reply.rows().iter().filter_map(|json| Some((json.text("cidr")?, json))) {
            content.entries.insert(fold(spelling), row::row(&ENTRIES, json));
            content.spellings.insert(fold(spelling), spelling.to_owned());
            content.digest = json.text("digest").map(str::to_owned);
        }
        Ok(content)
    }

    /// The entries as an attribute, if there are any.
    pub(super) fn value(&self) -> Option<Value> {
        (!self.entries.is_empty()).then(|| Value::map(self.entries.clone()))
    }

    /// The next step that brings the set at `path` nearer to `wanted`. `of_alias` gives the prefix length of an alias.
    pub(super) fn step(&self, path: &str, wanted: &Entries, of_alias: impl Fn(&Named) -> Option<u8>) -> Option<Step> {
        let prefix = |key: &str| {
            network(key).map(|net| net.prefix_len()).or_else(|| of_alias(&names::address(key)?)).unwrap_or(0)
        };
        let (key, row) = next_edit(&self.entries, wanted, prefix)?;
        let Some(spelling) = self.spellings.get(key) else {
            // Proxmox refuses an entry that is there, so adding takes no digest and no read in between.
            let mut new = writes(&self.entries, wanted, prefix);
            new.truncate(new.iter().take_while(|(key, _)| !self.entries.contains_key(*key)).count());
            let label = if new.len() > 1 { format!("adding {} entries", new.len()) } else { format!("adding {key}") };
            let add = |(key, row)| Request::post(path).with("cidr", key).with_all(ENTRIES.write_row(row));
            return Step::of_additions(label, new.into_iter().map(add));
        };
        let (verb, method) = if row.is_some() { ("updating", Method::PUT) } else { ("removing", Method::DELETE) };
        let request = Request::new(method, format!("{path}/{}", escape(spelling)))
            .with_some("digest", self.digest.as_ref())
            .with_all(row.map(|row| ENTRIES.write_row(row)).unwrap_or_default());
        Some(Step::new(format!("{verb} {key}"), request))
    }
}

pub struct Sets;

#[async_trait]
impl Table<Content> for Sets {
    const ENDPOINT: Endpoint = Endpoint {
        id_case: IdCase::Ignored,
        reset: Reset::Blank,
        special: &["entries"],
        ..Endpoint::new("/cluster/firewall/ipset", "name")
    };

    fn schema() -> Schema {
        let fields = vec![
            name_field(),
            Field::new("comment", COMMENT, "A description."),
            Field::new("entries", ENTRIES.clone(), "All of its entries, by address, network or alias."),
            Lifecycle::field(),
        ];
        Schema::new("firewall_ipset", "A set of addresses, which rules name as `+name`.", fields)
    }

    /// A comment changes by renaming the set to the name that it has.
    fn request(method: Method, name: &str) -> Request {
        let post = Request::post(Self::ENDPOINT.path).with(Self::ENDPOINT.id, name);
        match method {
            Method::POST => post,
            Method::PUT => post.with("rename", name),
            _ => Request::new(method, path(name)).with("force", 1),
        }
    }

    fn locks() -> Vec<Lock> {
        vec![cluster_lock()]
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        let declared = attributes.value("entries");
        if declared.marks.is_secret() {
            return vec![refusal_of_secret("entries")];
        }
        let mut problems = Vec::from_iter(validate::comment("comment", attributes.text("comment")));
        let Some(declared) = declared.as_map() else { return problems };
        let entries = spell_entries(declared, "entries", Owner::Host, &mut problems);
        attributes.set("entries", entries);
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        let aliases = keys(attributes.value("entries")).filter_map(|key| names::address(key)?.key());
        Links { uses: aliases.collect(), ..Links::default() }
    }

    async fn enrich(reader: &Reader, query: &Query<'_>, _: &Rows, live: &mut Live) -> Result<Content> {
        let mut content = Content::read(reader, path(query.key.id())).await?;
        let declared = query.goal.desired().into_iter().flat_map(|desired| keys(desired.attributes.value("entries")));
        if reader.is_applying() && declared.chain(content.entries.keys()).any(|key| network(key).is_none()) {
            content.aliases = Aliases::rows(reader).await?;
        }
        if let Some(entries) = content.value() {
            live.attributes.set("entries", entries);
        }
        Ok(content)
    }

    async fn consequences(reader: &Reader, resource: &RestContext<'_, Content>, diff: &mut Diff) -> Result<()> {
        let Some((key, live)) = resource.key.zip(resource.live()).filter(|(_, live)| live.attributes.has("entries"))
        else {
            return Ok(());
        };
        let after = diff.outcome(&live.attributes).value("entries").clone();
        let is_emptied = !after.is_unknown() && keys(&after).next().is_none();
        // Proxmox drops what comes from the set `blacklist` without any rule naming it.
        let is_in_force = match key.id() {
            "blacklist" => is_emptied || resource.goal.destroys(),
            _ => is_emptied && !dependents::of(reader, key).await?.is_empty(),
        };
        if is_in_force {
            diff.lose("all of its entries, which the firewall goes by");
        }
        Ok(())
    }

    fn special(name: &str, resource: &RestContext<'_, Content>, diff: &Diff) -> Option<Step> {
        let (content, none) = (&resource.observed.extra, Entries::new());
        let wanted = diff.attribute("entries")?.after.as_ref().map_or(Some(&none), Value::as_map)?;
        let of_alias = |alias: &Named| Some(network(content.aliases.get(&alias.name)?.text("cidr")?)?.prefix_len());
        Some(content.step(&path(name), wanted, of_alias)?.writing("entries"))
    }

    async fn check(preflight: &mut Preflight<'_>, _: &RestContext<'_, Content>, diff: &Diff) -> Result<()> {
        let wanted = diff.attribute("entries").and_then(|attribute| attribute.after.as_ref());
        for alias in wanted.into_iter().flat_map(keys).filter_map(|key| names::address(key)).collect::<Vec<_>>() {
            alias.check(preflight, "entries".to_owned(), GuestNames::NONE, false).await?;
        }
        Ok(())
    }
}
