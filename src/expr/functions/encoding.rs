//! JSON, CSV, Base64 and URL encoding.

use std::collections::HashSet;
use std::io::{Read, Write};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Arguments, CallError, CallResult, Function, whole, yaml};
use crate::expr::budget::{MAX_BYTES, check_count, check_length};
use crate::model::{Data, Value};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');

pub const FUNCTIONS: &[Function] = &[
    whole("base64decode", 1..=1, |args| utf8(from_base64(args)?)),
    whole("base64encode", 1..=1, |args| Ok(BASE64.encode(&*args.text(0)?).into())),
    whole("base64gunzip", 1..=1, base64gunzip),
    whole("base64gzip", 1..=1, base64gzip),
    whole("csvdecode", 1..=1, csvdecode),
    whole("jsondecode", 1..=1, jsondecode),
    whole("jsonencode", 1..=1, |args| Ok(to_json(&args.values[0]).into())),
    whole("textdecodebase64", 2..=2, textdecodebase64),
    whole("textencodebase64", 2..=2, textencodebase64),
    whole("urldecode", 1..=1, urldecode),
    whole("urlencode", 1..=1, urlencode),
    whole("yamldecode", 1..=1, yaml::decode),
    whole("yamlencode", 1..=1, yaml::encode),
];

fn utf8(bytes: Vec<u8>) -> CallResult {
    String::from_utf8(bytes).map(Value::from).map_err(|_| CallError::at(0, "the result is not UTF-8 text"))
}

fn from_base64(args: &Arguments) -> CallResult<Vec<u8>> {
    BASE64.decode(args.text(0)?.replace(['\r', '\n'], "")).map_err(|_| CallError::at(0, "this is not Base64"))
}

fn base64gzip(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    args.budget.spend(text.len() + 1000)?;
    let bytes = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
    Ok(BASE64.encode(bytes.map_err(|error| CallError::whole(error.to_string()))?).into())
}

fn base64gunzip(args: &Arguments) -> CallResult {
    let compressed = from_base64(args)?;
    let mut bytes = Vec::new();
    let outcome = MultiGzDecoder::new(compressed.as_slice()).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    args.budget.spend_bytes(bytes.len())?;
    check_length(outcome.map_err(|_| CallError::at(0, "this is not gzip data"))?)?;
    utf8(bytes)
}

fn csvdecode(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let invalid = |error| args.because(0, "invalid CSV", error);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().map_err(invalid)?.clone();
    if header.is_empty() || header.iter().collect::<HashSet<_>>().len() < header.len() {
        return Err(CallError::at(0, "the first line must name each column, and each differently"));
    }
    let rows = reader.records().map(|row| {
        args.reserve(header.len())?;
        args.budget.spend_bytes(header.as_slice().len())?;
        Ok(Value::map(header.iter().zip(row.map_err(invalid)?.iter().map(Value::from))))
    });
    Ok(Value::list(rows.collect::<CallResult<Vec<_>>>()?))
}

fn jsondecode(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    args.budget.spend(text.len())?;
    // Every value but the first follows a comma or a bracket, so this bounds what parsing allocates.
    check_count(text.matches([',', '[', '{']).count() / 2)?;
    Ok(Value::from_json(&serde_json::from_str(&text).map_err(|error| args.because(0, "invalid JSON", error))?))
}

/// Compact and sorted, with HTML's characters escaped as OpenTofu escapes them.
pub(super) fn to_json(value: &Value) -> String {
    fn string(text: &str, json: &mut String) {
        for c in serde_json::Value::from(text).to_string().chars() {
            match c {
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => json.push_str(&format!("\\u{:04x}", u32::from(c))),
                _ => json.push(c),
            }
        }
    }
    fn write(value: &Value, json: &mut String) {
        match &value.data {
            Data::String(text) => string(text, json),
            Data::List(items) | Data::Set(items) => {
                json.push('[');
                for (at, item) in items.iter().enumerate() {
                    if at > 0 {
                        json.push(',');
                    }
                    write(item, json);
                }
                json.push(']');
            }
            Data::Map(entries) => {
                json.push('{');
                for (at, (key, member)) in entries.iter().enumerate() {
                    if at > 0 {
                        json.push(',');
                    }
                    string(key, json);
                    json.push(':');
                    write(member, json);
                }
                json.push('}');
            }
            _ => json.push_str(value.to_text().as_deref().unwrap_or("null")),
        }
    }
    let mut json = String::new();
    write(value, &mut json);
    json
}

enum Charset {
    Utf8,
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    /// One byte for each character up to this one.
    Bytes(u8),
}

fn charset(args: &Arguments) -> CallResult<Charset> {
    Ok(match args.text(1)?.to_ascii_uppercase().as_str() {
        "UTF-8" => Charset::Utf8,
        "UTF-16" => Charset::Utf16 { big_endian: true, marked: true },
        "UTF-16BE" => Charset::Utf16 { big_endian: true, marked: false },
        "UTF-16LE" => Charset::Utf16 { big_endian: false, marked: false },
        "ISO-8859-1" | "LATIN1" => Charset::Bytes(0xff),
        "US-ASCII" => Charset::Bytes(0x7f),
        _ => {
            return Err(CallError::at(
                1,
                "the encodings are UTF-8, UTF-16, UTF-16LE, UTF-16BE, ISO-8859-1 and US-ASCII",
            ));
        }
    })
}

fn textencodebase64(args: &Arguments) -> CallResult {
    let text = args.text(0)?;
    let bytes: Option<Vec<u8>> = match charset(args)? {
        Charset::Utf8 => Some(text.as_bytes().to_vec()),
        Charset::Utf16 { big_endian, marked } => {
            let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            Some(units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect())
        }
        Charset::Bytes(last) => text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= last)).collect(),
    };
    Ok(BASE64.encode(bytes.ok_or_else(|| CallError::at(0, "that encoding lacks a character of this text"))?).into())
}

fn textdecodebase64(args: &Arguments) -> CallResult {
    let bytes = from_base64(args)?;
    let text = match charset(args)? {
        Charset::Utf8 => return utf8(bytes),
        Charset::Utf16 { big_endian, marked } => {
            let (big_endian, bytes) = match bytes.as_slice() {
                [0xfe, 0xff, rest @ ..] if marked => (true, rest),
                [0xff, 0xfe, rest @ ..] if marked => (false, rest),
                all => (big_endian, all),
            };
            let (pairs, odd) = bytes.as_chunks();
            let units = pairs.iter().copied().map(if big_endian { u16::from_be_bytes } else { u16::from_le_bytes });
            char::decode_utf16(units).collect::<Result<String, _>>().ok().filter(|_| odd.is_empty())
        }
        Charset::Bytes(last) => bytes.iter().map(|byte| (*byte <= last).then(|| char::from(*byte))).collect(),
    };
    text.map(Value::from).ok_or_else(|| CallError::at(0, "this is not text in that encoding"))
}

fn urlencode(args: &Arguments) -> CallResult {
    Ok(utf8_percent_encode(&args.text(0)?, URL_ESCAPED).to_string().replace(' ', "+").into())
}

fn urldecode(args: &Arguments) -> CallResult {
    let text = args.text(0)?.replace('+', " ");
    if text.split('%').skip(1).any(|after| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() < 2) {
        return Err(CallError::at(0, "a % must be followed by two hexadecimal digits"));
    }
    utf8(percent_decode_str(&text).collect())
}
