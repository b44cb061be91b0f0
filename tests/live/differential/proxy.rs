//! An HTTPS server on loopback that hands each request to a recorder.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::recorder::Recorder;
use super::recording::Exchange;
use crate::cluster::Cluster;

type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Proxy {
    /// The cluster, as it is reached through the proxy.
    pub cluster: Cluster,
    recorder: Arc<Recorder>,
    runtime: Runtime,
}

/// An acceptor with a new certificate, and that certificate's fingerprint.
fn acceptor() -> (TlsAcceptor, String) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = builder.with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    let bytes: Vec<String> = Sha256::digest(issued.cert.der()).iter().map(|byte| format!("{byte:02X}")).collect();
    (Arc::new(config).into(), bytes.join(":"))
}

async fn answer(recorder: Arc<Recorder>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Error> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    let reply = tokio::task::spawn_blocking(move || recorder.forward(&request)).await??;
    Ok(reply.map(Full::new))
}

async fn serve(listener: TcpListener, acceptor: TlsAcceptor, recorder: Arc<Recorder>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (acceptor, recorder) = (acceptor.clone(), recorder.clone());
        _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            let Ok(stream) = acceptor.accept(stream).await else { return };
            let service = service_fn(|request| answer(recorder.clone(), request));
            // A connection that breaks is the client's to report.
            _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

impl Proxy {
    pub fn start(recorder: Recorder) -> Self {
        let (runtime, recorder) = (Runtime::new().unwrap(), Arc::new(recorder));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (acceptor, fingerprint) = acceptor();
        let mut settings = recorder.cluster.settings.clone();
        settings.insert("ENDPOINT".into(), format!("https://{}", listener.local_addr().unwrap()));
        settings.insert("FINGERPRINT".into(), fingerprint);
        runtime.spawn(serve(listener, acceptor, recorder.clone()));
        Self { cluster: Cluster::new(settings), recorder, runtime }
    }

    pub fn finish(self) -> Vec<Exchange> {
        drop(self.runtime);
        self.recorder.finish()
    }
}
