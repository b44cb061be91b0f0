//! Hashes of strings and of files.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::file::read;
use super::{Arguments, CallError, CallResult, Function, whole};

pub const FUNCTIONS: &[Function] = &[
    whole("base64sha256", 1..=1, |args| in_base64::<Sha256>(args.text(0)?.as_bytes())),
    whole("base64sha512", 1..=1, |args| in_base64::<Sha512>(args.text(0)?.as_bytes())),
    whole("filebase64sha256", 1..=1, |args| in_base64::<Sha256>(&read(args)?)),
    whole("filebase64sha512", 1..=1, |args| in_base64::<Sha512>(&read(args)?)),
    whole("filemd5", 1..=1, |args| in_hex::<Md5>(&read(args)?)),
    whole("filesha1", 1..=1, |args| in_hex::<Sha1>(&read(args)?)),
    whole("filesha256", 1..=1, |args| in_hex::<Sha256>(&read(args)?)),
    whole("filesha512", 1..=1, |args| in_hex::<Sha512>(&read(args)?)),
    whole("md5", 1..=1, |args| in_hex::<Md5>(args.text(0)?.as_bytes())),
    whole("sha1", 1..=1, |args| in_hex::<Sha1>(args.text(0)?.as_bytes())),
    whole("sha256", 1..=1, |args| in_hex::<Sha256>(args.text(0)?.as_bytes())),
    whole("sha512", 1..=1, |args| in_hex::<Sha512>(args.text(0)?.as_bytes())),
    whole("uuidv5", 2..=2, uuidv5),
];

fn in_hex<Hash: Digest>(bytes: &[u8]) -> CallResult {
    Ok(hex::encode(Hash::digest(bytes)).into())
}

fn in_base64<Hash: Digest>(bytes: &[u8]) -> CallResult {
    Ok(BASE64_STANDARD.encode(Hash::digest(bytes)).into())
}

fn uuidv5(args: &Arguments) -> CallResult {
    use uuid::Uuid;
    let namespace = match &*args.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => other.parse().map_err(|_| CallError::at(0, "the namespace is dns, url, oid, x500 or a UUID"))?,
    };
    let digest = Sha1::new_with_prefix(namespace).chain_update(&*args.text(1)?).finalize();
    Ok(uuid::Builder::from_sha1_bytes(std::array::from_fn(|at| digest[at])).as_uuid().to_string().into())
}
