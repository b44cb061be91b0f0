//! A web server on this machine that answers as a test tells it to, and remembers what it was asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    pub path: String,
    pub(super) headers: Vec<(String, String)>,
    pub body: String,
}

impl Visit {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ').map(str::to_owned);
        let headers = head.iter().filter_map(|line| line.split_once(": ")).map(|(k, v)| (k.into(), v.into())).collect();
        let mut visit = Self { method: words.next()?, path: words.next()?, headers, body: String::new() };
        let length = visit.header("content-length").map_or(0, |length| length.parse().unwrap());
        reader.take(length).read_to_string(&mut visit.body).ok()?;
        Some(visit)
    }
}

pub struct Site {
    /// Without a final slash.
    pub url: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    /// Serves a status and a body for each visit, until the tests end.
    pub fn new(mut answer: impl FnMut(&Visit) -> (u16, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { url: format!("http://{}", listener.local_addr().unwrap()), visits: Arc::default() };
        let visits = site.visits.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(visit) = Visit::read(&stream) else { continue };
                let (status, body) = answer(&visit);
                visits.lock().unwrap().push(visit);
                let head =
                    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        site
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.visits.lock().unwrap().clone()
    }
}
