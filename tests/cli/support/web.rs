//! A web server on this machine, to download from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// Serves this content under this name until the tests end, and returns its URL.
pub fn publish(name: &str, content: &[u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/{name}", listener.local_addr().unwrap());
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", content.len());
    let reply = [head.as_bytes(), content].concat();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(&reply);
        }
    });
    url
}
