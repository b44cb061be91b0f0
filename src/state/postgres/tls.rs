//! The certificates of a connection to PostgreSQL, as libpq's options name them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::pve::Trust;

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

#[derive(Clone)]
pub struct Tls {
    pub check: Check,
    /// The file of the authorities to trust in place of the system's.
    pub root: Option<String>,
    /// The files of the client's certificate and of its key.
    pub identity: Option<(String, String)>,
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {path}: {error}"))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

impl Tls {
    pub fn config(&self) -> Result<ClientConfig, String> {
        let trust = match &self.root {
            _ if self.check == Check::Nothing => Trust::Anything,
            None => Trust::System,
            Some(path) => Trust::Authority(read(path)?),
        };
        let mut config = trust.client_config().map_err(|error| error.to_string())?;
        let provider = config.crypto_provider().clone();
        if let (Check::Authority, Trust::Authority(pem)) = (self.check, &trust) {
            let verifier =
                AnyName { trusted: certificates(pem), algorithms: provider.signature_verification_algorithms };
            config.dangerous().set_certificate_verifier(Arc::new(verifier));
        }
        if let Some((certificate, key)) = &self.identity {
            let secret = PrivateKeyDer::from_pem_slice(&read(key)?);
            let secret = secret.map_err(|_| format!("{key} holds no private key in PEM without a passphrase"))?;
            let identity = CertifiedKey::from_der(certificates(&read(certificate)?), secret, &provider);
            let identity = identity.map_err(|error| format!("{certificate} does not go with {key}: {error}"))?;
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        Ok(config)
    }
}

/// Accepts the `trusted` certificates, and those that they signed for whichever name.
#[derive(Debug)]
struct AnyName {
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trusted.iter().any(|trusted| trusted == certificate) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.trusted.iter().cloned());
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
