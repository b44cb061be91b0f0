//! A proxy in front of a test's S3 server, which remembers the requests and misbehaves as it is told to.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use super::site::Visit;

/// What becomes of a request.
pub enum Handling {
    Pass,
    /// It is passed on without this header.
    Strip(&'static str),
    /// It is passed on, and the connection is closed in place of the reply.
    LoseReply,
    /// It is answered with this status and this code of S3's.
    Refuse(u16, &'static str),
}

pub struct Gateway {
    pub url: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

fn forward(address: &str, visit: &Visit, without: &str) -> Vec<u8> {
    let mut request = format!("{} {} HTTP/1.1\r\nconnection: close\r\n", visit.method, visit.path);
    for (name, value) in visit.headers.iter().filter(|(name, _)| name != without) {
        request += &format!("{name}: {value}\r\n");
    }
    let mut server = TcpStream::connect(address).unwrap();
    server.write_all(format!("{request}\r\n{}", visit.body).as_bytes()).unwrap();
    let mut reply = Vec::new();
    _ = server.read_to_end(&mut reply);
    reply
}

fn refusal(status: u16, code: &str) -> Vec<u8> {
    let body = format!("<Error><Code>{code}</Code></Error>");
    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len()).into()
}

impl Gateway {
    /// Handles one request at a time, until the tests end.
    pub fn to(endpoint: &str, mut decide: impl FnMut(&Visit) -> Handling + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let gateway = Self { url: format!("http://{}", listener.local_addr().unwrap()), visits: Arc::default() };
        let (address, visits) = (endpoint.trim_start_matches("http://").to_owned(), gateway.visits.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Some(visit) = Visit::read(&client) else { continue };
                visits.lock().unwrap().push(visit.clone());
                let reply = match decide(&visit) {
                    Handling::Pass => forward(&address, &visit, ""),
                    Handling::Strip(header) => forward(&address, &visit, header),
                    Handling::Refuse(status, code) => refusal(status, code),
                    Handling::LoseReply => {
                        forward(&address, &visit, "");
                        continue;
                    }
                };
                _ = client.write_all(&reply);
            }
        });
        gateway
    }

    /// The requests since this was last asked.
    pub fn take_visits(&self) -> Vec<Visit> {
        std::mem::take(&mut self.visits.lock().unwrap())
    }
}
