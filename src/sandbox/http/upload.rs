//! Streams a multipart upload. As in Proxmox, the fields come first and the file is the last part.

use hyper::body::Incoming;

use super::decode::{next_chunk, read_body};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::inspector::{FileInspector, ReceivedFile};
use crate::sandbox::text::Map;

/// How much may precede the file.
const LONGEST_HEAD: usize = 64 * 1024;

fn malformed(problem: &str) -> Error {
    Error::with_status(501, format!("malformed upload: {problem}"))
}

fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    bytes.windows(wanted.len()).position(|window| window == wanted)
}

/// One attribute of a header such as `form-data; name="content"`.
fn attribute<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let value = header.split([';', '\r']).find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
    value.map(|value| value.trim_matches('"'))
}

pub async fn receive(content_type: &str, mut body: Incoming) -> Result<(Map, ReceivedFile)> {
    let received = read_parts(content_type, &mut body).await;
    if received.is_err() {
        read_body(body).await.ok();
    }
    received
}

async fn read_parts(content_type: &str, body: &mut Incoming) -> Result<(Map, ReceivedFile)> {
    let boundary = attribute(content_type, "boundary").ok_or_else(|| malformed("no boundary"))?;
    let delimiter = format!("\r\n--{boundary}").into_bytes();
    let mut buffer = Vec::new();
    let (params, start) = loop {
        if let Some(found) = read_fields(&buffer, &delimiter)? {
            break found;
        }
        let chunk = if buffer.len() < LONGEST_HEAD { next_chunk(body).await? } else { None };
        buffer.extend_from_slice(&chunk.ok_or_else(|| malformed("no file"))?);
    };
    buffer.drain(..start);

    // Holding back enough for the closing delimiter spares searching the whole file for it.
    let mut inspector = FileInspector::new(params.get("checksum-algorithm").map(String::as_str));
    loop {
        let certain = buffer.len().saturating_sub(delimiter.len() + 8);
        inspector.update(&buffer[..certain]);
        buffer.drain(..certain);
        match next_chunk(body).await? {
            Some(chunk) => buffer.extend_from_slice(&chunk),
            None => break,
        }
    }
    inspector.update(&buffer[..find(&buffer, &delimiter).ok_or_else(|| malformed("no closing boundary"))?]);
    Ok((params, inspector.finish()))
}

/// The fields and where the file's content starts, or `None` if more must arrive first.
fn read_fields(buffer: &[u8], delimiter: &[u8]) -> Result<Option<(Map, usize)>> {
    let mut params = Map::new();
    let mut at = 0;
    while let Some(length) = find(&buffer[at..], b"\r\n\r\n") {
        let headers = String::from_utf8_lossy(&buffer[at..at + length]);
        let name = attribute(&headers, "name").ok_or_else(|| malformed("a part has no name"))?;
        at += length + 4;
        if let Some(file) = attribute(&headers, "filename") {
            if name != "filename" {
                return Err(malformed("the file's part must be named 'filename'"));
            }
            params.insert(name.to_owned(), file.to_owned());
            return Ok(Some((params, at)));
        }
        let Some(length) = find(&buffer[at..], delimiter) else { break };
        params.insert(name.to_owned(), String::from_utf8_lossy(&buffer[at..at + length]).into_owned());
        at += length + delimiter.len();
    }
    Ok(None)
}
