//! Who names an alias, an IP set or a security group. No listing says, so every rule list that the caller may see is read.

use std::collections::{BTreeSet, HashMap};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::host;
use super::names::{self, CLUSTER, GROUP, SET};
use super::rule::{self, List};
use crate::kinds::{Reader, User};
use crate::model::Key;
use crate::pve::{JsonExt, Result, escape, route};

/// A list of rules, or of a set's entries.
#[derive(Clone)]
struct Holder {
    key: Key,
    path: String,
}

impl Holder {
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
        let (guest, mut keys) = (self.key.vmid().and(self.path.strip_suffix("/rules")), BTreeSet::new());
        for named in all {
            if !named.is_of_guest(reader, guest).await? {
                keys.extend(named.key());
            }
        }
        Ok(keys)
    }
}

async fn survey(reader: &Reader) -> Result<HashMap<Key, Vec<Holder>>> {
    let cluster = if reader.is_applying() { reader.relist().await? } else { reader.cluster() };
    let hosts = [None].into_iter().chain(cluster.online_nodes().map(Some));
    let mut holders: Vec<Holder> =
        hosts.map(|node| Holder { key: host::key(node), path: format!("{}/rules", host::base(node)) }).collect();
    holders.extend(cluster.guests.iter().map(|(vmid, guest)| Holder {
        key: Key::guest(*vmid),
        path: route!(
            "/nodes/{}/{}/{}/firewall/rules",
            guest.node,
            if guest.is_container { "lxc" } else { "qemu" },
            vmid
        ),
    }));
    for (sort, folder) in [(GROUP, "groups"), (SET, "ipset")] {
        let holder =
            |name: String| Holder { key: sort.key(&name), path: format!("{CLUSTER}/{folder}/{}", escape(&name)) };
        holders.extend(sort.list(reader, CLUSTER).await?.into_iter().flatten().map(holder));
    }
    let read = |holder: Holder| async move { holder.read(reader).await.map(|keys| (holder, keys)) };
    let (mut replies, mut index) = (stream::iter(holders).map(read).buffered(64), HashMap::<_, Vec<_>>::new());
    while let Some((holder, keys)) = replies.try_next().await? {
        keys.into_iter().for_each(|key| index.entry(key).or_default().push(holder.clone()));
    }
    Ok(index)
}

/// Those that name the object at `key`.
pub async fn of(reader: &Reader, key: &Key) -> Result<Vec<User>> {
    let user = |holder: &Holder| {
        let path = match holder.key.vmid() {
            Some(_) => "firewall.rules",
            None if holder.path.starts_with(&format!("{CLUSTER}/ipset/")) => "entries",
            None => "rules",
        };
        User::new(holder.key.clone(), key.clone()).through(path)
    };
    let find = |freshness| async move {
        let index = reader.of_all_guests("firewall users", freshness, survey(reader)).await?;
        Ok(index.get(key).into_iter().flatten().map(user).collect())
    };
    reader.confirmed(find).await
}
