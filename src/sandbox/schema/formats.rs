//! Named formats for text, each with the complaint that Proxmox makes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::ports;
use crate::sandbox::calendar::Schedule;
use crate::sandbox::text::{MIB, is_digits, parse_size, split_list};

/// Checks a value, and returns Proxmox's complaint if it does not fit.
pub type Format = fn(&str) -> Result<(), String>;

macro_rules! format_of {
    (|$value:ident| $fits:expr, $($complaint:tt)*) => {
        |$value| if $fits { Ok(()) } else { Err(format!($($complaint)*)) }
    };
}

/// Holds a value against the format of this name.
pub fn check_format(name: &str, value: &str) -> Result<(), String> {
    named(name).ok_or_else(|| format!("no format is named '{name}'"))?(value)
}

pub fn named(name: &str) -> Option<Format> {
    Some(match name {
        "vmid" => format_of!(
            |v| is_digits(v) && !v.starts_with('0') && (3..=9).contains(&v.len()),
            "value does not look like a valid VM ID"
        ),
        "dns" => format_of!(|v| v.split('.').all(is_label), "value does not look like a valid DNS name"),
        "node" => format_of!(|v| is_label(v), "value does not look like a valid node name"),
        "id" => format_of!(|v| is_identifier(v, "_-"), "invalid configuration ID '{v}'"),
        "storage" => format_of!(|v| is_identifier(v, "_-."), "storage ID '{v}' contains illegal characters"),
        "pool" => pool,
        "role" => format_of!(|v| is_word(v, "_-."), "role name '{v}' contains invalid characters"),
        "group" => format_of!(|v| is_word(v, "_-."), "group name '{v}' contains invalid characters"),
        "user" => format_of!(|v| is_user(v), "value '{v}' does not look like a valid user name"),
        "token" => format_of!(
            |v| v.rsplit_once('!').is_some_and(|(user, name)| is_user(user) && is_identifier(name, "_-.")),
            "value '{v}' does not look like a valid token ID"
        ),
        "email" => format_of!(
            |v| v.is_empty() || v.split_once('@').is_some_and(|(to, at)| is_word(to, "_+-~.") && is_word(at, "-.")),
            "value does not look like a valid email address"
        ),
        "tag" => format_of!(|v| is_word(v, "_+.-") && !v.starts_with(['+', '.', '-']), "invalid characters in tag"),
        "bridge" => format_of!(|v| is_word(v, "_-."), "invalid bridge id '{v}'"),
        "mac" => format_of!(|v| is_unicast_mac(v), "value does not look like a valid unicast MAC address"),
        "mac-prefix" => format_of!(|v| is_mac_prefix(v), "value is not a valid unicast MAC address prefix"),
        "mac-octets" => {
            format_of!(|v| is_mac_prefix(v) && v.len() % 3 != 1, "value is not a valid unicast MAC address prefix")
        }
        "graphite-path" => format_of!(|v| v.split('.').all(is_label), "value does not look like a valid graphite path"),
        "ipv4" => format_of!(|v| v.parse::<Ipv4Addr>().is_ok(), "value does not look like a valid IPv4 address"),
        "ipv6" => format_of!(|v| v.parse::<Ipv6Addr>().is_ok(), "value does not look like a valid IPv6 address"),
        "ip" => format_of!(
            |v| v.split('%').next().is_some_and(|ip| ip.parse::<IpAddr>().is_ok()),
            "value does not look like a valid IP address"
        ),
        "cidr" => format_of!(|v| v.parse::<IpNet>().is_ok(), "value does not look like a valid CIDR network"),
        "address" => format_of!(
            |v| v.parse::<IpAddr>().is_ok() || v.split('.').all(is_label),
            "value does not look like a valid address: {v}"
        ),
        "ipv4-config" => format_of!(
            |v| matches!(v, "dhcp" | "manual") || v.parse::<Ipv4Net>().is_ok(),
            "value does not look like a valid ipv4 network configuration"
        ),
        "ipv6-config" => format_of!(
            |v| matches!(v, "auto" | "dhcp" | "manual") || v.parse::<Ipv6Net>().is_ok(),
            "value does not look like a valid ipv6 network configuration"
        ),
        "urlencoded" => format_of!(|v| v.is_empty() || is_word(v, "-%_.!~*'()"), "invalid urlencoded string: {v}"),
        "size" => format_of!(|v| parse_size(v, 1).is_some(), "value does not look like a valid disk size: {v}"),
        "volume" => format_of!(|v| is_volume(v), "unable to parse volume ID '{v}'"),
        "volume-or-path" => format_of!(|v| v.starts_with('/') || is_volume(v), "unable to parse volume ID '{v}'"),
        "drive-file" => format_of!(
            |v| matches!(v, "none" | "cdrom") || v.starts_with('/') || is_volume(v),
            "unable to parse volume ID '{v}'"
        ),
        "ct-path" => format_of!(
            |v| !v.split('/').any(|part| matches!(part, "." | "..")),
            "{v} contains illegal character sequences"
        ),
        "content" => format_of!(
            |v| matches!(v, "images" | "rootdir" | "vztmpl" | "iso" | "backup" | "snippets" | "import" | "none"),
            "invalid content type '{v}'"
        ),
        "hotplug" => format_of!(
            |v| matches!(v, "0" | "1")
                || split_list(v)
                    .all(|part| matches!(part, "network" | "disk" | "cpu" | "memory" | "usb" | "cloudinit")),
            "invalid hotplug feature in '{v}'"
        ),
        "startup" => format_of!(
            |v| v != "0"
                && v.split(',').all(|part| {
                    let (key, number) = part.split_once('=').unwrap_or(("order", part));
                    matches!(key, "order" | "up" | "down") && is_digits(number)
                }),
            "unable to parse startup options"
        ),
        "cidr4" => format_of!(|v| v.parse::<Ipv4Net>().is_ok(), "value does not look like a valid CIDR network"),
        "cidr6" => format_of!(|v| v.parse::<Ipv6Net>().is_ok(), "value does not look like a valid CIDR network"),
        "ip-or-cidr" => format_of!(
            |v| v.parse::<IpAddr>().is_ok() || v.parse::<IpNet>().is_ok(),
            "value does not look like a valid IP address or CIDR network"
        ),
        "netmask" => format_of!(
            |v| v.parse::<Ipv4Addr>().is_ok() || v.parse::<u8>().is_ok_and(|bits| bits <= 32),
            "value does not look like a valid IP netmask"
        ),
        "iface" => format_of!(|v| is_identifier(v, "_.:") && v.len() <= 20, "invalid network interface name '{v}'"),
        "vlans" => format_of!(
            |v| v.splitn(2, '-').all(|id| matches!(id.parse(), Ok(1..=4094_u16))),
            "invalid VLAN tag or range '{v}'"
        ),
        "protocol" => ports::protocol,
        "icmp-type" => ports::icmp_type,
        "source-ports" => ports::source_ports,
        "destination-ports" => ports::destination_ports,
        "path" => format_of!(|v| v.starts_with('/'), "value does not look like a valid absolute path"),
        "recipient" => format_of!(
            |v| is_word(v.split('@').next().unwrap_or(v), "_+-~.") && v.split('@').skip(1).all(|at| is_word(at, "-.")),
            "value does not look like a valid email address or user name"
        ),
        "mount-options" => format_of!(|v| !v.contains(char::is_whitespace), "invalid options '{v}'"),
        "content-dir" => format_of!(
            |v| v.split_once('=').is_some_and(|(content, folder)| {
                check_format("content", content).is_ok() && !folder.is_empty() && !folder.contains("..")
            }),
            "invalid override '{v}'"
        ),
        "block-size" => block_size,
        "time-zone" => format_of!(
            |v| matches!(v, "host" | "UTC") || split_list(include_str!("time_zones.txt")).any(|zone| zone == v),
            "invalid time zone '{v}'"
        ),
        "address-bits" => format_of!(
            |v| v == "host" || matches!(v.parse(), Ok(8..=64_u8)),
            "value must be an integer between 8 and 64 or 'host'"
        ),
        "calendar" => format_of!(|v| Schedule::parse(v).is_some(), "invalid calendar event '{v}'"),
        "ha-node" => format_of!(
            |v| v.split_once(':').map_or(is_label(v), |(node, priority)| is_label(node) && is_digits(priority)),
            "value does not look like a valid HA node"
        ),
        "ha-resource" => format_of!(
            |v| matches!(v.split_once(':'), Some(("vm" | "ct", vmid)) if is_digits(vmid)),
            "value does not look like a valid ha resource id"
        ),
        _ => return None,
    })
}

