//! The NoCloud ISO that carries raw cloud-init data.

use std::io::Cursor;

use async_trait::async_trait;
use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{InputEntry, InputTree, IsoImageWriter};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::seed::{PREFIX, RAW, iso_storage};
use super::{Guests, guest_of, slot_name};
use crate::kinds::{Case, Desired, Diff, Payload};
use crate::model::Value;
use crate::pve::{Content, Error, Meter, Outside, Result, Upload};
use crate::schema::{Leaves, is_within};

pub struct Seed {
    pub volid: String,
    files: Vec<(&'static str, String)>,
}

impl Seed {
    /// The ISO for the guest as it will be. Nothing while any of its inputs is unknown.
    pub fn of(kind: &Guests, case: &Case, desired: &Desired, diff: &Diff) -> Option<Self> {
        let (live, stated) = (case.live()?, &desired.leaves);
        let mut leaves = live.leaves.clone();
        for change in diff.leaves.iter().filter(|change| kind.option(&change.path).is_some()) {
            match &change.after {
                Some(value) if value.is_unknown() => return None,
                Some(value) => leaves.set(&change.path, value.clone()),
                None => leaves.retain(|path, _| !is_within(path, &change.path)),
            }
        }
        let hostname = leaves.text("name").unwrap_or_default();
        let network = network_config(&leaves).filter(|_| !stated.has(RAW[1]));
        // The name must not let anyone guess at the data, so it is made from the slow digests.
        let mut hash = Sha256::new();
        let mut files = Vec::new();
        for (path, file) in RAW.into_iter().zip(["user-data", "network-config", "vendor-data"]) {
            if let Some(text) = stated.get(path).map(Value::as_str) {
                hash.update(format!("{file} {}\n", case.digests.of_value(&Value::from(text?))));
                files.push((file, text?.to_owned()));
            }
        }
        hash.update(format!("{hostname}\n{network:?}"));
        let id = format!("{}-{}", guest_of(case)?.vmid, &hex::encode(hash.finalize())[..16]);
        files.extend((!stated.has(RAW[0])).then(|| ("user-data", "#cloud-config\n".to_owned())));
        files.extend(network.map(|text| ("network-config", text)));
        // JSON is YAML in which no value can be taken for another type.
        files.push(("meta-data", format!("{:#}\n", json!({ "instance-id": id, "local-hostname": hostname }))));
        Some(Self { volid: format!("{}:iso/{PREFIX}{id}.iso", iso_storage(stated)), files })
    }
}

/// The NICs' addresses as cloud-init's network configuration, version 1. Nothing if there are none.
fn network_config(leaves: &Leaves) -> Option<String> {
    let mut entries = Vec::new();
    for nic in leaves.slots("networks") {
        let text = |key: &str| leaves.text(&format!("{nic}.{key}"));
        let subnet = |(ip, gateway, version): (&str, &str, &str)| {
            Some(match (text(ip)?, text(gateway)) {
                ("dhcp", _) => json!({ "type": format!("dhcp{}", if version.is_empty() { "4" } else { version }) }),
                ("auto", _) => json!({ "type": "ipv6_slaac" }),
                (address, None) => json!({ "type": format!("static{version}"), "address": address }),
                (address, Some(gateway)) => {
                    json!({ "type": format!("static{version}"), "address": address, "gateway": gateway })
                }
            })
        };
        let subnets: Vec<_> = [("ip", "gw", ""), ("ip6", "gw6", "6")].into_iter().filter_map(subnet).collect();
        if !subnets.is_empty() {
            let (name, mac) = (slot_name(nic).replace("net", "eth"), text("mac").map(str::to_lowercase));
            entries.push(json!({ "type": "physical", "name": name, "mac_address": mac, "subnets": subnets }));
        }
    }
    let (servers, search) = (leaves.texts("cloud_init.nameservers"), leaves.text("cloud_init.search_domain"));
    if !entries.is_empty() && (!servers.is_empty() || search.is_some()) {
        entries.push(json!({ "type": "nameserver", "address": servers, "search": Vec::from_iter(search) }));
    }
    (!entries.is_empty()).then(|| format!("{:#}\n", json!({ "version": 1, "config": entries })))
}

#[async_trait]
impl Payload for Seed {
    async fn prepare(&self, _: &Outside, meter: Meter) -> Result<Upload> {
        let entries = self.files.iter().map(|(name, text)| InputEntry::file(*name, text.as_bytes())).collect();
        let options = IsoFormatOptions {
            volume_name: "cidata".to_owned(),
            system_id: None,
            volume_set_id: None,
            publisher_id: None,
            preparer_id: None,
            application_id: None,
            sector_size: 2048,
            path_separator: PathSeparator::ForwardSlash,
            features: CreationFeatures::extensions(),
            strict_charset: false,
        };
        let mut image = Cursor::new(Vec::new());
        IsoImageWriter::create(&mut image, InputTree::new(PathSeparator::ForwardSlash, entries), options)
            .map_err(|error| Error::other(format!("cannot build the cloud-init ISO: {error}")))?;
        let name = self.volid.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Upload { name, content: Content::Memory(image.into_inner().into()), meter })
    }
}
