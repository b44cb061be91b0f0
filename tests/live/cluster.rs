//! The cluster under test, as its administrator reaches it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use reqwest::blocking::Client;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The value of `PXCTL_LIVE_NAME`, by NAME.
pub type Settings = std::collections::HashMap<String, String>;

#[derive(Debug)]
struct Pin(Vec<u8>, WebPkiSupportedAlgorithms);

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = Sha256::digest(leaf)[..] == self.0[..];
        is_pinned.then(ServerCertVerified::assertion).ok_or(Error::General("another fingerprint".into()))
    }

    fn verify_tls12_signature(&self, message: &[u8], leaf: &CertificateDer, by: &DigitallySignedStruct) -> Signed {
        verify_tls12_signature(message, leaf, by, &self.1)
    }

    fn verify_tls13_signature(&self, message: &[u8], leaf: &CertificateDer, by: &DigitallySignedStruct) -> Signed {
        verify_tls13_signature(message, leaf, by, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}

pub struct Cluster {
    pub settings: Settings,
    pub vmids: RangeInclusive<u32>,
    pub prefix: String,
    client: Client,
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        let need = |name: &str| settings.get(name).unwrap_or_else(|| panic!("PXCTL_LIVE_{name} is not set")).as_str();
        ["ENDPOINT", "TOKEN", "STORAGE"].into_iter().for_each(|name| _ = need(name));
        let vmids = need("VMIDS").split_once('-').and_then(|(low, high)| Some(low.parse().ok()?..=high.parse().ok()?));
        let vmids = vmids
            .filter(|vmids| vmids.clone().count() >= 4)
            .expect("PXCTL_LIVE_VMIDS: expected 4 or more, as in 9100-9109");
        let prefix = need("PREFIX").to_owned();
        let fits = (3..=5).contains(&prefix.len())
            && prefix.chars().all(|c| c.is_ascii_lowercase())
            && !prefix.starts_with("pve");
        assert!(fits, "PXCTL_LIVE_PREFIX: expected 3 to 5 lower-case letters that do not begin with pve");

        let provider = Arc::new(aws_lc_rs::default_provider());
        let fingerprint =
            hex::decode(need("FINGERPRINT").replace(':', "")).expect("PXCTL_LIVE_FINGERPRINT is no fingerprint");
        let pin = Pin(fingerprint, provider.signature_verification_algorithms);
        let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(pin)).with_no_client_auth();
        // Proxmox drops idle connections.
        let client =
            Client::builder().no_proxy().pool_max_idle_per_host(0).tls_backend_preconfigured(tls).build().unwrap();
        Self { settings, vmids, prefix, client }
    }

    /// Sends `METHOD PATH key=value …`, and waits for its task.
    pub fn try_call(&self, line: &str) -> Result<Value, String> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let params: Vec<_> = words[2..].iter().map(|pair| pair.split_once('=').unwrap()).collect();
        let url = format!("{}/api2/json{}", self.settings["ENDPOINT"].trim_end_matches('/'), words[1]);
        let request = self.client.request(words[0].parse().unwrap(), url);
        let request = if matches!(words[0], "POST" | "PUT") { request.form(&params) } else { request.query(&params) };
        let reply = request.header("Authorization", format!("PVEAPIToken={}", self.settings["TOKEN"])).send();
        let reply = reply.map_err(|error| format!("{line}: {error:?}"))?;
        if reply.status() != 200 {
            return Err(format!("{line}: {} {}", reply.status(), reply.text().unwrap_or_default()));
        }
        let data = reply.json::<Value>().map_err(|error| error.to_string())?["data"].take();
        while let Some(upid) = data.as_str().filter(|text| text.starts_with("UPID:")) {
            let task = self.try_call(&format!("GET /nodes/{}/tasks/{upid}/status", upid.split(':').nth(1).unwrap()))?;
            match task["exitstatus"].as_str() {
                None => std::thread::sleep(Duration::from_millis(200)),
                Some("OK") => break,
                Some(failure) => return Err(format!("{line}: {failure}")),
            }
        }
        Ok(data)
    }

    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        self.try_call(line).unwrap().as_array().unwrap().clone()
    }

    pub fn online_nodes(&self) -> Vec<String> {
        let online = self.rows("GET /nodes").into_iter().filter(|node| node["status"] == "online");
        let mut nodes: Vec<String> = online.map(|node| node["node"].as_str().unwrap().to_owned()).collect();
        nodes.sort();
        nodes
    }

    /// What there is in the range of VMIDs or under the prefix.
    pub fn occupants(&self) -> Vec<String> {
        let taken =
            self.vmids.clone().filter(|vmid| self.try_call(&format!("GET /cluster/nextid vmid={vmid}")).is_err());
        let mut found: Vec<String> = taken.map(|vmid| format!("VMID {vmid}")).collect();
        let listings = [
            ("/pools", "poolid"),
            ("/access/roles", "roleid"),
            ("/access/groups", "groupid"),
            ("/access/users", "userid"),
            ("/cluster/backup", "id"),
            ("/cluster/sdn/zones", "zone"),
            ("/cluster/sdn/vnets", "vnet"),
            ("/cluster/firewall/aliases", "name"),
            ("/cluster/firewall/groups", "group"),
        ];
        let interfaces = self.online_nodes().into_iter().map(|node| (format!("/nodes/{node}/network"), "iface"));
        for (path, id) in listings.map(|(path, id)| (path.to_owned(), id)).into_iter().chain(interfaces) {
            let rows = self.rows(&format!("GET {path}"));
            let names = rows.iter().filter_map(|row| row[id].as_str()).filter(|name| name.starts_with(&self.prefix));
            found.extend(names.map(|name| format!("{path}/{name}")));
        }
        found
    }
}
