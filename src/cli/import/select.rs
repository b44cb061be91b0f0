//! Finding the live objects that a command line names.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::cli::args::Filter;
use crate::cli::doctor::ADVISED;
use crate::cli::failure::{Failure, Result};
use crate::cli::sensitive::Sensitive;
use crate::kinds;
use crate::model::{Address, Key, nearest};
use crate::plan::Records;
use crate::pve::Cluster;
use crate::render::safe;
use crate::resource::export::Omission;
use crate::resource::{Desired, Goal, ImportPolicy, Kind, Live, Observation, Proof, Query, Reader};
use crate::schema::Shape;

const NO_KIND: &str = "pxctl has no kind for the rest, such as realms, replication jobs and notifications.\n";
/// The client has its own limit on requests. This only bounds memory.
pub const AT_ONCE: usize = 128;

pub struct Found {
    pub kind: &'static dyn Kind,
    pub key: Key,
    pub live: Arc<Live>,
    /// The addresses that it should get, best first, if it comes with a name.
    pub wishes: Vec<Address>,
    /// The sensitive attributes that were taken out of `live`.
    pub withheld: Vec<String>,
}

/// Takes out of the objects that `get_a_block` whatever the stack knows as sensitive.
pub fn withhold(sensitive: &Sensitive, found: &mut [Found], get_a_block: impl Fn(&Key) -> bool) {
    found.iter().for_each(|found| sensitive.learn(&found.key, &found.live));
    for found in found.iter_mut().filter(|found| get_a_block(&found.key)) {
        found.withheld = sensitive.withhold(found.kind, &found.key, Arc::make_mut(&mut found.live));
    }
}

pub struct Skipped {
    pub what: String,
    pub why: String,
}

impl Skipped {
    pub fn of(found: &Found, why: String) -> Self {
        Self { what: format!("{} {}", found.kind.name(), found.key.id()), why }
    }
}

pub struct Selection {
    /// Empty if none is named.
    kinds: Vec<&'static dyn Kind>,
    key: Option<Key>,
    filter: Filter,
}

fn kind(name: &str) -> Result<&'static dyn Kind> {
    kinds::by_name(name).ok_or_else(|| {
        Failure::new(format!("there is no kind `{name}`; the kinds are {}", kinds::names().join(", ")))
            .hints(nearest(name, kinds::names()).map(|name| format!("did you mean `{name}`?")))
    })
}

/// The object, or why it cannot be had. Nothing if it is not there.
pub async fn look(
    reader: &Reader,
    records: &Records,
    kind: &'static dyn Kind,
    key: &Key,
) -> Result<Option<std::result::Result<Found, String>>> {
    Ok(match kind.observe(reader, &Query { key, goal: Goal::Mark, record: records.at(key) }).await? {
        Observation::Present(live) => {
            Some(Ok(Found { kind, key: key.clone(), live, wishes: Vec::new(), withheld: Vec::new() }))
        }
        Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Some(Err(reason)),
        Observation::Absent(_) => None,
    })
}

/// For each object, what its kind cannot export.
pub async fn omissions(reader: &Reader, found: impl IntoIterator<Item = &Found>) -> Result<Vec<Vec<Omission>>> {
    let reads = stream::iter(found).map(|found| found.kind.omissions(reader, &found.key, &found.live));
    Ok(reads.buffered(AT_ONCE).try_collect().await?)
}

fn sorted(mut keys: Vec<Key>) -> Vec<Key> {
    keys.sort_by(|a, b| (a.vmid(), a).cmp(&(b.vmid(), b)));
    keys
}

/// Whether it is the caller's account or what grants that rights, or one that `doctor` advised for any stack.
fn is_own_access(Found { kind, key, live, .. }: &Found, caller: &str) -> bool {
    let user = caller.split('!').next().unwrap_or(caller);
    let is_ours = |name: &str| name == caller || name == user || name.starts_with(ADVISED);
    match kind.name() {
        "user" | "role" | "api_token" => is_ours(key.id()),
        "acl" => ["roles", "users", "tokens"].iter().flat_map(|path| live.attributes.texts(path)).any(is_ours),
        _ => false,
    }
}

impl Filter {
    fn narrows(&self) -> bool {
        !(self.pools.is_empty() && self.tags.is_empty() && self.nodes.is_empty())
    }

    /// By what the cluster's listing says of a guest, which spares reading it.
    fn rules_out(&self, cluster: &Cluster, key: &Key) -> bool {
        let misses = |wanted: &[String], value: Option<&String>| {
            !wanted.is_empty() && value.is_none_or(|it| !wanted.contains(it))
        };
        let listed = key.vmid().and_then(|vmid| cluster.guests.get(&vmid));
        listed.is_some_and(|it| misses(&self.nodes, Some(&it.node)) || misses(&self.pools, it.pool.as_ref()))
    }

    fn admits(&self, Found { kind, live, .. }: &Found) -> bool {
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
}

impl Selection {
    pub fn new(name: Option<&str>, id: Option<&str>, filter: &Filter) -> Result<Self> {
        let names: Vec<&str> = name.into_iter().chain(filter.kinds.iter().map(String::as_str)).collect();
        names.iter().try_for_each(|name| kind(name).map(drop))?;
        let kinds: Vec<_> = kinds::all().filter(|kind| names.contains(&kind.name())).collect();
        let key = kinds.first().zip(id).map(|(kind, id)| {
            kind.key(id).ok_or_else(|| match kind.capabilities().proof() == Proof::Marker {
                true => Failure::new(format!("`{id}` is not a VMID, which is a number from 100")),
                false => Failure::new(format!("`{id}` is not the ID of any {}", kind.name()))
                    .hint(format!("`pxctl import {} --all` shows their IDs before it asks", kind.name())),
            })
        });
        Ok(Self { key: key.transpose()?, kinds, filter: filter.clone() })
    }

