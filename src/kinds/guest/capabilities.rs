//! What the engine can do with guests: find them by their markers, and pick their VMIDs and nodes.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::index::GuestIndex;
use super::{GuestType, Guests, placement};
use crate::model::{Address, Key, Record};
use crate::pve::{Cluster, Result};
use crate::resource::{Allocator, Desired, MarkerSearch, Placed, Placement, Reader, Search};

#[async_trait]
impl MarkerSearch for Guests {
    async fn find(&self, reader: &Reader, stack: &str, address: &Address) -> Result<Search> {
        let index = GuestIndex::take(reader).await?;
        let unread = index.unread.iter().copied().map(Key::guest).collect();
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

    fn is_listed(&self, cluster: &Cluster, key: &Key) -> bool {
        key.vmid().is_some_and(|vmid| cluster.guests.contains_key(&vmid))
    }

    fn is_displaced(&self, cluster: &Cluster, key: &Key) -> bool {
        let listed = key.vmid().and_then(|vmid| cluster.guests.get(&vmid));
        listed.is_some_and(|listed| GuestType::of(listed.is_container) != self.guest_type)
    }
}

#[async_trait]
impl Allocator for Guests {
    async fn allocate(&self, reader: &Reader, after: Option<&Key>, reserved: &BTreeSet<Key>) -> Result<Key> {
        placement::free_vmid(reader, after.and_then(Key::vmid), reserved).await.map(Key::guest)
    }
}

#[async_trait]
impl Placement for Guests {
    fn place_alone(&self, desired: &mut Desired, node: Option<&str>) -> bool {
        placement::stay(desired, node).is_some()
    }

    async fn place_group(
        &self,
        reader: &Reader,
        group: &mut [(&mut Desired, Option<&str>)],
        placed: &mut Placed,
    ) -> Result<()> {
        self.spread(reader, group, placed).await
    }
}
