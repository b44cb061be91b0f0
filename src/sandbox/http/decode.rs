//! Reads a request's credentials and parameters, with the quirks of Proxmox's own decoder.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use serde_json::Value;

use super::upload;
use crate::sandbox::error::{Error, Result, failure};
use crate::sandbox::inspector::ReceivedFile;
use crate::sandbox::text::{Map, join, percent_decode};

const LARGEST_BODY: usize = 512 * 1024;

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn credential(head: &Parts, header_name: &str, name: &str) -> Option<String> {
    let mut parts = header(head, header_name)?.split(';');
    parts.find_map(|part| part.trim().strip_prefix(name)?.strip_prefix(['=', ' '])).map(percent_decode)
}

pub fn token(head: &Parts) -> Option<String> {
    credential(head, "authorization", "PVEAPIToken")
}

pub fn ticket(head: &Parts) -> Option<String> {
    credential(head, "cookie", "PVEAuthCookie").or_else(|| credential(head, "authorization", "PVEAuthCookie"))
}

pub fn query(head: &Parts) -> Map {
    form(head.uri.query().unwrap_or_default())
}

/// The next piece of a body.
pub async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>> {
    let frame = body.frame().await.transpose().map_err(|_| Error::with_status(400, "the request broke off"))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Reads a body to its end even if it is too large, so that the client gets to see the refusal.
pub async fn read_body(mut body: Incoming) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body).await? {
        if bytes.len() <= LARGEST_BODY {
            bytes.extend_from_slice(&chunk);
        }
    }
    if bytes.len() > LARGEST_BODY { Err(Error::with_status(501, "for data too large")) } else { Ok(bytes) }
}

/// The parameters in the body, and the file if it is an upload.
pub async fn body_parameters(head: &Parts, body: Incoming) -> Result<(Map, Option<ReceivedFile>)> {
    let content_type = header(head, "content-type").unwrap_or_default();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    if head.headers.contains_key("transfer-encoding") {
        read_body(body).await.ok();
        return Err(Error::with_status(501, "chunked transfer encoding not supported"));
    }
    if media_type == "multipart/form-data" && head.method == "POST" {
        return upload::receive(content_type, body).await.map(|(params, file)| (params, Some(file)));
    }
    let bytes = read_body(body).await?;
    let params = match (head.method.as_str(), media_type) {
        _ if bytes.is_empty() => Map::new(),
        (method @ ("GET" | "DELETE"), _) => {
            return Err(Error::with_status(501, format!("Unexpected content for method '{method}'")));
        }
        (_, "" | "application/x-www-form-urlencoded") => form(&String::from_utf8_lossy(&bytes)),
        (_, "application/json") => json(&bytes)?,
        _ => return Err(Error::with_status(506, format!("upload 'Content-Type '{content_type}' not implemented"))),
    };
    Ok((params, None))
}

/// A `;` separates pairs as `&` does, and a second `=` ends the value.
fn form(text: &str) -> Map {
    let mut params = Map::new();
    for pair in text.split(['&', ';']) {
        let mut sides = pair.split('=').map(|side| percent_decode(&side.replace('+', " ")));
        if let (Some(name), Some(value)) = (sides.next(), sides.next()) {
            params.entry(name).and_modify(|earlier| *earlier += &format!("\0{value}")).or_insert(value);
        }
    }
    params
}

fn json(bytes: &[u8]) -> Result<Map> {
    fn text(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Bool(on) => u8::from(*on).to_string(),
            Value::Array(items) => join(items.iter().map(text), "\0"),
            other => other.to_string(),
        }
    }
    let object: serde_json::Map<_, _> = serde_json::from_slice(bytes).map_err(|_| failure!("malformed JSON string"))?;
    Ok(object.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), text(value))).collect())
}
