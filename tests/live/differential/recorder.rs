//! Passes requests on to the cluster, and keeps the exchanges.
//!
//! It lets one request through at a time, and none but a task's polls while that task runs. So the exchanges are a
//! history that can be replayed in order.

use std::sync::Mutex;

use bytes::Bytes;
use hyper::ext::ReasonPhrase;
use hyper::{Request, Response};
use regex::bytes::Regex;
use serde_json::Value;

use super::facts;
use super::recording::Exchange;
use super::setup::Renames;
use crate::cluster::{Cluster, upid};

#[derive(Default)]
struct History {
    exchanges: Vec<Exchange>,
    /// The task that the last exchange started.
    running: Option<String>,
}

pub struct Recorder {
    pub cluster: Cluster,
    renames: Renames,
    history: Mutex<History>,
}

/// Reads a reply to its end.
pub fn receive(reply: reqwest::blocking::Response) -> reqwest::Result<Response<Bytes>> {
    let mut head = Response::builder().status(reply.status());
    if let Some(reason) = reply.extensions().get::<ReasonPhrase>() {
        head = head.extension(reason.clone());
    }
    if let Some(content_type) = reply.headers().get("content-type") {
        head = head.header("content-type", content_type);
    }
    Ok(head.body(reply.bytes()?).unwrap())
}

/// The reason phrase, which holds Proxmox's message, and the body.
pub fn contents(reply: &Response<Bytes>) -> (String, Value) {
    let reason = reply.extensions().get::<ReasonPhrase>().map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    (reason.unwrap_or_default().into_owned(), serde_json::from_slice(reply.body()).unwrap_or_default())
}

/// An upload's `content` and `filename`, and the `size` of its file in place of the bytes. Proxmox reads an OVA, so that
/// is kept whole.
fn upload_params(body: &[u8]) -> Vec<String> {
    let pattern = r#"(?s-u)name="content"\r\n\r\n(\w+).*?; filename="([^"]+)".*?\r\n\r\n(.*)\r\n--[^\r]+--\r\n$"#;
    let (_, [content, name, file]) = Regex::new(pattern).unwrap().captures(body).unwrap().extract();
    let text = String::from_utf8_lossy;
    let file =
        if name.ends_with(b".ova") { format!("hex={}", hex::encode(file)) } else { format!("size={}", file.len()) };
    vec![format!("content={}", text(content)), format!("filename={}", text(name)), file]
}

fn params_of(request: &Request<Bytes>) -> Vec<String> {
    if request.uri().path().ends_with("/upload") {
        return upload_params(request.body());
    }
    let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let pairs = query.chain(url::form_urlencoded::parse(request.body()));
    pairs.map(|(name, value)| format!("{name}={value}")).collect()
}

impl Recorder {
    pub fn new(cluster: Cluster, renames: Renames) -> Self {
        Self { cluster, renames, history: Mutex::default() }
    }

    fn send(&self, request: &Request<Bytes>) -> reqwest::Result<Response<Bytes>> {
        let path = request.uri().path_and_query().unwrap().as_str();
        let mut forwarded = self.cluster.request(request.method().as_str(), path);
        for name in ["authorization", "cookie", "csrfpreventiontoken", "content-type", "content-length"] {
            if let Some(value) = request.headers().get(name) {
                forwarded = forwarded.header(name, value);
            }
        }
        if !request.body().is_empty() {
            forwarded = forwarded.body(request.body().clone());
        }
        receive(forwarded.send()?)
    }

    fn await_task(&self, history: &mut History) {
        if let Some(upid) = history.running.take() {
            let (name, status) = facts::of_task(&self.cluster, &upid);
            history.exchanges.last_mut().unwrap().reply.insert(name, self.renames.apply(&status));
        }
    }

    pub fn forward(&self, request: &Request<Bytes>) -> reqwest::Result<Response<Bytes>> {
        let path = self.renames.apply(request.uri().path().trim_start_matches("/api2/json"));
        if path.contains("/tasks") || path == "/access/ticket" {
            return self.send(request);
        }
        let mut history = self.history.lock().unwrap();
        self.await_task(&mut history);
        let reply = self.send(request)?;
        let params: Vec<String> = params_of(request).iter().map(|param| self.renames.apply(param)).collect();
        let bounds = &self.cluster.bounds;
        let has_arrived = !contents(&reply).0.ends_with("certificate verify failed");
        if has_arrived && (request.method() != "GET" || facts::is_compared(&path, &params, bounds)) {
            let (reason, body) = contents(&reply);
            history.running = upid(&body["data"]).map(str::to_owned);
            let (reason, body) = (self.renames.apply(&reason), self.renames.apply_to_json(&body));
            history.exchanges.push(Exchange {
                reply: facts::of_reply(&path, reply.status().as_u16(), &reason, &body, bounds),
                method: request.method().to_string(),
                path,
                params,
                as_root: request.headers().contains_key("cookie"),
            });
        }
        Ok(reply)
    }

    pub fn finish(&self) -> Vec<Exchange> {
        let mut history = self.history.lock().unwrap();
        self.await_task(&mut history);
        std::mem::take(&mut history.exchanges)
    }
}
