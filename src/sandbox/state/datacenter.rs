//! What the datacenter's options mean for the rest of the cluster.

use std::ops::Range;

use super::Cluster;
use crate::sandbox::generate;
use crate::sandbox::text::property;

pub const DEFAULT_MAC_PREFIX: &str = "BC:24:11";

/// The VMIDs that a value of `next-id` offers.
pub fn next_id_range(next_id: &str) -> Range<u32> {
    let bound = |name| property(next_id, name).and_then(|bound| bound.parse().ok());
    bound("lower").unwrap_or(100)..bound("upper").unwrap_or(1_000_000)
}

impl Cluster {
    /// One of the datacenter's options, or empty if it is unset.
    pub fn datacenter_option(&self, key: &str) -> &str {
        self.datacenter.get(key).map_or("", String::as_str)
    }

    pub fn mac_prefix(&self) -> &str {
        self.datacenter.get("mac_prefix").map_or(DEFAULT_MAC_PREFIX, String::as_str)
    }

    pub fn new_mac(&self) -> String {
        generate::mac(self.mac_prefix())
    }
}
