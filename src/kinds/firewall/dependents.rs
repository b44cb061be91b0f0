//! Who names an alias, an IP set or a security group. No listing says, so every rule list that the caller may see is read.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::names::{self, ALIAS, CLUSTER, GROUP, SET};
use super::rule::{self, List};
use super::{host, of_vnet};
use crate::kinds::names::SDN_VNET;
use crate::model::{Key, KindName};
use crate::pve::{Cluster, JsonExt, Result, escape, route};
use crate::resource::{Dependent, Reader};

/// A list of rules, or of a set's entries.
#[derive(Clone)]
struct Holder {
    key: Key,
    path: String,
    /// The attribute that has it.
    attribute: &'static str,
}

impl Holder {
    /// Where its guest's own aliases and sets are.
    fn guest_firewall(&self) -> Option<&str> {
        let end = self.path.rfind("/firewall/").filter(|_| self.key.vmid().is_some())?;
        Some(&self.path[..end + "/firewall".len()])
    }

    /// The sets of its guest, whose entries can name the cluster's aliases.
    async fn own_sets(self, reader: &Reader) -> Result<Vec<Self>> {
        let Some(base) = self.guest_firewall() else { return Ok(Vec::new()) };
        let names = match SET.list(reader, base).await {
            Err(error) if error.is_missing() => None,
            names => names?,
        };
        let set = |name| Self {
            key: self.key.clone(),
            path: format!("{base}/ipset/{}", escape(name)),
            attribute: "firewall.ipsets",
        };
        Ok(names.into_iter().flatten().map(set).collect())
    }

    /// The keys of the cluster's objects that it names.
    async fn read(&self, reader: &Reader) -> Result<BTreeSet<Key>> {
        let reply = match reader.get(&self.path).await {
            Err(error) if error.is_missing() || error.is_forbidden() => return Ok(BTreeSet::new()),
            reply => reply?,
        };
        let rules = List::new(self.path.clone(), &reply).rules;
        let in_rules = rules.iter().flat_map(|rule| names::of_rule(&rule::params(rule))).map(|(_, named)| named);
        let in_entries = reply.rows().iter().filter_map(|entry| names::address(entry.text("cidr")?));
        let all: Vec<_> = in_rules.chain(in_entries).collect();
        let (guest, mut keys) = (self.guest_firewall(), BTreeSet::new());
        for named in all {
            if !named.is_of_guest(reader, guest).await? {
                keys.extend(named.key());
            }
        }
        Ok(keys)
    }
}

async fn survey(reader: &Reader, with_guest_sets: bool) -> Result<HashMap<Key, Vec<Holder>>> {
    let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
    let list = |key, base: String, attribute| Holder { key, path: format!("{base}/rules"), attribute };
    let hosts = [None].into_iter().chain(cluster.online_nodes().map(Some));
    let mut holders: Vec<Holder> = hosts.map(|node| list(host::key(node), host::base(node), "rules")).collect();
    holders.extend(cluster.guests.iter().map(|(vmid, guest)| {
        let api = if guest.is_container { "lxc" } else { "qemu" };
        list(Key::guest(*vmid), route!("/nodes/{}/{}/{}/firewall", guest.node, api, vmid), "firewall.rules")
    }));
    if cluster.version >= of_vnet::SINCE {
        let vnets = reader.query("/cluster/sdn/vnets", "running", 1).await?;
        let names = vnets.rows().iter().filter_map(|vnet| vnet.text("vnet"));
        holders.extend(names.map(|name| list(Key::new(SDN_VNET, name), of_vnet::base(name), "firewall.rules")));
    }
    if with_guest_sets {
        let reads: Vec<_> = holders.iter().cloned().map(|holder| holder.own_sets(reader)).collect();
        holders.extend(stream::iter(reads).buffered(64).try_concat().await?);
    }
    for (sort, folder, attribute) in [(GROUP, "groups", "rules"), (SET, "ipset", "entries")] {
        let holder = |name: String| Holder {
            key: sort.key(&name),
            path: format!("{CLUSTER}/{folder}/{}", escape(&name)),
            attribute,
        };
        holders.extend(sort.list(reader, CLUSTER).await?.into_iter().flatten().map(holder));
    }
    let read = |holder: Holder| async move { holder.read(reader).await.map(|keys| (holder, keys)) };
    let (mut replies, mut index) = (stream::iter(holders).map(read).buffered(64), HashMap::<_, Vec<_>>::new());
    while let Some((holder, keys)) = replies.try_next().await? {
        keys.into_iter().for_each(|key| index.entry(key).or_default().push(holder.clone()));
    }
    Ok(index)
}

/// Whether rules can name an object of this kind. Proxmox would delete one from under them.
pub fn is_named_by_rules(kind: &KindName) -> bool {
    [ALIAS, SET, GROUP].iter().any(|sort| sort.key("").kind() == kind)
}

/// Why the rules that name an object cannot all be read now.
pub fn doubt(cluster: &Cluster, key: &Key) -> Option<String> {
    let node = cluster.nodes.keys().find(|node| cluster.is_offline(node))?;
    Some(format!("node {node} is offline, and rules there might name {}", key.id()))
}

/// Those that name the object at `key`.
pub async fn of(reader: &Reader, key: &Key) -> Result<Vec<Dependent>> {
    let user = |holder: &Holder| Dependent::new(holder.key.clone(), key.clone()).through(holder.attribute);
    let is_alias = *key == ALIAS.key(key.id());
    let find = |freshness| async move {
        let name = if is_alias { "users of firewall aliases" } else { "users of firewall sets and groups" };
        let index = reader.of_all_guests(name, freshness, survey(reader, is_alias)).await?;
        Ok(index.get(key).into_iter().flatten().map(user).collect())
    };
    reader.confirmed(find).await
}
