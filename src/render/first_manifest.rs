//! The manifest that `init` writes.

use std::collections::BTreeSet;

use super::style::safe;
use crate::engine::init::{ClusterAddress, Site};
use crate::manifest::{Draft, Format};
use crate::pve::NodeOffer;

/// A comment names so many nodes, storages or bridges.
const MOST_NAMED: usize = 6;

const ABOUT_CLUSTER: &str = "# The token is not here: pxctl reads it from PXCTL_TOKEN.";
const ABOUT_GUEST: &str = "# An empty VM to start from. It gets a free VMID. `pxctl explain vm` lists its attributes.";

/// What a first manifest says besides its guest. Without an address it is for the sandbox.
pub struct Preamble<'a> {
    pub format: Format,
    pub stack: &'a str,
    pub address: Option<&'a ClusterAddress>,
}

impl Preamble<'_> {
    /// The whole manifest, with a guest if it has a site.
    pub fn manifest(&self, found: Option<(&Site, &[NodeOffer])>) -> String {
        let sign = if self.format == Format::Yaml { ":" } else { " =" };
        let mut paragraphs = vec![format!("stack{sign} {}\n", self.text(self.stack))];
        paragraphs.extend(self.address.map(|address| self.cluster(address)));
        if let Some((site, offers)) = found {
            paragraphs.extend([findings(site, offers), self.guest(site)]);
        }
        paragraphs.join("\n")
    }

    fn text(&self, text: &str) -> String {
        Draft::Text(text.to_owned()).inline(self.format)
    }

    fn cluster(&self, ClusterAddress { endpoint, fingerprints }: &ClusterAddress) -> String {
        let mut entries = vec![("endpoint", self.text(endpoint))];
        match &fingerprints[..] {
            [] => {}
            [only] => entries.push(("fingerprint", self.text(only))),
            all => {
                let list = Draft::List(all.iter().cloned().map(Draft::Text).collect());
                entries.push(("fingerprint", list.inline(self.format)));
            }
        }
        match self.format {
            Format::Yaml => format!("{ABOUT_CLUSTER}\ncluster:\n{}", self.lines("  ", &entries)),
            Format::Hcl => format!("{ABOUT_CLUSTER}\ncluster {{\n{}}}\n", self.lines("  ", &entries)),
        }
    }

    fn guest(&self, Site { node, storage, bridge }: &Site) -> String {
        let settings = [
            ("node", self.text(node)),
            ("state", self.text("stopped")),
            ("cores", "1".to_owned()),
            ("memory", self.text("1G")),
        ];
        let map = |entries: &[(&str, &str)]| {
            let entry = |(key, value): &(&str, &str)| ((*key).to_owned(), Draft::Text((*value).to_owned()));
            Draft::Map(entries.iter().map(entry).collect()).inline(self.format)
        };
        let mut parts = vec![("disks", ("scsi0", map(&[("storage", storage), ("size", "8G")])))];
        parts.extend(bridge.as_ref().map(|bridge| ("networks", ("net0", map(&[("bridge", bridge)])))));
        let part = |(name, slot)| match self.format {
            Format::Yaml => format!("    {name}:\n{}", self.lines("      ", &[slot])),
            Format::Hcl => format!("\n  {name} = {{\n{}  }}\n", self.lines("    ", &[slot])),
        };
        let parts: String = parts.into_iter().map(part).collect();
        match self.format {
            Format::Yaml => format!("{ABOUT_GUEST}\nvm:\n  first:\n{}{parts}", self.lines("    ", &settings)),
            Format::Hcl => format!("{ABOUT_GUEST}\nvm \"first\" {{\n{}{parts}}}\n", self.lines("  ", &settings)),
        }
    }

    fn lines(&self, indent: &str, entries: &[(&str, String)]) -> String {
        let width = entries.iter().map(|(key, _)| key.len()).max().unwrap_or(0);
        let line = |(key, value): &(&str, String)| match self.format {
            Format::Yaml => format!("{indent}{key}: {value}\n"),
            Format::Hcl => format!("{indent}{key:width$} = {value}\n"),
        };
        entries.iter().map(line).collect()
    }
}

/// Comments on what else there is to choose from.
fn findings(site: &Site, offers: &[NodeOffer]) -> String {
    let here = || offers.iter().filter(|offer| offer.node == site.node);
    let node = safe(&site.node);
    format!(
        "# Nodes: {}\n# Storages for disks on {node}: {}\n# Bridges on {node}: {}\n",
        listed(offers.iter().map(|offer| &offer.node).collect()),
        listed(here().flat_map(|offer| &offer.storages).collect()),
        listed(here().flat_map(|offer| &offer.bridges).collect()),
    )
}

fn listed(names: BTreeSet<&String>) -> String {
    let first = names.iter().take(MOST_NAMED).map(safe).collect::<Vec<_>>().join(", ");
    match names.len() {
        0 => "none that the token may use".to_owned(),
        1..=MOST_NAMED => first,
        all => format!("{first} and {} more", all - MOST_NAMED),
    }
}
