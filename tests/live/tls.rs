//! An HTTPS client that trusts one certificate.

use std::sync::Arc;
use std::time::Duration;

use reqwest::blocking::Client;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, SignatureScheme};
use sha2::{Digest, Sha256};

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

pub fn pinned_client(fingerprint: &str) -> Client {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let fingerprint = hex::decode(fingerprint.replace(':', "")).expect("PXCTL_LIVE_FINGERPRINT is no fingerprint");
    let pin = Pin(fingerprint, provider.signature_verification_algorithms);
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(pin)).with_no_client_auth();
    // Proxmox drops a connection that has been idle for five seconds.
    let builder = Client::builder().no_proxy().pool_idle_timeout(Duration::from_secs(1));
    builder.timeout(Duration::from_secs(120)).tls_backend_preconfigured(tls).build().unwrap()
}