    fn covers(&self, kind: &dyn Kind) -> bool {
        match &self.kinds[..] {
            [] if self.filter.narrows() => kind.capabilities().import == ImportPolicy::EvenWhenFiltered,
            [] => kind.capabilities().import != ImportPolicy::OnRequest,
            named => named.iter().any(|named| named.name() == kind.name()),
        }
    }

    /// A line about what was not looked for, or about finding nothing.
    pub fn remark(&self, found: usize) -> String {
        let on_request = kinds::all().filter(|kind| kind.capabilities().import == ImportPolicy::OnRequest);
        let on_request: Vec<&str> = on_request.map(|kind| kind.name()).collect();
        let nothing = if found == 0 { "These credentials see nothing to export.\n" } else { "" };
        match self.kinds.is_empty() && !self.filter.narrows() {
            true => format!("{nothing}Left out unless named with --kind: {}.\n{NO_KIND}", on_request.join(", ")),
            false => nothing.to_owned(),
        }
    }

    /// Without a kind, what the manifests declare counts too, whatever its kind.
    pub async fn find(
        &self,
        reader: &Reader,
        records: &Records,
        declared: &[(Desired, Option<Key>)],
    ) -> Result<(Vec<Found>, Vec<Skipped>)> {
        if let Some((kind, key)) = self.kinds.first().zip(self.key.as_ref()) {
            return Ok((vec![one(reader, records, *kind, key).await?], Vec::new()));
        }
        let (cluster, mut wanted, mut skipped) = (reader.cluster(), Vec::new(), Vec::new());
        let is_whole = self.kinds.is_empty() && !self.filter.narrows();
        for kind in kinds::all() {
            let named = declared.iter().filter(|(desired, _)| is_whole && desired.address.kind == kind.name());
            let keys = match self.covers(kind) {
                false => named.filter_map(|(_, key)| key.clone()).collect::<HashSet<_>>().into_iter().collect(),
                true => match kind.list(reader).await {
                    Err(error) if self.kinds.is_empty() && error.is_forbidden() => {
                        skipped.push(Skipped { what: format!("every {}", kind.name()), why: error.to_string() });
                        continue;
                    }
                    keys => keys?,
                },
            };
            // The cluster lists the guests of an offline node, and nothing else that is there.

            if self.covers(kind) && kind.schema().shape() == Shape::PerNode {
                let asked = |node: &&String| self.filter.nodes.is_empty() || self.filter.nodes.contains(node);
                for node in cluster.nodes.keys().filter(|node| cluster.is_offline(node)).filter(asked) {
                    let what = format!("every {} on {node}", kind.name());
                    skipped.push(Skipped { what, why: format!("node {node} is offline") });
                }
            }
            wanted.extend(
                sorted(keys).into_iter().filter(|key| !self.filter.rules_out(&cluster, key)).map(|key| (kind, key)),
            );
        }
        let looks = stream::iter(&wanted).map(|(kind, key)| look(reader, records, *kind, key));
        let mut found = Vec::new();
        for ((kind, key), observation) in wanted.iter().zip(looks.buffered(AT_ONCE).try_collect::<Vec<_>>().await?) {
            match observation {
                Some(Ok(object))
                    if is_own_access(&object, reader.user())
                        && !declared.iter().any(|(_, it)| it.as_ref() == Some(key)) =>
                {
                    let why = "pxctl itself may depend on it, so it is taken only by its ID".to_owned();
                    skipped.extend(self.filter.admits(&object).then(|| Skipped::of(&object, why)));
                }
                Some(Ok(object)) => found.extend(Some(object).filter(|object| self.filter.admits(object))),
                Some(Err(why)) => skipped.push(Skipped { what: format!("{} {}", kind.name(), key.id()), why }),
                None => {}
            }
        }
        if found.is_empty() && skipped.is_empty() && self.filter.narrows() {
            let Filter { pools, tags, nodes, .. } = &self.filter;
            let flags = [("pool", pools), ("tag", tags), ("node", nodes)].into_iter().filter(|(_, it)| !it.is_empty());
            let flags: Vec<String> =
                flags.map(|(flag, values)| format!("--{flag} {}", safe(values.join(",")))).collect();
            return Err(Failure::new(format!("nothing matches {}", flags.join(" "))));
        }
        Ok((found, skipped))
    }
}

async fn one(reader: &Reader, records: &Records, kind: &'static dyn Kind, key: &Key) -> Result<Found> {
    if let Some(observation) = look(reader, records, kind, key).await? {
        return observation.map_err(Failure::new);
    }
    let keys = sorted(kind.list(reader).await?);
    let ids: Vec<&str> = keys.iter().take(12).map(Key::id).collect();
    let failure = Failure::new(format!("there is no {} {}", kind.name(), key.id()));
    Err(failure.hints((!ids.is_empty()).then(|| format!("there are {}", ids.join(", ")))))
}
