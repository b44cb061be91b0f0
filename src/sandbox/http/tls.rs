//! The cluster's root CA, and the server certificate that it signs.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sha2::{Digest, Sha256};
use tokio_rustls::TlsAcceptor;

use crate::sandbox::generate::colon_hex;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::node_settings::Certificate;

pub const AUTHORITY: &str = "pve-root-ca.pem";
pub const CERTIFICATE: &str = "pve-ssl.pem";
const KEY: &str = "pve-ssl.key";

/// Gives the cluster certificates unless it has them, and returns its acceptor and the fingerprint that it serves.
pub fn set_up(cluster: &mut Cluster, address: IpAddr) -> io::Result<(TlsAcceptor, String)> {
    if cluster.certificates.is_empty() {
        for (name, pem) in issue(address).map_err(io::Error::other)? {
            cluster.certificates.insert(name.to_owned(), pem);
        }
    }
    let pem = |name: &str| cluster.certificates.get(name).map_or("", String::as_str);
    let acceptor = acceptor(pem(CERTIFICATE), pem(KEY)).map_err(|error| {
        io::Error::new(io::ErrorKind::InvalidData, format!("the sandbox's certificate is damaged: {error}"))
    })?;
    Ok((acceptor, served_fingerprint(cluster, cluster.contacted_node()).unwrap_or_default()))
}

/// A certificate that was captured has no key, and cannot be served.
fn custom<'a>(cluster: &'a Cluster, node: &str) -> Option<&'a Certificate> {
    cluster.nodes.get(node)?.settings.certificate.as_ref().filter(|custom| !custom.key.is_empty())
}

/// The acceptor for a new connection to `node`, if that has a certificate of its own.
pub fn custom_acceptor(cluster: &Cluster, node: &str) -> Option<TlsAcceptor> {
    custom(cluster, node).and_then(|custom| acceptor(&custom.chain, &custom.key).ok())
}

pub fn served_fingerprint(cluster: &Cluster, node: &str) -> Option<String> {
    fingerprint(custom(cluster, node).map(|custom| &custom.chain).or(cluster.certificates.get(CERTIFICATE))?)
}

pub fn fingerprint(pem: &str) -> Option<String> {
    CertificateDer::from_pem_slice(pem.as_bytes()).ok().map(|certificate| colon_hex(&Sha256::digest(certificate)))
}

pub fn acceptor(chain: &str, key: &str) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(Arc::new(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?).into())
}

/// The CA's key is dropped once it has signed, so trusting the CA means trusting this one certificate.
fn issue(address: IpAddr) -> Result<[(&'static str, String); 3], rcgen::Error> {
    let new_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    authority.distinguished_name.push(DnType::CommonName, "pxctl sandbox CA");
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    if !address.is_unspecified() && !names.contains(&address.to_string()) {
        names.push(address.to_string());
    }
    let mut server = CertificateParams::new(names)?;
    server.distinguished_name.push(DnType::CommonName, "pxctl sandbox");
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    let certificate = server.signed_by(&key, &authority)?;
    Ok([(AUTHORITY, authority.pem()), (CERTIFICATE, certificate.pem()), (KEY, key.serialize_pem())])
}