fn pool(name: &str) -> Result<(), String> {
    if name.split('/').count() > 3 {
        Err(format!("pool name '{name}' nested too deeply (max levels = 3)"))
    } else if name.split('/').all(|part| is_word(part, "_-.")) {
        Ok(())
    } else {
        Err(format!("pool name '{name}' contains invalid characters"))
    }
}

fn block_size(text: &str) -> Result<(), String> {
    let is_plain = !text.starts_with('0') && is_digits(text.trim_end_matches(['k', 'K', 'm', 'M']));
    match parse_size(&text.to_uppercase(), 1).filter(|_| is_plain) {
        Some(size) if size.is_power_of_two() && (512..=16 * MIB).contains(&size) => Ok(()),
        Some(_) => Err(format!(
            "value '{text}' is not a valid ZFS blocksize. Must be a power of 2 between 512B and 16MiB (e.g., 4k, 8k, \
             16k, 64k, 1m)."
        )),
        None => Err(format!(
            "invalid ZFS blocksize format '{text}'. Use a positive number (no leading zeros) with an optional 'k' or \
             'm' suffix."
        )),
    }
}

/// Letters, digits and the given punctuation.
fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_identifier(text: &str, punctuation: &str) -> bool {
    text.len() > 1 && text.starts_with(|c: char| c.is_ascii_alphabetic()) && is_word(text, punctuation)
}

fn is_label(text: &str) -> bool {
    is_word(text, "-") && !text.starts_with('-') && !text.ends_with('-')
}

fn is_user(text: &str) -> bool {
    text.rsplit_once('@').is_some_and(|(name, realm)| {
        let odd = |c: char| c.is_whitespace() || matches!(c, ':' | '/');
        !name.is_empty() && !name.contains(odd) && is_identifier(realm, "_-.")
    })
}

fn is_volume(text: &str) -> bool {
    text.split_once(':').is_some_and(|(storage, name)| is_identifier(storage, "_-.") && !name.is_empty())
}

fn is_unicast_mac(text: &str) -> bool {
    let octets: Option<Vec<_>> = text.split(':').map(|octet| hex::decode(octet).ok()).collect();
    octets.is_some_and(|octets| octets.len() == 6 && octets.iter().all(|o| o.len() == 1) && octets[0][0] & 1 == 0)
}

/// The start of a unicast MAC: one to three octets, and at most one further digit.
fn is_mac_prefix(text: &str) -> bool {
    let completed = "00:00:00:00:00:00".get(text.len()..).map(|rest| format!("{text}{rest}"));
    (2..=10).contains(&text.len()) && completed.is_some_and(|mac| is_unicast_mac(&mac))
}
