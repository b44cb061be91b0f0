//! The options of each level of firewall, each table ending in its `rules`.
//!
//! An option has a default here only where Proxmox's schema and its firewall agree on one.

use super::{own_names, rule};
use crate::schema::{Field, Type};

pub(super) const LOG_LEVEL: Type =
    Type::Enum(&["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug", "nolog"]);

fn flag(name: &'static str, doc: &'static str) -> Field {
    Field::new(name, Type::Bool, doc)
}

fn policies() -> [Field; 2] {
    let verdict = || Type::Enum(&["ACCEPT", "REJECT", "DROP"]);
    [
        Field::new("policy_in", verdict(), "The verdict on incoming packets that no rule matches.").default("DROP"),
        Field::new("policy_out", verdict(), "The verdict on outgoing packets that no rule matches.").default("ACCEPT"),
    ]
}

fn log_levels() -> [Field; 2] {
    [
        Field::new("log_level_in", LOG_LEVEL, "The log level of incoming packets that meet the policy."),
        Field::new("log_level_out", LOG_LEVEL, "The log level of outgoing packets that meet the policy."),
    ]
}

fn table(on_by_default: bool, options: impl IntoIterator<Item = Field>) -> Vec<Field> {
    let enable = flag("enable", "Whether it filters.").default(if on_by_default { "1" } else { "0" });
    [enable].into_iter().chain(options).chain([rule::field()]).collect()
}

pub(super) fn cluster() -> Vec<Field> {
    let limit = vec![
        flag("enable", "Whether logging is limited.").bare().required(),
        Field::new(
            "rate",
            Type::pattern(r"[1-9][0-9]*/(second|minute|hour|day)", "a rate, such as 1/second"),
            "The limit.",
        ),
        Field::new("burst", Type::COUNT, "How many packets are logged before the limit holds."),
    ];
    let own = [
        Field::new("policy_forward", Type::Enum(&["ACCEPT", "DROP"]), "The verdict on other forwarded packets.")
            .since(8, 3),
        flag("ebtables", "Filter on layer 2 too.").default("1"),
        Field::new("log_ratelimit", Type::Props(limit), "How much is logged."),
    ];
    table(false, policies().into_iter().chain(own))
}

pub(super) fn node() -> Vec<Field> {
    let number = |name, least, most, doc| Field::new(name, Type::Int(least, most), doc);
    let helpers = Type::Enum(&["amanda", "ftp", "irc", "netbios-ns", "pptp", "sane", "sip", "snmp", "tftp"]);
    let own = [
        Field::new("log_level_forward", LOG_LEVEL, "The log level of forwarded packets that meet the policy.")
            .since(8, 3),
        flag("nftables", "Use the nftables firewall.").default("0").since(8, 2),
        flag("ndp", "Allow IPv6 neighbour discovery."),
        flag("nosmurfs", "Drop packets from broadcast addresses."),
        Field::new("smurf_log_level", LOG_LEVEL, "The log level of those."),
        flag("tcpflags", "Drop packets with illegal TCP flags.").default("0"),
        Field::new("tcp_flags_log_level", LOG_LEVEL, "The log level of those."),
        flag("protection_synflood", "Limit the SYN packets from each address.").default("0"),
        number("protection_synflood_rate", 0, i64::MAX, "That limit, per second.").default("200"),
        number("protection_synflood_burst", 0, i64::MAX, "The burst allowed above it.").default("1000"),
        flag("log_nf_conntrack", "Log connection tracking.").default("0"),
        flag("nf_conntrack_allow_invalid", "Allow packets that belong to no valid connection.").default("0"),
        Field::new("nf_conntrack_helpers", Type::set(helpers, ','), "The protocols whose connections are followed."),
        number("nf_conntrack_max", 32768, i64::MAX, "How many connections are tracked.").default("262144"),
        number("nf_conntrack_tcp_timeout_established", 7875, i64::MAX, "Seconds that an idle connection is tracked.")
            .default("432000"),
        number("nf_conntrack_tcp_timeout_syn_recv", 30, 60, "Seconds that a half-open one is.").default("60"),
    ];
    table(true, log_levels().into_iter().chain(own))
}

pub fn guest() -> Vec<Field> {
    let own = [
        flag("dhcp", "Allow DHCP."),
        flag("ndp", "Allow IPv6 neighbour discovery."),
        flag("radv", "Allow it to send router advertisements."),
        flag("macfilter", "Drop what it sends from another MAC address.").default("1"),
        flag("ipfilter", "Drop what it sends from another IP address."),
    ];
    table(false, policies().into_iter().chain(own).chain(log_levels()).chain(own_names::fields()))
}

pub(super) fn vnet() -> Vec<Field> {
    let own = [
        Field::new("policy_forward", Type::Enum(&["ACCEPT", "DROP"]), "The verdict on packets that no rule matches."),
        Field::new("log_level_forward", LOG_LEVEL, "The log level of those."),
    ];
    table(false, own)
}
