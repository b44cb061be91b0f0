//! The HTTPS server, and the way from a request's bytes to the code that answers it.

mod decode;
mod exchange;
mod log;
mod reply;
pub mod tls;
mod upload;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub use self::log::RequestLog;
pub use self::reply::Reply;
use super::error::{Error, Result};
use super::simulation::Simulation;
use super::text::percent_decode;
use super::{factory, hooks};

/// Proxmox closes a connection after this many requests, and after any error.
const REQUESTS_PER_CONNECTION: u32 = 100;

pub async fn serve(simulation: Arc<Simulation>, listener: TcpListener, acceptor: TlsAcceptor) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(simulation.spawn(converse(simulation.clone(), stream, acceptor.clone()))),
            // Most likely out of file descriptors, which closing connections will cure.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn converse(simulation: Arc<Simulation>, stream: TcpStream, acceptor: TlsAcceptor) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(acceptor.accept(stream).await?);
    let served = AtomicU32::new(0);
    let service = service_fn(|request| {
        let last = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION;
        // Spawned, because a request goes on when its client has gone.
        let answering = simulation.spawn(answer(simulation.clone(), request));
        async move {
            let reply = answering.await?.flatten().ok_or(io::ErrorKind::ConnectionAborted)?;
            reply.into_response(last).map_err(io::Error::other)
        }
    });
    http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
}

/// The reply, or `None` to hang up without one.
async fn answer(simulation: Arc<Simulation>, request: Request<Incoming>) -> Option<Reply> {
    let path = percent_decode(request.uri().path());
    match path.strip_prefix("/api2/json") {
        Some(path) => exchange::answer(&simulation, path, request).await,
        None => Some(answer_own(&simulation, &path, request).await.unwrap_or_else(|error| Reply::plain_error(&error))),
    }
}

/// Answers what is not part of Proxmox's API: the factory and the hooks.
async fn answer_own(simulation: &Simulation, path: &str, request: Request<Incoming>) -> Result<Reply> {
    let (head, body) = request.into_parts();
    let (method, body) = (head.method.as_str(), decode::read_body(body).await?);
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    match segments.as_slice() {
        ["sandbox", "factory", rest @ ..] => simulation.with(|cluster| factory::answer(cluster, method, rest, &body)),
        ["sandbox", rest @ ..] if decode::token(&head).as_ref() == Some(&simulation.token) => {
            hooks::answer(simulation, method, rest, &decode::query(&head), &body).await
        }
        ["sandbox", ..] => Err(Error::with_status(401, "the hooks need the sandbox's own token")),
        _ => Err(Error::with_status(501, format!("no such file '{path}'"))),
    }
}
