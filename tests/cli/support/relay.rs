//! Another way in to a cluster, as a second node is, which a test can cut off.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Default)]
struct Traffic {
    cut: bool,
    clients: Vec<TcpStream>,
    last_request: Option<Instant>,
}

pub struct Relay {
    pub endpoint: String,
    traffic: Arc<Mutex<Traffic>>,
}

fn pump(mut from: TcpStream, mut to: TcpStream, on_data: impl Fn() + Send + 'static) {
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            on_data();
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Relay {
    pub fn to(endpoint: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { endpoint: format!("https://{}", listener.local_addr().unwrap()), traffic: Arc::default() };
        let (address, shared) = (endpoint.trim_start_matches("https://").to_owned(), relay.traffic.clone());
        // It keeps its port after a cut, so that no other test can be given it.
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (mut traffic, shared) = (shared.lock().unwrap(), shared.clone());
                if let Some(Ok(server)) = (!traffic.cut).then(|| TcpStream::connect(&address)) {
                    traffic.clients.push(client.try_clone().unwrap());
                    pump(server.try_clone().unwrap(), client.try_clone().unwrap(), || {});
                    pump(client, server, move || shared.lock().unwrap().last_request = Some(Instant::now()));
                }
            }
        });
        relay
    }

    /// When a client last sent something through it.
    pub fn last_request(&self) -> Option<Instant> {
        self.traffic.lock().unwrap().last_request
    }

    /// Drops its connections, and every later one.
    pub fn cut(&self) {
        let mut traffic = self.traffic.lock().unwrap();
        traffic.cut = true;
        traffic.clients.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}
