//! Deciding whether to trust a server's certificate.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use sha2::{Digest, Sha256};

use super::{Error, Result};

/// Which server certificates to accept.
#[derive(Clone)]
pub enum Trust {
    /// The operating system's certificate authorities.
    System,
    /// A certificate with one of these SHA-256 fingerprints, whatever its name or age.
    Pinned(Vec<[u8; 32]>),
    /// The authorities in this PEM text.
    Authority(Vec<u8>),
    /// A certificate that passes both checks.
    Both(Box<Trust>, Box<Trust>),
    Anything,
}

/// The certificates that the user trusts, and those that this run has given nodes.
pub(super) struct RunTrust {
    pub given: Trust,
    pub added: AddedPins,
}

impl RunTrust {
    pub fn verifier(&self) -> Result<Arc<Verifier>> {
        Verifier::with_added(&self.given, &self.added)
    }
}

/// The fingerprints that a run has come to trust. Clones share them.
#[derive(Clone, Debug, Default)]
pub(super) struct AddedPins(Arc<Mutex<Vec<[u8; 32]>>>);

impl AddedPins {
    pub fn add(&self, fingerprint: &str) {
        if !self.has(fingerprint) {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(parse_fingerprint(fingerprint));
        }
    }

    pub fn has(&self, fingerprint: &str) -> bool {
        parse_fingerprint(fingerprint).is_some_and(|digest| self.contains(&digest))
    }

    fn contains(&self, digest: &[u8; 32]) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(digest)
    }
}

pub fn format_fingerprint(digest: [u8; 32]) -> String {
    digest.map(|byte| format!("{byte:02X}")).join(":")
}

/// Reads a SHA-256 fingerprint, with or without colons.
pub fn parse_fingerprint(text: &str) -> Option<[u8; 32]> {
    hex::decode(text.trim().replace(':', "")).ok()?.try_into().ok()
}

impl Trust {
    /// The TLS settings for a connection that is not HTTP.
    pub fn client_config(&self) -> Result<ClientConfig> {
        Verifier::new(self)?.config()
    }
}

/// A certificate that was refused. The HTTP client reports that as a failure to connect, without the certificate.
#[derive(Clone, Debug)]
pub(super) struct Rejection {
    pub fingerprint: String,
    pub cause: String,
    /// The certificate was compared with pinned fingerprints.
    pub pinned: bool,
}

#[derive(Debug)]
enum Check {
    /// A valid chain, or a certificate with one of these fingerprints, since one that signed itself is no valid chain.
    Chain(Arc<dyn ServerCertVerifier>, Vec<[u8; 32]>),
    Pins(Vec<[u8; 32]>),
    Both(Arc<Verifier>, Arc<Verifier>),
    Nothing,
}

/// Enforces a [`Trust`], and remembers when it last saw a certificate and why it refused it.
#[derive(Debug)]
pub(super) struct Verifier {
    check: Check,
    added: AddedPins,
    provider: Arc<CryptoProvider>,
    rejection: Mutex<Option<Rejection>>,
    last_handshake: Mutex<Option<Instant>>,
}

impl Verifier {
    pub fn new(trust: &Trust) -> Result<Arc<Self>> {
        Self::with_added(trust, &AddedPins::default())
    }

    fn with_added(trust: &Trust, added: &AddedPins) -> Result<Arc<Self>> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let check = match trust {
            Trust::Anything => Check::Nothing,
            Trust::Both(one, other) => Check::Both(Self::with_added(one, added)?, Self::with_added(other, added)?),
            Trust::Pinned(pins) => Check::Pins(pins.clone()),
            // A machine without authorities trusts nothing, and the refusal still shows the fingerprint.
            Trust::System => rustls_platform_verifier::Verifier::new(provider.clone())
                .map_or(Check::Pins(Vec::new()), |verifier| Check::Chain(Arc::new(verifier), Vec::new())),
            Trust::Authority(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
                let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build();
                let own = CertificateDer::pem_slice_iter(pem).flatten().map(|der| Sha256::digest(der).into()).collect();
                Check::Chain(verifier.map_err(Error::InvalidCaFile)?, own)
            }
        };
        Ok(Arc::new(Self {
            check,
            added: added.clone(),
            provider,
            rejection: Mutex::default(),
            last_handshake: Mutex::default(),
        }))
    }

    pub fn config(self: &Arc<Self>) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(Error::TlsSetup)?;
        Ok(builder.dangerous().with_custom_certificate_verifier(self.clone()).with_no_client_auth())
    }

    /// Why the latest handshake failed, if it failed over the certificate.
    pub fn rejection(&self) -> Option<Rejection> {
        match &self.check {
            Check::Both(one, other) => one.rejection().or_else(|| other.rejection()),
            _ => self.rejection.lock().unwrap_or_else(PoisonError::into_inner).clone(),
        }
    }

    pub fn last_handshake(&self) -> Option<Instant> {
        *self.last_handshake.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_pinned(&self) -> bool {
        matches!(&self.check, Check::Pins(pins) if !pins.is_empty())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        *self.last_handshake.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        let digest: [u8; 32] = Sha256::digest(certificate).into();
        let verdict = match &self.check {
            Check::Both(one, other) => {
                let verify =
                    |verifier: &Verifier| verifier.verify_server_cert(certificate, intermediates, name, ocsp, now);
                return verify(one).and(verify(other));
            }
            _ if self.added.contains(&digest) => Ok(ServerCertVerified::assertion()),
            Check::Chain(_, own) if own.contains(&digest) => Ok(ServerCertVerified::assertion()),
            Check::Chain(verifier, _) => verifier.verify_server_cert(certificate, intermediates, name, ocsp, now),
            Check::Pins(pins) if !pins.contains(&digest) => Err(CertificateError::UnknownIssuer.into()),
            Check::Pins(_) | Check::Nothing => Ok(ServerCertVerified::assertion()),
        };
        let rejection = verdict.as_ref().err().map(|error| Rejection {
            fingerprint: format_fingerprint(digest),
            pinned: self.is_pinned(),
            cause: match error {
                _ if self.is_pinned() => "it is not the pinned one".to_owned(),
                rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
                    "no known authority signed it".to_owned()
                }
                other => other.to_string(),
            },
        });
        *self.rejection.lock().unwrap_or_else(PoisonError::into_inner) = rejection;
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
