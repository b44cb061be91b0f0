//! Choosing the VMID that a manifest leaves open.

use std::collections::BTreeSet;

use super::observe::is_free;
use crate::model::Key;
use crate::pve::{Error, JsonExt, Result};
use crate::resource::Reader;

const HIGHEST_VMID: u32 = 999_999_999;

/// The lowest free VMID above `after` in the stack's range, or else in the datacenter's.
pub async fn free_vmid(reader: &Reader, after: Option<u32>, reserved: &BTreeSet<Key>) -> Result<u32> {
    let datacenter = async {
        let options = reader.get("/cluster/options").await.unwrap_or_default();
        let bound = |name: &str| options.get("next-id")?.integer(name)?.try_into().ok();
        // The bounds may be hidden from the caller, but the lowest free ID within them is not.
        let lowest = reader.get("/cluster/nextid").await?.as_text().and_then(|text| text.parse().ok());
        Ok(lowest.or(bound("lower")).unwrap_or(100)
            ..=bound("upper").map_or(HIGHEST_VMID, |upper: u32| upper.saturating_sub(1)))
    };
    let range = match &reader.vmid_range {
        Some(range) => range.clone(),
        None => (*reader.once("VMID range", datacenter).await?).clone(),
    };
    let cluster = reader.cluster();
    for vmid in after.map_or(0, |vmid| vmid + 1).max(*range.start())..=*range.end() {
        if !cluster.guests.contains_key(&vmid) && !reserved.contains(&Key::guest(vmid)) && is_free(reader, vmid).await?
        {
            return Ok(vmid);
        }
    }
    Err(Error::other(format!(
        "no VMID in the range {}-{} is free; widen `cluster.vmid_range`",
        range.start(),
        range.end()
    )))
}
