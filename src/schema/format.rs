//! The shapes that text can be required to have, and which spellings of it are equal.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{LazyLock, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One line. Proxmox trims it.
    Line,
    /// Any number of lines. Trailing white space does not count.
    Lines,
    /// [`Self::Lines`] of up to this many characters, for an option in which Proxmox takes `0` for none.
    Notes(usize),
    /// One line of up to this many characters, for an option in which Proxmox takes `0` for none.
    Comment(usize),
    /// One line of up to this many characters, for a file that Proxmox writes without an encoding. A single character
    /// beyond Latin-1 garbles all the text in such a file, that of other objects too.
    Latin1(usize),
    /// Kept and compared exactly.
    Exact,
    /// One line: a regular expression for all of it, and what that describes.
    Pattern(&'static str, &'static str),
    DnsName,
    /// The name of a node, storage, bridge or the like.
    Id,
    Tag,
    Mac,
    Machine,
    Ip,
    /// An address, which may name its interface: `fe80::1%eth0`.
    ScopedIp,
    /// An address or a network. A single address equals its `/32` or `/128`.
    Cidr,
    /// A network, with a prefix length of at least 8.
    Network,
    Ipv4,
    Ipv6,
    /// An address with its prefix length, or one of the words.
    Ipv4Config(&'static [&'static str]),
    Ipv6Config(&'static [&'static str]),
    SshKey,
    /// `NAME=value`, kept exactly.
    Variable,
    Url,
}

impl Format {
    /// The text as it is sent.
    pub fn tidy(self, text: &str) -> &str {
        match self {
            Self::Exact | Self::Variable => text,
            Self::Lines | Self::Notes(_) => text.trim_end(),
            _ => text.trim(),
        }
    }

