//! Proxmox's spellings of sizes, lists, booleans and numbered options.

use std::collections::BTreeMap;

use chrono::DateTime;
use url::Url;

/// Options by name, as text: a config, a request's parameters or a parsed property string.
pub type Map = BTreeMap<String, String>;

pub const MASK: &str = "***";

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;

const UNITS: [(char, u64); 4] = [('T', TIB), ('G', GIB), ('M', MIB), ('K', KIB)];

/// Reads `1.5G` as bytes. A number without a suffix counts in `bare_unit`.
pub fn parse_size(text: &str, bare_unit: u64) -> Option<u64> {
    let suffixed = UNITS.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (number, unit) = suffixed.unwrap_or((text, bare_unit));
    let plain = number.split('.').count() <= 2 && number.split('.').all(is_digits);
    plain.then(|| number.parse::<f64>().ok()).flatten().map(|number| (number * unit as f64) as u64)
}

/// Prints bytes in the largest unit that is exact.
pub fn format_size(bytes: u64) -> String {
    match UNITS.iter().find(|(_, unit)| bytes.is_multiple_of(*unit)) {
        Some((suffix, unit)) => format!("{}{suffix}", bytes / unit),
        None => bytes.to_string(),
    }
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The items of a list. A repeated parameter arrives joined by NUL.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| matches!(c, ',' | ';' | '\0') || c.is_whitespace()).filter(|item| !item.is_empty())
}

pub fn join<T: AsRef<str>>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(separator)
}

/// The boolean words that a property string allows.
pub fn parse_boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Splits `scsi3` into `scsi` and 3. Other names have no number.
pub fn split_slot(key: &str) -> (&str, Option<u32>) {
    let family = key.trim_end_matches(|c: char| c.is_ascii_digit());
    (family, key[family.len()..].parse().ok())
}

/// Whether `key` is one of the numbered options of `family`, as `net0` is of `net`.
pub fn is_slot(key: &str, family: &str) -> bool {
    key.strip_prefix(family).is_some_and(is_digits)
}

/// One named value of a property string.
pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split(',').find_map(|part| part.strip_prefix(key)?.strip_prefix('='))
}

/// The value of a property string's default key, which may or may not be named.
pub fn default_property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    property(text, key).or_else(|| text.split(',').find(|part| !part.is_empty() && !part.contains('=')))
}

pub fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn map_of<const N: usize>(pairs: [(&str, &str); N]) -> Map {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// An option, or empty if it is unset.
pub fn value_of<'a>(options: &'a Map, key: &str) -> &'a str {
    options.get(key).map_or("", String::as_str)
}

/// Masks a URL's user, password and query, which is where a signed link keeps its secret.
pub fn without_credentials(text: &str) -> String {
    let Ok(mut url) = Url::parse(text) else { return MASK.into() };
    if (!url.username().is_empty() || url.password().is_some())
        && url.set_password(None).and(url.set_username(MASK)).is_err()
    {
        return MASK.into();
    }
    if url.query().is_some() {
        url.set_query(Some(MASK));
    }
    url.into()
}

/// Text as it comes back from a file that Proxmox does not encode: as it was if it fits Latin-1, or else as its bytes.
pub fn written_unencoded(text: &str) -> String {
    if text.chars().all(|c| u8::try_from(c).is_ok()) { text.to_owned() } else { as_latin1(text.as_bytes()) }
}

/// Reads each byte as a character.
pub fn as_latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Prints a Unix time in UTC, by a pattern such as `%F`.
pub fn format_time(seconds: u64, pattern: &str) -> String {
    let time = i64::try_from(seconds).ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    time.unwrap_or_default().format(pattern).to_string()
}
