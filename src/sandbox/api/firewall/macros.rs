//! The firewall's macros, and the protocol and ports that each of them sets.

use crate::sandbox::error::{Error, Result};
use crate::sandbox::text::{Map, split_list};

/// Each is `NAME/PROTO/DPORT/SPORT`. A `*` stands for several values.
const MACROS: &str = "\
    Amanda/*/10080 Auth/tcp/113 BGP/tcp/179 BitTorrent/*/* BitTorrent32/*/* CVS/tcp/2401 Ceph/tcp/* Citrix/*/*
    DAAP/*/3689 DCC/tcp/6277 DHCPfwd/udp/67:68/67:68 DHCPv6/udp/546:547/546:547 DNS/*/53 Distcc/tcp/3632 FTP/tcp/21
    Finger/tcp/79 GNUnet/*/* GRE/47 Git/tcp/9418 HKP/tcp/11371 HTTP/tcp/80 HTTPS/tcp/443 ICPV2/udp/3130 ICQ/tcp/5190
    IMAP/tcp/143 IMAPS/tcp/993 IPIP/94 IPsec/*/500/500 IPsecah/*/500/500 IPsecnat/*/* IRC/tcp/6667
    Jetdirect/tcp/9100 L2TP/udp/1701 LDAP/tcp/389 LDAPS/tcp/636 MDNS/udp/5353 MSNP/tcp/1863 MSSQL/tcp/1433
    Mail/tcp/* Munin/tcp/4949 MySQL/tcp/3306 NNTP/tcp/119 NNTPS/tcp/563 NTP/udp/123 NeighborDiscovery/icmpv6/*
    OSPF/89 OpenVPN/udp/1194 PCA/*/* PMG/tcp/8006 POP3/tcp/110 POP3S/tcp/995 PPtP/*/1723 Ping/icmp/echo-request
    PostgreSQL/tcp/5432 Printer/tcp/515 RDP/tcp/3389 RIP/udp/520 RNDC/tcp/953 Razor/tcp/2703 Rdate/tcp/37
    Rsync/tcp/873 SANE/tcp/6566 SMB/*/*/137 SMBswat/tcp/901 SMTP/tcp/25 SMTPS/tcp/465 SNMP/*/* SPAMD/tcp/783
    SPICEproxy/tcp/3128 SSH/tcp/22 SVN/tcp/3690 SixXS/*/* Squid/tcp/3128 Submission/tcp/587 Syslog/*/514 TFTP/udp/69
    Telnet/tcp/23 Telnets/tcp/992 Time/tcp/37 Trcrt/*/* VNC/tcp/5900:5999 VNCL/tcp/5500 Web/tcp/* Webcache/tcp/8080
    Webmin/tcp/10000 Whois/tcp/43";

pub fn names() -> impl Iterator<Item = &'static str> {
    split_list(MACROS).filter_map(|entry| entry.split('/').next())
}

/// A rule may repeat what its macro sets, and not contradict it.
pub fn check(rule: &Map) -> Result<()> {
    let entry = split_list(MACROS).find(|entry| entry.split('/').next() == rule.get("macro").map(String::as_str));
    for (key, value) in ["proto", "dport", "sport"].into_iter().zip(entry.unwrap_or_default().split('/').skip(1)) {
        if rule.get(key).is_some_and(|own| own != value) {
            return Err(Error::parameter(
                key,
                format!("parameter '{key}' already define in macro (value = '{value}')"),
            ));
        }
    }
    Ok(())
}
