//! Addresses and prefixes, in IPv4 and IPv6.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use num_traits::{Signed, ToPrimitive};

use super::{Arguments, CallError, CallResult, Function, MANY, whole};
use crate::model::Value;

pub const FUNCTIONS: &[Function] = &[
    whole("cidrcontains", 2..=2, cidrcontains),
    whole("cidrhost", 2..=2, cidrhost),
    whole("cidrnetmask", 1..=1, cidrnetmask),
    whole("cidrsubnet", 3..=3, cidrsubnet),
    whole("cidrsubnets", 1..=MANY, cidrsubnets),
];

fn prefix(args: &Arguments, at: usize) -> CallResult<IpNet> {
    let text = args.text(at)?;
    let invalid = |_| CallError::at(at, format!("{} is not a prefix such as 192.0.2.0/24", args.show(&text)));
    text.parse().map_err(invalid)
}

/// The number with the lowest `count` bits set.
fn low_bits(count: u8) -> u128 {
    u128::MAX.checked_shr(128 - u32::from(count)).unwrap_or(0)
}

fn host_bits(net: IpNet) -> u8 {
    net.max_prefix_len() - net.prefix_len()
}

/// `offset` must lie within the network.
fn address(net: IpNet, offset: u128) -> IpAddr {
    match net.network() {
        IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() | offset as u32).into(),
        IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() | offset).into(),
    }
}

/// The bits that the argument adds to the prefix.
fn new_bits(args: &Arguments, at: usize, net: IpNet) -> CallResult<u8> {
    let bits = u8::try_from(args.natural(at)?).ok().filter(|bits| *bits <= host_bits(net));
    bits.ok_or_else(|| CallError::at(at, "the prefix cannot be extended by that many bits"))
}

fn subnet(net: IpNet, bits: u8, offset: u128) -> Value {
    format!("{}/{}", address(net, offset), net.prefix_len() + bits).into()
}

fn cidrcontains(args: &Arguments) -> CallResult {
    let outer = prefix(args, 0)?;
    let inner = args.text(1)?.parse::<IpAddr>().map(IpNet::from).or_else(|_| prefix(args, 1))?;
    if outer.max_prefix_len() != inner.max_prefix_len() {
        return Err(CallError::whole("IPv4 and IPv6 cannot be compared"));
    }
    Ok(outer.contains(&inner).into())
}

/// A negative number counts back from the end.
fn cidrhost(args: &Arguments) -> CallResult {
    let net = prefix(args, 0)?;
    let number = args.number(1)?.to_ratio().into_owned();
    let last = low_bits(host_bits(net));
    let offset = match number.numer() {
        _ if !number.is_integer() => None,
        host if host.is_negative() => (host + last + 1_u8).to_u128(),
        host => host.to_u128().filter(|host| *host <= last),
    };
    Ok(address(net, offset.ok_or_else(|| CallError::at(1, "the prefix has no host with this number"))?)
        .to_string()
        .into())
}

fn cidrnetmask(args: &Arguments) -> CallResult {
    match prefix(args, 0)? {
        IpNet::V4(net) => Ok(net.netmask().to_string().into()),
        IpNet::V6(_) => Err(CallError::at(0, "only IPv4 has netmasks")),
    }
}

fn cidrsubnet(args: &Arguments) -> CallResult {
    let net = prefix(args, 0)?;
    let bits = new_bits(args, 1, net)?;
    let number = args.number(2)?.to_ratio().into_owned();
    let number = number.numer().to_u128().filter(|index| number.is_integer() && *index <= low_bits(bits));
    let number = number.ok_or_else(|| CallError::at(2, "this number does not fit in the new bits"))?;
    Ok(subnet(net, bits, number.checked_shl(u32::from(host_bits(net) - bits)).unwrap_or(0)))
}

/// Each subnet starts at the first free address that suits its size.
fn cidrsubnets(args: &Arguments) -> CallResult {
    let net = prefix(args, 0)?;
    let mut free = Some(0_u128);
    let mut subnets = Vec::new();
    for at in 1..args.values.len() {
        let bits = Some(new_bits(args, at, net)?).filter(|bits| *bits > 0);
        let bits = bits.ok_or_else(|| CallError::at(at, "the prefix must be extended by at least one bit"))?;
        let size = low_bits(host_bits(net) - bits) + 1;
        let start = free.and_then(|free| free.checked_next_multiple_of(size));
        let start = start.filter(|start| *start <= low_bits(host_bits(net)));
        let start = start.ok_or_else(|| CallError::at(at, "the prefix has no room left for this subnet"))?;
        subnets.push(subnet(net, bits, start));
        free = start.checked_add(size);
    }
    Ok(Value::list(subnets))
}
