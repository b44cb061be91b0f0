//! The network cards of the guests that run, as they are in force.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::transition::vlans;
use crate::kinds::guest::usage;
use crate::model::Key;
use crate::pve::{Json, JsonExt, Request, Result, route};
use crate::resource::Reader;
use crate::schema::Properties;

/// How many guests a message names.
const MOST_NAMED: usize = 5;

#[derive(Clone)]
pub struct Nic {
    pub vmid: u32,
    /// A bridge or a vnet.
    pub bridge: String,
    /// The VLANs that it is limited to. Empty if it passes any.
    vlans: BTreeSet<u32>,
}

impl Nic {
    fn parse(vmid: u32, row: &Json) -> Option<Self> {
        row.text("key")?.strip_prefix("net")?.parse::<u8>().ok()?;
        let properties = Properties::parse(row.text("value")?, "");
        let words = ["tag", "trunks"].into_iter().filter_map(|key| properties.get(key)).flat_map(|it| it.split(';'));
        Some(Self { vmid, bridge: properties.get("bridge")?.to_owned(), vlans: vlans(words) })
    }

    pub fn uses_any(&self, vlans: &BTreeSet<u32>) -> bool {
        self.vlans.is_empty() || !self.vlans.is_disjoint(vlans)
    }
}

async fn read(reader: &Reader, node: &str) -> Result<Arc<Vec<Nic>>> {
    let read = async {
        let mut guests = Vec::new();
        // A node's own lists are current, which the cluster's listing is not.
        for api in ["qemu", "lxc"] {
            let rows = reader.index(Request::get(route!("/nodes/{}/{}", node, api)), "vmid").await?;
            let running = rows.iter().filter(|(_, row)| row.text("status") == Some("running"));
            guests.extend(running.filter_map(|(vmid, _)| Some((api, vmid.parse::<u32>().ok()?))));
        }
        let of_guest = |(api, vmid): (&str, u32)| {
            let path = route!("/nodes/{}/{}/{}/pending", node, api, vmid);
            async move {
                match reader.get(path).await {
                    // It has left the node since the list was read.
                    Err(error) if error.is_missing() => Ok(Vec::new()),
                    reply => reply.map(|it| it.rows().iter().filter_map(|row| Nic::parse(vmid, row)).collect()),
                }
            }
        };
        let reads: Vec<_> = guests.into_iter().map(of_guest).collect();
        stream::iter(reads).buffered(64).try_concat().await
    };
    reader.per_plan(&format!("running NICs of {node}"), read).await
}

/// Those on `node`, without the `spared` guests'.
pub async fn nics(reader: &Reader, node: &str, spared: &HashSet<Key>) -> Result<Vec<Nic>> {
    let nics = read(reader, node).await?;
    Ok(nics.iter().filter(|nic| !spared.contains(&Key::guest(nic.vmid))).cloned().collect())
}

/// Says whom `cause` cuts off. Guests that the caller cannot see are unknown, not absent.
pub async fn cut_off(reader: &Reader, cause: &str, vmids: &BTreeSet<u32>) -> Result<Option<String>> {
    if vmids.is_empty() {
        let sees_all = usage::sees_all_guests(reader).await?;
        let doubt = format!("{cause} may cut off guests that {} cannot see, for lack of VM.Audit", reader.user());
        return Ok((!sees_all).then_some(doubt));
    }
    let named: Vec<String> = vmids.iter().take(MOST_NAMED).map(|vmid| Key::guest(*vmid).to_string()).collect();
    let more = if vmids.len() > MOST_NAMED { format!(" and {} more", vmids.len() - MOST_NAMED) } else { String::new() };
    Ok(Some(format!("{cause} cuts off {}{more}", named.join(", "))))
}
