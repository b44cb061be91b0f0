//! Values that the server makes up: times, identifiers and password hashes.

use std::time::{SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

/// Seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

pub fn random_hex(bytes: usize) -> String {
    hex::encode((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>())
}

pub fn uuid() -> String {
    [4, 2, 2, 2, 6].map(random_hex).join("-")
}

/// Bytes as `AA:BB:…`, the spelling of fingerprints and MACs.
pub fn colon_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect::<Vec<_>>().join(":")
}

/// A random MAC that starts with `prefix`, which may end in the middle of an octet.
pub fn mac(prefix: &str) -> String {
    let random = colon_hex(&rand::random::<[u8; 6]>());
    format!("{}{}", prefix.to_uppercase(), random.get(prefix.len()..).unwrap_or_default())
}

/// A salted hash, so that no secret is kept as it was sent.
pub fn hash_secret(secret: &str) -> String {
    hash_with_salt(&random_hex(16), secret)
}

pub fn verify_secret(stored_hash: &str, secret: &str) -> bool {
    stored_hash.split_once('$').is_some_and(|(salt, _)| hash_with_salt(salt, secret) == stored_hash)
}

fn hash_with_salt(salt: &str, secret: &str) -> String {
    format!("{salt}${}", hex::encode(Sha256::digest(format!("{salt}{secret}"))))
}
