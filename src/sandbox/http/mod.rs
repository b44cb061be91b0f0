//! The HTTPS server, and the way from a request's bytes to the code that answers it.

mod decode;
mod exchange;
mod log;
mod reply;
pub mod tls;
mod upload;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

pub use self::log::RequestLog;
pub use self::reply::Reply;
use super::error::{Error, Result};
use super::simulation::Simulation;
use super::text::as_latin1;
use super::{hooks, image_factory};

/// Proxmox closes a connection after this many requests, and after any error.
const REQUESTS_PER_CONNECTION: u32 = 100;

/// What a connection has arrived at.
#[derive(Clone)]
pub struct Port {
    pub simulation: Arc<Simulation>,
    pub acceptor: TlsAcceptor,
    /// The node whose own port it is. The common one belongs to whichever node is online.
    pub node: Option<String>,
}

impl Port {
    fn is_up(&self) -> bool {
        self.node.as_ref().is_none_or(|node| self.simulation.with(|cluster| cluster.reach(node).map(drop)).is_ok())
    }

    /// A node's new certificate is served to new connections at once, and leaves the open ones alone.
    fn present_acceptor(&self) -> TlsAcceptor {
        let custom = self.simulation.with(|cluster| {
            Ok(tls::custom_acceptor(cluster, self.node.as_deref().unwrap_or(cluster.contacted_node())))
        });
        custom.ok().flatten().unwrap_or_else(|| self.acceptor.clone())
    }

    /// Opens a port on loopback at which one node answers.
    fn open_for(&self, node: &str) -> Result<Reply> {
        self.simulation.with(|cluster| cluster.check_node_exists(node))?;
        let bind = || {
            let socket = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            socket.set_nonblocking(true)?;
            io::Result::Ok((socket.local_addr()?, TcpListener::from_std(socket)?))
        };
        let (address, listener) = bind().map_err(|error| Error::new(format!("cannot listen: {error}")))?;
        self.simulation.spawn(serve(Self { node: Some(node.to_owned()), ..self.clone() }, listener));
        Ok(Reply::json(200, &json!({ "endpoint": format!("https://{address}") })))
    }
}

pub async fn serve(port: Port, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if port.is_up() => {
                port.simulation.spawn(serve_connection(port.clone(), stream));
            }
            Ok(_) => {}
            // Most likely out of file descriptors, which closing connections will cure.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn serve_connection(port: Port, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(port.present_acceptor().accept(stream).await?);
    let served = AtomicU32::new(0);
    let service = service_fn(|request| {
        let last = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION;
        // Spawned, because a request goes on when its client has gone.
        let answering = port.simulation.spawn(answer(port.clone(), request));
        async move {
            let reply = answering.await?.flatten().ok_or(io::ErrorKind::ConnectionAborted)?;
            reply.into_response(last).map_err(io::Error::other)
        }
    });
    http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
}

/// The reply, or `None` to hang up without one.
async fn answer(port: Port, request: Request<Incoming>) -> Option<Reply> {
    // Unlike a parameter, a path is not taken for UTF-8.
    let path = as_latin1(&Vec::from_iter(percent_decode_str(request.uri().path())));
    match path.strip_prefix("/api2/json") {
        _ if !port.is_up() => None,
        Some(path) => exchange::answer(&port.simulation, port.node, path, request).await,
        None => Some(answer_own(&port, &path, request).await.unwrap_or_else(|error| Reply::plain_error(&error))),
    }
}

/// Answers what is not part of Proxmox's API: the factory and the hooks.
async fn answer_own(port: &Port, path: &str, request: Request<Incoming>) -> Result<Reply> {
    let simulation = &port.simulation;
    let (head, body) = request.into_parts();
    let method = head.method.as_str();
    let body = decode::read_body(body).await?;
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    match segments.as_slice() {
        ["sandbox", "factory", rest @ ..] => {
            simulation.with(|cluster| image_factory::answer(cluster, method, rest, &body))
        }
        ["sandbox", rest @ ..] if decode::token(&head).as_ref() == Some(&simulation.token) => match (method, rest) {
            ("POST", ["nodes", node, "listen"]) => port.open_for(node),
            _ => hooks::answer(simulation, method, rest, &decode::query(&head), &body).await,
        },
        ["sandbox", ..] => Err(Error::with_status(401, "the hooks need the sandbox's own token")),
        _ => Err(Error::with_status(501, format!("no such file '{path}'"))),
    }
}
