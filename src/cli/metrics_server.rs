//! Serving the metrics of a watch over HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::failure::{Failure, Result};

/// Clients that hang on must not use up the file descriptors that the cycles need.
const MOST_CONNECTIONS: usize = 64;
const CONNECTION_TIME: Duration = Duration::from_secs(10);

/// The page of metrics. A clone has the same page.
#[derive(Clone)]
pub struct MetricsServer(Arc<Mutex<Bytes>>);

impl MetricsServer {
    pub fn new(page: String) -> Self {
        Self(Arc::new(Mutex::new(page.into())))
    }

    pub fn publish(&self, page: String) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = page.into();
    }

    /// Serves the page until the process ends. Returns the address, whose port may have been left to the system.
    pub async fn listen(&self, address: SocketAddr) -> Result<SocketAddr> {
        let failed = |error| Failure::new(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        tokio::spawn(self.clone().serve(listener));
        Ok(bound)
    }

    async fn serve(self, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let server = self.clone();
            let service = service_fn(move |request: hyper::Request<_>| {
                std::future::ready(Ok::<_, Infallible>(server.answer(request.method(), request.uri().path())))
            });
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
            tokio::spawn(async move {
                _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
                drop(place);
            });
        }
    }

    fn answer(&self, method: &Method, path: &str) -> Response<Full<Bytes>> {
        let (status, body) = match (method, path) {
            (&Method::GET | &Method::HEAD, "/metrics") => {
                (StatusCode::OK, self.0.lock().unwrap_or_else(PoisonError::into_inner).clone())
            }
            (_, "/metrics") => (StatusCode::METHOD_NOT_ALLOWED, Bytes::new()),
            _ => (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".into()),
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
        response
    }
}