    /// What was expected, if `text` does not fit.
    pub fn fault(self, text: &str) -> Option<Cow<'static, str>> {
        let word_or = |words: &[&str], example: &str| {
            format!("an address with its prefix length, such as {example}, or {}", words.join(" or "))
        };
        let (fits, expected): (bool, Cow<'static, str>) = match self {
            Self::Exact | Self::Lines => (!text.contains('\0'), "text without a NUL character".into()),
            Self::Line => (!text.contains(char::is_control), "one line of text".into()),
            Self::Comment(most) | Self::Notes(most) | Self::Latin1(most) if text.chars().count() > most => {
                (false, format!("at most {most} characters").into())
            }
            Self::Comment(_) | Self::Notes(_) if text == "0" => {
                (false, "text other than `0`, which Proxmox takes for none".into())
            }
            Self::Latin1(_) if text.chars().any(|c| u8::try_from(c).is_err()) => {
                (false, "text in Latin-1, since Proxmox garbles other characters here".into())
            }
            Self::Comment(_) | Self::Latin1(_) => return Self::Line.fault(text),
            Self::Notes(_) => return Self::Lines.fault(text),
            Self::Pattern(..) if text.contains(char::is_control) => return Self::Line.fault(text),
            Self::Pattern(pattern, what) => (matches(pattern, text), what.into()),
            Self::DnsName => (is_dns_name(text), "a DNS name: letters, digits, `-` and `.`".into()),
            Self::Id => (is_word(text, "_.-"), "a name of letters, digits, `_`, `.` and `-`".into()),
            Self::Tag => (is_word(text, "_+.-"), "a tag of letters, digits, `_`, `+`, `.` and `-`".into()),
            Self::Mac => (is_unicast_mac(text), "a unicast MAC address, such as BC:24:11:00:00:01".into()),
            Self::Machine => (
                matches(r"(pc|q35|virt|(pc|pc-i440fx|pc-q35|virt)-\d+(\.\d+)+)(\+pve\d+)?(\.pxe)?", text),
                "a machine type, such as q35 or pc-i440fx-9.0".into(),
            ),
            Self::Ip => (text.parse::<IpAddr>().is_ok(), "an IP address".into()),
            Self::ScopedIp => {
                (text.split('%').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok()), "an IP address".into())
            }
            Self::Cidr => (
                text.parse::<IpAddr>().is_ok() || text.parse::<IpNet>().is_ok(),
                "an address or a network, such as 192.0.2.0/24".into(),
            ),
            Self::Network => (
                text.parse::<IpNet>().is_ok_and(|network| network.prefix_len() >= 8),
                "a network with a prefix length of at least 8, such as 192.0.2.0/24".into(),
            ),
            Self::Ipv4 => (text.parse::<Ipv4Addr>().is_ok(), "an IPv4 address".into()),
            Self::Ipv6 => (text.parse::<Ipv6Addr>().is_ok(), "an IPv6 address".into()),
            Self::Ipv4Config(words) => {
                (words.contains(&text) || text.parse::<Ipv4Net>().is_ok(), word_or(words, "192.0.2.20/24").into())
            }
            Self::Ipv6Config(words) => {
                (words.contains(&text) || text.parse::<Ipv6Net>().is_ok(), word_or(words, "2001:db8::20/64").into())
            }
            Self::SshKey => (
                !text.contains('\n') && text.split_whitespace().skip(1).any(is_key_blob),
                "a whole OpenSSH public key, such as `ssh-ed25519 AAAA… comment`".into(),
            ),
            Self::Variable => {
                (matches(r"[A-Za-z0-9_]+=[^\x00-\x08\x0a-\x1F\x7F]*", text), "NAME=value, on one line".into())
            }
            Self::Url => (
                url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
                "an http:// or https:// URL".into(),
            ),
        };
        (!fits).then_some(expected)
    }

    /// One spelling for all that mean the same.
    pub fn fold(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Tag | Self::Mac => text.to_lowercase().into(),
            Self::Lines | Self::Notes(_) => text.replace("\r\n", "\n").into(),
            Self::Ip | Self::Ipv6 => text.parse::<IpAddr>().map_or(text.into(), |ip| ip.to_string().into()),
            Self::Cidr | Self::Network => match text.parse::<IpNet>() {
                Ok(net) if net.prefix_len() == net.max_prefix_len() => net.addr().to_string().into(),
                Ok(net) => net.to_string().into(),
                Err(_) => Self::Ip.fold(text),
            },
            Self::Ipv6Config(_) => text.parse::<Ipv6Net>().map_or(text.into(), |net| net.to_string().into()),
            _ => text.into(),
        }
    }

    /// Whether `live` is what `desired` asks for. Proxmox pins `q35` to a version, which still satisfies `q35`.
    pub fn satisfied_by(self, desired: &str, live: &str) -> bool {
        match (self, desired) {
            (Self::Machine, "q35") if live.starts_with("pc-q35-") => true,
            (Self::Machine, "pc") if live.starts_with("pc-i440fx-") => true,
            _ => self.fold(desired) == self.fold(live),
        }
    }
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| is_word(label, "-") && !label.ends_with('-');
    text.len() <= 255 && text.split('.').all(is_label)
}

fn is_unicast_mac(text: &str) -> bool {
    let octet = |part: &str| hex::decode(part).ok().filter(|bytes| bytes.len() == 1).map(|bytes| bytes[0]);
    let octets: Option<Vec<u8>> = text.split(':').map(octet).collect();
    octets.is_some_and(|octets| octets.len() == 6 && octets[0] & 1 == 0)
}

/// A public key is Base64 of its type and its numbers, each after its length. A certificate goes on in other ways.
fn is_key_blob(word: &str) -> bool {
    let blob = BASE64_STANDARD.decode(word).unwrap_or_default();
    let (mut rest, mut parts) = (blob.as_slice(), Vec::new());
    while let Some((length, tail)) = rest.split_first_chunk()
        && let Some((part, tail)) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        parts.push(part);
        rest = tail;
    }
    parts.len() > 1 && (rest.is_empty() || parts[0].ends_with(b"-cert-v01@openssh.com"))
}

/// Whether all of `text` matches. A pattern that does not compile accepts nothing.
fn matches(pattern: &'static str, text: &str) -> bool {
    static COMPILED: LazyLock<Mutex<HashMap<&'static str, Result<Regex, regex::Error>>>> =
        LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let regex = compiled.entry(pattern).or_insert_with(|| {
        let pattern = pattern.replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]");
        Regex::new(&format!("^(?:{pattern})$"))
    });
    regex.as_ref().is_ok_and(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_does_not_compile_accepts_nothing() {
        assert_eq!(Format::Pattern(".*", "anything").fault("a"), None);
        assert_eq!(Format::Pattern(".*(", "anything").fault("a").as_deref(), Some("anything"));
    }
}
