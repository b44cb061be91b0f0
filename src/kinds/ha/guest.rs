//! Where HA will take a guest whose own `ha` changes.

use super::moves::Layout;
use super::{Placement, group, rule};
use crate::pve::Result;
use crate::resource::{Diff, Reader, ResourceContext};

/// A running guest may be moved or stopped when it joins HA, gets another group, or begins to fail back.
pub async fn foresee_move(reader: &Reader, resource: &ResourceContext<'_>, vmid: u32, diff: &mut Diff) -> Result<()> {
    let matters = ["ha.enabled", "ha.group", "ha.failback"].iter().any(|path| diff.touches(path));
    let Some(live) = resource.live().filter(|_| matters) else { return Ok(()) };
    let attributes = diff.outcome(&live.attributes);
    if attributes.flag("ha.enabled") != Some(true) {
        return Ok(());
    }
    let constraints = match Placement::read(reader).await? {
        Placement::Unknown => return Ok(()),
        Placement::Rules => rule::constraints(reader, resource.cluster, None).await?,
        Placement::Groups(groups) => match attributes.text("ha.group").and_then(|name| groups.get(name)) {
            Some(row) => Vec::from_iter(group::constraint(row, vmid, resource.cluster)),
            None if attributes.has("ha.group")
                && resource.cluster.guests.get(&vmid).is_some_and(|it| it.is_container) =>
            {
                let why = format!("HA may restart container {vmid} on another node, since its group is new");
                diff.interruption.get_or_insert(why);
                return Ok(());
            }
            None => return Ok(()),
        },
    };
    let before = Layout::read(reader, resource.cluster, &[vmid]).await?.with(constraints);
    let mut after = before.clone();
    after.set_failback(vmid, attributes.flag("ha.failback") != Some(false));
    after.foresee(&before, &[vmid], diff);
    Ok(())
}
