//! The VMIDs and names that the suite may use.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

#[derive(Clone, Deserialize, Serialize)]
pub struct Bounds {
    pub vmids: RangeInclusive<u32>,
    pub prefix: String,
}

impl Bounds {
    pub fn parse(vmids: &str, prefix: &str) -> Self {
        let vmids = vmids.split_once('-').and_then(|(low, high)| Some(low.parse().ok()?..=high.parse().ok()?));
        let vmids = vmids.filter(|vmids| vmids.clone().count() >= 4);
        let fits = (3..=5).contains(&prefix.len())
            && prefix.chars().all(|c| c.is_ascii_lowercase())
            && !prefix.starts_with("pve");
        assert!(fits, "PXCTL_LIVE_PREFIX: expected 3 to 5 lower-case letters that do not begin with pve");
        Self { vmids: vmids.expect("PXCTL_LIVE_VMIDS: expected 4 or more, as in 9100-9109"), prefix: prefix.to_owned() }
    }

    /// Whether a word of this name, path or volume ID begins with the prefix, or is one of the VMIDs.
    pub fn cover(&self, name: &str) -> bool {
        let is_in_range = |word: &str| word.parse().is_ok_and(|vmid| self.vmids.contains(&vmid));
        // A bond's name has to be `bondN`, so it is numbered by a VMID.
        let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
        words.any(|word| word.starts_with(&self.prefix) || is_in_range(word.trim_start_matches("bond")))
    }
}
