//! The NoCloud ISO that carries raw cloud-init data.

use std::io::Cursor;

use async_trait::async_trait;
use hadris_iso::read::PathSeparator;
use hadris_iso::write::options::{CreationFeatures, IsoFormatOptions};
use hadris_iso::write::{InputEntry, InputTree, IsoImageWriter};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::cloud_init::{PREFIX, RAW, file_name, is_raw};
use super::cloud_init_account::Account;
use super::config::static_address;
use super::{GuestContext, GuestQuery, Guests, cloud_init_storage, guest_of, slot_name};
use crate::model::Value;
use crate::pve::{Content, Error, ExternalServers, JsonExt, ProgressReporter, Result, Upload, route};
use crate::resource::{Desired, Diff, Payload, Reader};
use crate::schema::{Attributes, is_within};

pub struct Iso {
    pub volid: String,
    id: String,
    user_data: Option<String>,
    account: Account,
    /// All but the user data.
    files: Vec<(&'static str, String)>,
}

/// A node's DNS settings. As with Proxmox's own drive, a VM gets them unless it has its own.
#[derive(Clone, Default)]
pub struct Resolver {
    servers: Vec<String>,
    search: Option<String>,
}

impl Resolver {
    /// Empty unless an apply may need them. The plan has refused a VM that cannot do without what the caller may not read.
    pub async fn read(reader: &Reader, query: &GuestQuery<'_>, node: &str) -> Result<Self> {
        let builds =
            query.goal.desired().is_some_and(|desired| is_raw(&desired.attributes) && !desired.attributes.has(RAW[1]));
        if !builds || !reader.is_applying() {
            return Ok(Self::default());
        }
        let read = async {
            let reply = match reader.get(route!("/nodes/{}/dns", node)).await {
                Err(error) if error.is_forbidden() => return Ok(Self::default()),
                reply => reply?,
            };
            let text = |key: &str| reply.text(key).map(str::to_owned);
            Ok(Self {
                servers: ["dns1", "dns2", "dns3"].into_iter().filter_map(text).collect(),
                search: text("search"),
            })
        };
        Ok((*reader.once(&format!("DNS of {node}"), read).await?).clone())
    }

    /// Whether a VM with these attributes, declared over those `present`, would have no DNS server but the node's.
    pub fn is_needed(declared: &Attributes, present: Option<&Attributes>) -> bool {
        let any = |test: &dyn Fn(&Attributes) -> bool| test(declared) || present.is_some_and(test);
        let is_static = |attributes: &Attributes| {
            ["ipv4", "ipv6"].iter().any(|attribute| static_address(attributes, attribute).is_some())
        };
        !declared.has(RAW[1]) && any(&is_static) && !any(&|attributes| attributes.has("cloud_init.nameservers"))
    }
}

impl Iso {
    /// The ISO for the guest as it will be. Nothing while any of its inputs is unknown.
    pub fn of(kind: &Guests, resource: &GuestContext, desired: &Desired, diff: &Diff) -> Option<Self> {
        let (live, guest, declared) = (resource.live()?, guest_of(resource)?, &desired.attributes);
        let mut attributes = live.attributes.clone();
        for change in diff.attributes.iter().filter(|change| kind.option(&change.path).is_some()) {
            match &change.after {
                Some(value) if value.is_unknown() => return None,
                Some(value) => attributes.set(&change.path, value.clone()),
                None => attributes.retain(|path, _| !is_within(path, &change.path)),
            }
        }
        let hostname = attributes.text("name").unwrap_or_default();
        let network = |resolver: &Resolver| network_config(&attributes, resolver).filter(|_| !declared.has(RAW[1]));
        // The name must not let anyone guess at the data, so it is made from the slow digests.
        let mut hash = Sha256::new();
        let mut files = Vec::new();
        for (path, file) in RAW.into_iter().zip(["user-data", "network-config", "vendor-data"]) {
            if let Some(text) = declared.get(path).map(Value::as_str) {
                hash.update(format!("{file} {}\n", resource.digests.of_value(&Value::from(text?))));
                if path != RAW[0] {
                    files.push((file, text?.to_owned()));
                }
            }
        }
        let account = Account::of(declared);
        hash.update(account.identity(resource.digests)?);
        // A new ID repeats the first boot, so it follows only what is declared, and nothing of the node.
        hash.update(format!("{hostname}\n{:?}", network(&Resolver::default())));
        let id = format!("{}-{}", guest.vmid, &hex::encode(hash.finalize())[..16]);
        files.extend(network(&guest.resolver).map(|text| ("network-config", text)));
        // JSON is YAML in which no value can be taken for another type.
        files.push(("meta-data", format!("{:#}\n", json!({ "instance-id": id, "local-hostname": hostname }))));
        let name = format!("{PREFIX}{id}.iso");
        Some(Self {
            volid: format!("{}:iso/{name}", cloud_init_storage::choose(resource, desired, diff, &name)),
            id,
            user_data: declared.text(RAW[0]).map(str::to_owned),
            account,
            files,
        })
    }
}

/// The NICs' addresses as cloud-init's network configuration, version 1. Returns `None` if there are none.
fn network_config(attributes: &Attributes, node: &Resolver) -> Option<String> {
    let mut entries = Vec::new();
    for nic in attributes.slots("networks") {
        let text = |key: &str| attributes.text(&format!("{nic}.{key}"));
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
    let mut servers = attributes.texts("cloud_init.nameservers");
    if servers.is_empty() {
        servers.extend(node.servers.iter().map(String::as_str));
    }
    let search = attributes.text("cloud_init.search_domain").or(node.search.as_deref());
    if !entries.is_empty() && (!servers.is_empty() || search.is_some()) {
        entries.push(json!({ "type": "nameserver", "address": servers, "search": Vec::from_iter(search) }));
    }
    (!entries.is_empty()).then(|| format!("{:#}\n", json!({ "version": 1, "config": entries })))
}

#[async_trait]
impl Payload for Iso {
    async fn prepare(&self, _: &ExternalServers, report_progress: ProgressReporter) -> Result<Upload> {
        let user_data = ("user-data", self.account.user_data(self.user_data.as_deref(), &self.id)?);
        let files = [&user_data].into_iter().chain(&self.files);
        let entries = files.map(|(name, text)| InputEntry::file(*name, text.as_bytes())).collect();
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
        let name = file_name(&self.volid).to_owned();
        Ok(Upload { name, content: Content::Memory(image.into_inner().into()), report_progress })
    }
}
