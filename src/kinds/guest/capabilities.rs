//! What the engine can do with guests: find them by their markers, restart them, and pick their VMIDs and nodes.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::index::GuestIndex;
use super::{GuestMemory, GuestType, Guests, placement, successor, vmid};
use crate::model::{Address, Key, KindMemory, Record};
use crate::pve::{Cluster, Result, Upid};
use crate::resource::{
    Allocator, Desired, GroupMember, Marker, MarkerSearch, Placed, Placement, Reader, Restarts, Search,
};
use crate::schema::{Attributes, Problem};

#[async_trait]
impl MarkerSearch for Guests {
    async fn find(&self, reader: &Reader, stack: &str, address: &Address) -> Result<Search> {
        let index = GuestIndex::take(reader).await?;
        let cluster = reader.cluster();
        // What a removed node has left will never run again, so a new guest cannot be its duplicate.
        let may_return =
            |vmid: &u32| cluster.guests.get(vmid).is_none_or(|it| !cluster.removed_nodes.contains(&it.node));
        let unread = index.unread.iter().copied().filter(may_return).map(Key::guest).collect();
        Ok(Search { found: index.marked(stack, address).map(Key::guest), unread })
    }

    async fn find_unmarked(&self, reader: &Reader, record: &Record) -> Result<Option<Key>> {
        self.with_hardware_of(reader, record).await
    }

    async fn find_namesake(
        &self,
        reader: &Reader,
        stack: &str,
        desired: &Desired,
        record: Option<&Record>,
    ) -> Result<Option<Key>> {
        self.namesake(reader, stack, desired, record).await
    }

    async fn issued(&self, reader: &Reader) -> Result<Vec<(Key, Marker)>> {
        let index = GuestIndex::take(reader).await?;
        let issued = index.markers.iter().filter(|(_, marker)| marker.issued_for.is_some());
        Ok(issued.map(|(vmid, marker)| (Key::guest(*vmid), marker.clone())).collect())
    }

    fn is_creation(&self, task: &Upid) -> bool {
        let kinds = self.guest_type.pick(["qmcreate", "qmclone", "qmrestore"], ["vzcreate", "vzclone", "vzrestore"]);
        kinds.contains(&task.kind.as_str())
    }

    fn half_made(&self) -> KindMemory {
        KindMemory::encode(&GuestMemory { owed_up: true, ..GuestMemory::default() })
    }

    fn is_listed(&self, cluster: &Cluster, key: &Key) -> bool {
        key.vmid().is_some_and(|vmid| cluster.guests.contains_key(&vmid))
    }

    fn is_displaced(&self, cluster: &Cluster, key: &Key) -> bool {
        let listed = key.vmid().and_then(|vmid| cluster.guests.get(&vmid));
        listed.is_some_and(|listed| GuestType::of(listed.is_container) != self.guest_type)
    }
}

impl Restarts for Guests {
    fn request(&self, memory: &mut KindMemory) {
        memory.edit(|memory: &mut GuestMemory| memory.restart_wanted = true);
    }
}

#[async_trait]
impl Allocator for Guests {
    async fn allocate(&self, reader: &Reader, after: Option<&Key>, reserved: &BTreeSet<Key>) -> Result<Key> {
        vmid::free_vmid(reader, after.and_then(Key::vmid), reserved).await.map(Key::guest)
    }

    fn exclusive(&self, attributes: &Attributes) -> Vec<Problem> {
        successor::exclusive(attributes)
    }
}

#[async_trait]
impl Placement for Guests {
    fn place_alone(&self, desired: &mut Desired, node: Option<&str>) -> bool {
        placement::stay(desired, node).is_some()
    }

    async fn place_group(&self, reader: &Reader, group: &mut [GroupMember<'_>], placed: &mut Placed) -> Result<()> {
        self.spread(reader, group, placed).await
    }

    fn listed_on(&self, cluster: &Cluster, node: &str) -> Vec<Key> {
        let own = cluster
            .guests
            .iter()
            .filter(|(_, it)| it.node == node && GuestType::of(it.is_container) == self.guest_type);
        own.map(|(vmid, _)| Key::guest(*vmid)).collect()
    }

    fn restrict_to_move(&self, desired: &mut Desired) {
        self.keep_only_move(desired);
    }
}
