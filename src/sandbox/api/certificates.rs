//! The certificates of nodes: the sandbox's own, an uploaded one, or one that a simulated authority issues.

use std::net::Ipv4Addr;

use rcgen::{CertificateParams, DnType, KeyPair};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::Name;

use super::acme::{Order, accounts};
use super::call::{Answer, Call, data, list, nothing, sparse};
use super::router::{Route, delete, get, post};
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::http::tls;
use crate::sandbox::jobs::{Job, JobOutcome};
use crate::sandbox::state::Cluster;
use crate::sandbox::state::node_settings::Certificate;

const FIRST_END: &str = "-----END CERTIFICATE-----";

pub fn routes() -> Vec<Route> {
    let writes = [
        post("/nodes/{node}/certificates/custom", upload).takes("!certificates key force:bool restart:bool"),
        delete("/nodes/{node}/certificates/custom", remove).takes("restart:bool"),
        post("/nodes/{node}/certificates/acme/certificate", order).takes("force:bool"),
    ];
    let writes = writes.into_iter().map(|route| route.needs("/nodes/{node}", "Sys.Modify"));
    writes.chain([get("/nodes/{node}/certificates/info", info)]).collect()
}

/// What Proxmox says of a custom chain, which is only ever about its first certificate.
fn describe(chain: &str) -> Option<Value> {
    let der = CertificateDer::from_pem_slice(chain.as_bytes()).ok()?;
    let content = x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate;
    let one_line = |name: &Name| name.0.iter().map(|part| format!("/{part}")).collect::<String>();
    let spelt = |name: GeneralName| match name {
        GeneralName::DnsName(name) => Some(name.to_string()),
        GeneralName::IpAddress(bytes) => Some(Ipv4Addr::from(<[u8; 4]>::try_from(bytes.as_bytes()).ok()?).to_string()),
        _ => None,
    };
    let names = content.get::<SubjectAltName>().ok()?.map(|(_, names)| names.0).unwrap_or_default();
    Some(json!({
        "filename": "pveproxy-ssl.pem",
        "fingerprint": tls::fingerprint(chain),
        "pem": format!("{}{FIRST_END}\n", chain.split_once(FIRST_END)?.0),
        "subject": one_line(&content.subject),
        "issuer": one_line(&content.issuer),
        "san": Value::from_iter(names.into_iter().filter_map(spelt)),
        "notbefore": content.validity.not_before.to_unix_duration().as_secs(),
        "notafter": content.validity.not_after.to_unix_duration().as_secs(),
    }))
}

/// All nodes share the sandbox's certificate, but each lists its own name in it, as Proxmox's nodes do.
fn info(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let own = [tls::AUTHORITY, tls::CERTIFICATE].into_iter().filter_map(|name| {
        let pem = cluster.certificates.get(name)?;
        let names = (name == tls::CERTIFICATE).then(|| ["127.0.0.1", "localhost", call.node()]);
        Some(sparse(json!({ "filename": name, "fingerprint": tls::fingerprint(pem), "pem": pem, "san": names })))
    });
    let custom = cluster.reach(call.node())?.settings.certificate.as_ref();
    let captured = |chain: &str| cluster.captured_rows(&call.path)?.iter().find(|row| row["pem"] == chain).cloned();
    list(own.chain(custom.and_then(|custom| captured(&custom.chain).or_else(|| describe(&custom.chain)))))
}

/// Nothing may stand between the sections or after them.
fn is_strict_pem(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut lines = text.lines().skip_while(|line| !line.starts_with("-----BEGIN "));
    lines.next().is_some() && lines.all(|line| line.starts_with("-----") || line.chars().all(is_digit))
}

fn install(cluster: &mut Cluster, call: &Call, new: Certificate) -> Result<()> {
    let slot = &mut cluster.settings_mut(call.node())?.certificate;
    refuse_if!(slot.is_some() && !call.flag("force"), "Custom certificate file exists but force flag is not set.");
    // A copy does not have the key that its original would use.
    let fits = new.key.is_empty() || tls::acceptor(&new.chain, &new.key).is_ok();
    refuse_if!(!fits, "Setting certificate files failed - key does not match the certificate (chain)");
    *slot = Some(new);
    Ok(())
}

fn upload(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    if let Some(name) = ["certificates", "key"].into_iter().find(|it| call.get(it).is_some_and(|it| !is_strict_pem(it)))
    {
        return Err(Error::parameter(name, "invalid format - not a valid PEM-formatted string.\n"));
    }
    let present = cluster.reach(call.node())?.settings.certificate.as_ref().map(|custom| custom.key.as_str());
    let key = call.get("key").or(present).map(str::to_owned);
    let key =
        key.ok_or_else(|| Error::parameter("key", "Attempted to upload custom certificate without (existing) key."))?;
    install(cluster, call, Certificate { chain: call.text("certificates").to_owned(), key })?;
    data(describe(call.text("certificates")))
}

fn remove(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    cluster.settings_mut(call.node())?.certificate = None;
    nothing()
}

/// It signs itself, and does not expire.
fn issue(domains: Vec<String>) -> std::result::Result<Certificate, rcgen::Error> {
    let mut params = CertificateParams::new(domains)?;
    params.distinguished_name.push(DnType::CommonName, "pxctl sandbox ACME");
    let key = KeyPair::generate()?;
    Ok(Certificate { chain: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

fn order(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let settings = &cluster.reach(call.node())?.settings;
    if settings.certificate.is_some() && !call.flag("force") {
        return Err(Error::parameter("force", "Custom certificate exists but 'force' is not set."));
    }
    let Order { account, domains } = Order::of(cluster, &settings.options)?;
    refuse_if!(domains.is_empty(), "ACME domain list in node configuration is missing!");
    let own = call.clone();
    let job = Job::new(move |cluster| {
        let has_account = accounts::STORE.get(cluster, &account).is_some();
        refuse_if!(!has_account, "ACME account config file '{account}' does not exist.");
        let issued = issue(domains.into_keys().collect()).map_err(|error| failure!("{error}"))?;
        install(cluster, &own, issued).map(|()| JobOutcome::default())
    });
    Ok(Answer::Task(job.task(call.node(), "acmenewcert", "")))
}
