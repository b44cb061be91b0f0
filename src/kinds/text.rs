//! The types of text that several kinds share.

use crate::schema::{Format, Problem, Type};

pub const COMMENT: Type = comment(usize::MAX);
pub const LATIN1: Type = latin1(usize::MAX);

#[rustfmt::skip]
pub const KEYBOARDS: &[&str] = &[
    "da", "de", "de-ch", "en-gb", "en-us", "es", "fi", "fr", "fr-be", "fr-ca", "fr-ch", "hu", "is", "it", "ja", "lt", "mk",
    "nl", "no", "pl", "pt", "pt-br", "sl", "sv", "tr",
];

/// The name `0` is none to Proxmox.
pub const HOST: Type = Type::pattern(
    concat!(
        r"[A-Za-z1-9]|[A-Za-z0-9][A-Za-z0-9-]*[A-Za-z0-9]",
        r"|([A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?\.)+[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?",
        r"|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]*"
    ),
    "a DNS name or an IP address, without a port",
);

pub const STORAGE_ID: Type =
    Type::pattern("[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]", "a name that begins with a letter, such as local-zfs");

/// Empty text stands for no address.
pub const EMAIL: Type =
    Type::pattern(r"([A-Za-z0-9_+~-]+(\.[A-Za-z0-9_+~-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?", "an email address");

pub const EMAIL_OR_USER: Type = Type::pattern(
    r"[A-Za-z0-9_+~-]+(\.[A-Za-z0-9_+~-]+)*(@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?",
    "an email address or a user name",
);

/// The time zones that every version of Proxmox takes.
pub fn time_zones() -> impl Iterator<Item = &'static str> + Clone {
    include_str!("time_zones.txt").lines().skip(1).flat_map(str::split_whitespace).chain(["UTC"])
}

/// See [`Format::Comment`].
pub const fn comment(most: usize) -> Type {
    Type::Text(Format::Comment(most))
}

/// See [`Format::Latin1`].
pub const fn latin1(most: usize) -> Type {
    Type::Text(Format::Latin1(most))
}

/// Proxmox trims some lines before it decodes them, and so cuts a last character such as `à` in two if it takes its
/// last byte for one of the `spaces`.
pub fn cut_short(path: &str, line: &str, spaces: &[u8]) -> Option<Problem> {
    let problem = Problem::new(path, "Proxmox would garble the character at the end of this comment's line");
    spaces.contains(line.as_bytes().last()?).then(|| problem.hint("put another after it, such as a full stop"))
}
