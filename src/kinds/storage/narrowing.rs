//! What taking a node or a content type from a storage does to the guests and backup jobs that use it.

use crate::kinds::guest::usage;
use crate::kinds::{self, backup};
use crate::model::Key;
use crate::pve::Result;
use crate::resource::{Dependent, Diff, Hold, Reader, ResourceContext, TargetEvent};
use crate::schema::Attributes;

/// What an update takes away from a storage.
struct Narrowing<'a> {
    before: &'a Attributes,
    after: Attributes,
}

impl Narrowing<'_> {
    /// Whether the list at `path` loses `item`. An absent list has every item.
    fn drops(&self, path: &str, item: &str) -> bool {
        let has = |attributes: &Attributes| {
            attributes.value(path).as_items().is_none() || attributes.texts(path).contains(&item)
        };
        has(self.before) && !has(&self.after)
    }

    /// Whether a guest's volume of this name can no longer be used, by a VM or by a container.
    fn drops_volume(&self, name: &str, is_container: bool) -> bool {
        let content = match name.split_once('/') {
            Some((folder @ ("iso" | "snippets"), _)) => folder,
            _ if is_container => "rootdir",
            _ => "images",
        };
        self.drops("content", content)
    }
}

/// Adds to `diff` what the update of the storage at `key` loses and interrupts by narrowing it.
pub async fn add_costs(
    reader: &Reader,
    resource: &ResourceContext<'_>,
    (key, live): (&Key, &Attributes),
    diff: &mut Diff,
) -> Result<()> {
    let narrowing = Narrowing { before: live, after: diff.outcome(live) };
    let loses_node = resource.cluster.nodes.keys().any(|node| narrowing.drops("nodes", node));
    let loses_content = live.texts("content").iter().any(|content| narrowing.drops("content", content));
    if let Some(jobs) = kinds::by_name(backup::KIND).filter(|_| loses_node || narrowing.drops("content", "backup")) {
        jobs.add_referrer_costs(reader, resource, TargetEvent::Disabled, diff).await?;
    }
    if !loses_node && !loses_content {
        return Ok(());
    }
    let mut affected = Vec::new();
    let listed = |guest: &Dependent| resource.cluster.guests.get(&guest.key.vmid()?);
    if loses_node {
        let is_cut_off = |guest: &Dependent| listed(guest).is_some_and(|it| narrowing.drops("nodes", &it.node));
        affected.extend(usage::of_storage(reader, key, |_| true).await?.into_iter().filter(is_cut_off));
    }
    for is_container in [false, true].into_iter().filter(|_| loses_content) {
        let guests = usage::of_storage(reader, key, |name| narrowing.drops_volume(name, is_container)).await?;
        let is_of_type = |guest: &Dependent| listed(guest).is_some_and(|it| it.is_container == is_container);
        affected.extend(guests.into_iter().filter(is_of_type));
    }
    affected.retain(|guest| !matches!(guest.hold, Hold::Snapshot(_)));
    diff.interruption = usage::interruption(reader, resource, &affected, "the storage").await?;
    Ok(())
}
