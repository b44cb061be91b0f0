//! Where HA will take a guest whose own `ha` changes.

use super::moves::Layout;
use super::{Placement, group, rule};
use crate::kinds::{Case, Diff, Reader};
use crate::pve::Result;

/// A running guest may be moved or stopped when it joins HA, gets another group, or begins to fail back.
pub async fn foresee_move(reader: &Reader, case: &Case<'_>, vmid: u32, diff: &mut Diff) -> Result<()> {
    let matters = ["ha.enabled", "ha.group", "ha.failback"].iter().any(|path| diff.touches(path));
    let Some(live) = case.live().filter(|_| matters) else { return Ok(()) };
    let leaves = diff.outcome(&live.leaves);
    if leaves.flag("ha.enabled") != Some(true) {
        return Ok(());
    }
    let constraints = match Placement::read(reader).await? {
        Placement::Unknown => return Ok(()),
        Placement::Rules => rule::constraints(reader, case.cluster, None).await?,
        Placement::Groups(groups) => match leaves.text("ha.group").and_then(|name| groups.get(name)) {
            Some(row) => Vec::from_iter(group::constraint(row, vmid, case.cluster)),
            None if leaves.has("ha.group") && case.cluster.guests.get(&vmid).is_some_and(|it| it.is_container) => {
                let why = format!("HA may restart container {vmid} on another node, since its group is new");
                diff.interruption.get_or_insert(why);
                return Ok(());
            }
            None => return Ok(()),
        },
    };
    let before = Layout::read(reader, case.cluster, &[vmid]).await?.with(constraints);
    let mut after = before.clone();
    after.set_failback(vmid, leaves.flag("ha.failback") != Some(false));
    after.foresee(&before, &[vmid], diff);
    Ok(())
}
