//! Finding the live objects that an import or an export is about.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::engine::doctor::ADVISED_PREFIX;
use crate::engine::sensitive::Sensitive;
use crate::engine::{Error, Result};
use crate::kinds;
use crate::model::{Address, Key};
use crate::plan::Records;
use crate::pve::Cluster;
use crate::resource::export::Omission;
use crate::resource::{AnyKind, Desired, Goal, ImportPolicy, Live, Observation, Query, Reader, RequiredPrivileges};
use crate::schema::Shape;

/// How many objects are read at once. The client has its own limit on requests, so this only bounds memory.
pub const AT_ONCE: usize = 128;
const MOST_IDS_LISTED: usize = 12;

/// Which of a cluster's objects are meant.
pub enum Scope {
    Object { kind: &'static dyn AnyKind, key: Key },
    Search(Search),
}

/// Every object of some kinds that passes a filter.
pub struct Search {
    /// If none is named, each kind's [`ImportPolicy`] decides.
    pub kinds: Vec<&'static dyn AnyKind>,
    pub filter: Option<Box<dyn Filter>>,
}

/// Narrows a search. It displays as the user gave it.
pub trait Filter: fmt::Display {
    /// Whether the cluster's listing already shows that an object does not pass, which spares reading it.
    fn rules_out(&self, cluster: &Cluster, key: &Key) -> bool;

    /// Whether an object passes.
    fn admits(&self, kind: &dyn AnyKind, live: &Live) -> bool;

    /// Whether anything on this node could pass.
    fn admits_node(&self, node: &str) -> bool;
}

/// An object that has been read.
pub struct Found {
    pub kind: &'static dyn AnyKind,
    pub key: Key,
    pub live: Arc<Live>,
    /// The addresses that it should get, best first, if it comes with a name.
    pub preferred: Vec<Address>,
    /// The sensitive attributes that were taken out of `live`.
    pub withheld: Vec<String>,
    /// The write-only attributes that Terraform gave it, by their paths.
    pub secrets: Vec<(&'static str, String)>,
}

/// Something that was asked for and is left out.
pub struct Skipped {
    pub what: String,
    pub why: String,
}

impl Found {
    pub(super) fn skipped(&self, why: String) -> Skipped {
        Skipped { what: format!("{} {}", self.kind.name(), self.key.id()), why }
    }

    /// The name which people know it by.
    pub(super) fn name(&self) -> Option<&str> {
        self.kind.capabilities().name_in(&self.live.attributes)
    }

    /// Whether it is the caller's account or what grants that rights, or one that the doctor advised for any stack.
    fn is_own_access(&self, caller: &str) -> bool {
        let user = caller.split('!').next().unwrap_or(caller);
        let is_ours = |name: &str| name == caller || name == user || name.starts_with(ADVISED_PREFIX);
        self.kind.accounts(&self.key, &self.live).iter().any(|name| is_ours(name))
    }
}

/// What looking for objects has come to.
#[derive(Default)]
pub struct Findings {
    pub found: Vec<Found>,
    pub skipped: Vec<Skipped>,
    /// The instances of Terraform's that are covered by a block with another key than their own, with that key.
    pub covered: Vec<(String, Key)>,
}

impl Findings {
    /// Takes whatever the stack knows as sensitive out of each object that `gets_a_block`.
    pub fn withhold(&mut self, sensitive: &Sensitive, gets_a_block: impl Fn(&Key) -> bool) {
        for found in &self.found {
            sensitive.learn(&found.key, &found.live);
        }
        for found in self.found.iter_mut().filter(|found| gets_a_block(&found.key)) {
            found.withheld = sensitive.withhold(found.kind, &found.key, Arc::make_mut(&mut found.live));
        }
    }
}

/// What is at a key.
pub enum Lookup {
    Found(Found),
    Unreadable(String),
    Absent,
}

pub async fn look_up(reader: &Reader, records: &Records, kind: &'static dyn AnyKind, key: &Key) -> Result<Lookup> {
    look_up_for(reader, kind, &Query { key, goal: Goal::Mark, record: records.at(key) }).await
}

pub async fn look_up_for(reader: &Reader, kind: &'static dyn AnyKind, query: &Query<'_>) -> Result<Lookup> {
    Ok(match kind.observe(reader, query).await? {
        Observation::Present(live) => {
            let (preferred, withheld, secrets) = Default::default();
            Lookup::Found(Found { kind, key: query.key.clone(), live, preferred, withheld, secrets })
        }
        Observation::Blocked(reason) | Observation::Unavailable { reason, .. } => Lookup::Unreadable(reason),
        Observation::Absent(_) => Lookup::Absent,
    })
}

/// For each object, what its kind cannot export.
pub async fn omissions(reader: &Reader, found: impl IntoIterator<Item = &Found>) -> Result<Vec<Vec<Omission>>> {
    let reads = stream::iter(found).map(|found| found.kind.omissions(reader, &found.key, &found.live));
    Ok(reads.buffered(AT_ONCE).try_collect().await?)
}

fn sorted(mut keys: Vec<Key>) -> Vec<Key> {
    keys.sort_by(|a, b| (a.number(), a).cmp(&(b.number(), b)));
    keys
}

impl Scope {
    /// `declared` has the instances of the manifests, each with its key if that is declared.
    pub(in crate::engine) async fn find(
        &self,
        reader: &Reader,
        records: &Records,
        declared: &[(Desired, Option<Key>)],
    ) -> Result<Findings> {
        let (kind, key) = match self {
            Self::Object { kind, key } => (*kind, key),
            Self::Search(search) => return search.run(reader, records, declared).await,
        };
        match look_up(reader, records, kind, key).await? {
            Lookup::Found(found) => Ok(Findings { found: vec![found], ..Findings::default() }),
            Lookup::Unreadable(why) => Err(Error::failed(why)),
            Lookup::Absent => {
                let error = Error::failed(format!("there is no {} {}", kind.name(), key.id()));
                let keys = sorted(kind.list(reader).await?);
                let ids: Vec<&str> = keys.iter().take(MOST_IDS_LISTED).map(Key::id).collect();
                Err(if ids.is_empty() { error } else { error.hint(format!("there are {}", ids.join(", "))) })
            }
        }
    }
}

impl Search {
    /// Whether it names no kind and has no filter. What the manifests declare then counts too, whatever its kind.
    pub fn is_of_whole_cluster(&self) -> bool {
        self.kinds.is_empty() && self.filter.is_none()
    }

