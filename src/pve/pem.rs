//! A certificate chain and its key, as people have them in files.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use sha2::{Digest, Sha256};

use super::tls::format_fingerprint;

/// A certificate, and those of the authorities between it and a root.
pub struct Chain {
    leaf: CertificateDer<'static>,
    authorities: Vec<CertificateDer<'static>>,
}

/// What is wrong with a PEM text. Each message follows the name of what holds that text, and quotes none of it.
#[derive(Debug, thiserror::Error)]
pub enum PemFault {
    #[error("holds a private key, which has to be kept apart as `key`")]
    HoldsKey,
    #[error("holds no PEM certificate that pxctl could connect to")]
    NoCertificate,
    #[error("holds no PEM private key without a passphrase")]
    NoKey,
    #[error("is not the key of the first certificate")]
    OtherKey,
    #[error("is too weak or of a type that pxctl could not connect to; use RSA of 2048 bits or more, ECDSA or Ed25519")]
    UnusableKey,
}

/// One section, in the strict form that Proxmox asks for.
fn section(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----", lines.join("\n"))
}

impl Chain {
    pub fn parse(text: &str) -> Result<Self, PemFault> {
        if text.contains("PRIVATE KEY-----") {
            return Err(PemFault::HoldsKey);
        }
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
        let mut all = all.map_err(|_| PemFault::NoCertificate)?.into_iter();
        let leaf = all.next().filter(|leaf| ParsedCertificate::try_from(leaf).is_ok());
        Ok(Self { leaf: leaf.ok_or(PemFault::NoCertificate)?, authorities: all.collect() })
    }

    pub fn to_pem(&self) -> String {
        let sections = std::iter::once(&self.leaf).chain(&self.authorities).map(|der| section("CERTIFICATE", der));
        sections.collect::<Vec<_>>().join("\n")
    }

    /// The first certificate's, as Proxmox spells it.
    pub fn fingerprint(&self) -> String {
        format_fingerprint(Sha256::digest(&self.leaf).into())
    }

    /// Whether both certificates are for the same key.
    pub fn has_key_of(&self, other: &Self) -> bool {
        let key = |chain: &Self| Some(ParsedCertificate::try_from(&chain.leaf).ok()?.subject_public_key_info());
        key(self) == key(other)
    }

    /// The private key in `text`, with nothing around it, if it is that of the first certificate.
    pub fn key_as_pem(&self, text: &str) -> Result<String, PemFault> {
        let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| PemFault::NoKey)?;
        let label = match key {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        let pem = section(label, key.secret_der());
        match CertifiedKey::from_der(vec![self.leaf.clone()], key, &rustls::crypto::aws_lc_rs::default_provider()) {
            Ok(_) => Ok(pem),
            Err(rustls::Error::InconsistentKeys(_)) => Err(PemFault::OtherKey),
            Err(_) => Err(PemFault::UnusableKey),
        }
    }
}
