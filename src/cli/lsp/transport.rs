//! Messages with their headers. After a faulty one, reading goes on at the next `Content-Length`.

use std::io::{BufRead, Read, Write};

use serde_json::Value as Json;

const LENGTH: &str = "content-length:";
/// Several times the largest manifest.
const LARGEST: u64 = 128 << 20;

/// The next message, or why it is none. Returns `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> Option<Result<Json, String>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        input.take(LARGEST).read_until(b'\n', &mut line).ok().filter(|count| *count > 0)?;
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        // The body of a faulty message runs into the header after it.
        if let Some((_, number)) = line.rsplit_once(LENGTH) {
            length = number.trim().parse::<u64>().ok().filter(|length| *length <= LARGEST);
        } else if line.trim().is_empty() {
            break;
        }
    }
    let Some(length) = length else { return Some(Err("the message has no usable Content-Length".to_owned())) };
    let mut body = Vec::new();
    input.take(length).read_to_end(&mut body).ok()?;
    Some(
        serde_json::from_str(&String::from_utf8_lossy(&body))
            .map_err(|error| format!("the message is no JSON: {error}")),
    )
}

/// An editor that has left is noticed at the end of the input, so a failure is ignored here.
pub fn write(mut message: Json) {
    message["jsonrpc"] = "2.0".into();
    let body = message.to_string();
    let mut stdout = std::io::stdout().lock();
    _ = write!(stdout, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| stdout.flush());
}