    /// Whether it lists the objects of `kind`.
    pub fn covers(&self, kind: &dyn AnyKind) -> bool {
        match &self.kinds[..] {
            [] if self.filter.is_some() => kind.capabilities().import == ImportPolicy::EvenWhenFiltered,
            [] => kind.capabilities().import != ImportPolicy::OnRequest && !RequiredPrivileges::are_wide_for(kind),
            named => named.iter().any(|named| named.name() == kind.name()),
        }
    }

    /// The keys of a kind that it covers. What cannot be listed goes into `skipped`.
    async fn list(&self, kind: &dyn AnyKind, reader: &Reader, skipped: &mut Vec<Skipped>) -> Result<Vec<Key>> {
        let keys = match kind.list(reader).await {
            Err(error) if self.kinds.is_empty() && error.is_forbidden() => {
                skipped.push(Skipped { what: format!("every {}", kind.name()), why: error.to_string() });
                return Ok(Vec::new());
            }
            keys => keys?,
        };
        // The cluster lists the guests of an offline node, and nothing else that is there.
        if kind.schema().shape() == Shape::PerNode {
            let cluster = reader.cluster();
            for node in cluster.nodes.keys().filter(|node| cluster.is_offline(node)) {
                if self.filter.as_ref().is_none_or(|filter| filter.admits_node(node)) {
                    let what = format!("every {} on {node}", kind.name());
                    skipped.push(Skipped { what, why: format!("node {node} is offline") });
                }
            }
        }
        Ok(keys)
    }

    async fn run(&self, reader: &Reader, records: &Records, declared: &[(Desired, Option<Key>)]) -> Result<Findings> {
        let cluster = reader.cluster();
        let filter = self.filter.as_deref();
        let mut findings = Findings::default();
        let mut wanted = Vec::new();
        for kind in kinds::remote() {
            let mut keys = if self.covers(kind) {
                self.list(kind, reader, &mut findings.skipped).await?
            } else if self.is_of_whole_cluster() {
                let of_kind = declared.iter().filter(|(desired, _)| desired.address.kind == kind.name());
                Vec::from_iter(of_kind.filter_map(|(_, key)| key.clone()).collect::<BTreeSet<_>>())
            } else {
                continue;
            };
            keys.retain(|key| !filter.is_some_and(|filter| filter.rules_out(&cluster, key)));
            wanted.extend(sorted(keys).into_iter().map(|key| (kind, key)));
        }
        let lookups = stream::iter(&wanted).map(|(kind, key)| look_up(reader, records, *kind, key));
        let lookups: Vec<Lookup> = lookups.buffered(AT_ONCE).try_collect().await?;
        let is_declared = |key: &Key| declared.iter().any(|(_, own)| own.as_ref() == Some(key));
        for ((kind, key), lookup) in wanted.iter().zip(lookups) {
            match lookup {
                Lookup::Found(found) if filter.is_some_and(|filter| !filter.admits(*kind, &found.live)) => {}
                Lookup::Found(found) if found.is_own_access(reader.user()) && !is_declared(key) => {
                    let why = "pxctl itself may depend on it, so it is taken only by its ID";
                    findings.skipped.push(found.skipped(why.to_owned()));
                }
                Lookup::Found(found) => findings.found.push(found),
                Lookup::Unreadable(why) => {
                    findings.skipped.push(Skipped { what: format!("{} {}", kind.name(), key.id()), why });
                }
                Lookup::Absent => {}
            }
        }
        match filter {
            Some(filter) if findings.found.is_empty() && findings.skipped.is_empty() => {
                Err(Error::failed(format!("nothing matches {filter}")))
            }
            _ => Ok(findings),
        }
    }
}
