//! The protocols, ports and ICMP types that a firewall rule can name. A node has the names from Debian's `/etc`.

use crate::sandbox::text::{is_digits, split_list};

/// Names and numbers.
const PROTOCOLS: &str = "\
    ip hopopt icmp igmp ggp ipencap st tcp egp igp pup udp hmp xns-idp rdp iso-tp4 dccp xtp ddp idpr-cmtp ipv6
    ipv6-route ipv6-frag idrp rsvp gre esp ah skip ipv6-icmp ipv6-nonxt ipv6-opts rspf vmtp eigrp ospf ax.25 ipip
    etherip encap pim ipcomp vrrp l2tp isis sctp fc mobility-header udplite mpls-in-ip manet hip shim6 wesp rohc
    ethernet mptcp icmpv6 0 1 2 3 4 5 6 8 9 12 17 20 22 27 29 33 36 37 38 41 43 44 45 46 47 50 51 57 58 59 60 73 81
    88 89 93 94 97 98 103 108 112 115 124 132 133 135 136 137 138 139 140 141 142 143 262";
const SERVICES: &str = "\
    acr-nema afpovertcp afs3-bos afs3-callback afs3-fileserver afs3-kaserver afs3-prserver afs3-rmtsys afs3-update
    afs3-vlserver afs3-volser amanda amandaidx amidxtape amqp amqps asf-rmcp asp auth babel bacula-dir bacula-fd
    bacula-sd bbs bgp bgpd biff binkp bootpc bootps canna cfengine chargen cisco-sccp clc-build-daemon clearcase
    cmip-agent cmip-man codaauth2 codasrv codasrv-se csync2 cvspserver daap datametrics daytime db-lsp dcap
    dhcpv6-client dhcpv6-server dicom dict dircproxy discard distcc domain domain-s echo epmap epmd exec
    f5-globalsite f5-iquery fax fido finger font-service freeciv fsp ftp ftp-data ftps ftps-data gdomap gds-db git
    gnunet gnutella-rtr gnutella-svc gopher gpsd gris groupwise gsidcap gsiftp gsigatekeeper hkp http http-alt https
    hylafax iax icpv2 imap2 imaps ingreslock ipp iprop ipsec-nat-t ipx ircd ircs-u isakmp iscsi-target isisd isns
    iso-tsap kamanda kerberos kerberos-adm kerberos-master kerberos4 kermit klogin kpasswd krb-prop kshell l2f ldap
    ldaps ldp login lotusnote mailq mdns microsoft-ds moira-db moira-update moira-ureg mon ms-sql-m ms-sql-s
    ms-wbt-server mtn munin mysql mysql-proxy nbd netbios-dgm netbios-ns netbios-ssn netstat nfs nntp nntps nqs nrpe
    nsca ntalk ntp ntske nut omniorb openvpn ospf6d ospfapi ospfd passwd-server pawserv pop3 pop3s poppassd
    postgresql predict printer proofd ptp-event ptp-general puppet qmqp qmtp qotd radius radius-acct radmin-port
    redis remctl ripd ripngd rmiregistry rmtcfg rootd route rpc2portmap rplay rsync rtcm-sc104 rtsp sa-msg-port saft
    sane-port sge-execd sge-qmaster sgi-cad sgi-cmsd sgi-crsd sgi-gcd shell sieve silc sip sip-tls skkserv smtp smux
    snmp snmp-trap snpp socks spamd ssh submission submissions sunrpc supfiledbg supfilesrv suucp svn svrloc syslog
    syslog-tls sysrqd systat tacacs talk tcpmux telnet telnets tfido tftp time tinc tproxy uucp venus venus-se
    webmin who whois wnn6 x11 x11-1 x11-2 x11-3 x11-4 x11-5 x11-6 x11-7 xdmcp xinetd xmms2 xmpp-client xmpp-server
    xtel xtelw z3950 zabbix-agent zabbix-trapper zebra zebrasrv zephyr-clt zephyr-hm zephyr-srv zope zope-ftp zserv";
const ICMP_TYPES: &str = "\
    any echo-reply destination-unreachable network-unreachable host-unreachable protocol-unreachable
    port-unreachable fragmentation-needed source-route-failed network-unknown host-unknown network-prohibited
    host-prohibited TOS-network-unreachable TOS-host-unreachable communication-prohibited host-precedence-violation
    precedence-cutoff source-quench redirect network-redirect host-redirect TOS-network-redirect TOS-host-redirect
    echo-request router-advertisement router-solicitation time-exceeded ttl-zero-during-transit
    ttl-zero-during-reassembly parameter-problem ip-header-bad required-option-missing timestamp-request
    timestamp-reply address-mask-request address-mask-reply";
const ICMPV6_TYPES: &str = "\
    destination-unreachable no-route communication-prohibited beyond-scope address-unreachable port-unreachable
    failed-policy reject-route packet-too-big time-exceeded ttl-zero-during-transit ttl-zero-during-reassembly
    parameter-problem bad-header unknown-header-type unknown-option echo-request echo-reply router-solicitation
    router-advertisement neighbor-solicitation neighbour-solicitation neighbor-advertisement neighbour-advertisement
    redirect";

fn lists(names: &str, name: &str) -> bool {
    split_list(names).any(|listed| listed == name)
}

pub fn protocol(name: &str) -> Result<(), String> {
    if name.is_empty() || lists(PROTOCOLS, name) { Ok(()) } else { Err(format!("unknown protocol '{name}'")) }
}

/// Whether the ICMP protocol of this name has such a type.
pub fn is_icmp_type(protocol: &str, name: &str) -> bool {
    lists(if protocol == "icmp" { ICMP_TYPES } else { ICMPV6_TYPES }, name)
}

pub fn icmp_type(name: &str) -> Result<(), String> {
    let is_known = name.is_empty() || lists(ICMP_TYPES, name) || lists(ICMPV6_TYPES, name);
    if is_known { Ok(()) } else { Err(format!("invalid icmp-type value '{name}'")) }
}

/// A destination port may also be an ICMP type.
pub fn destination_ports(list: &str) -> Result<(), String> {
    if list.split(',').all(|item| icmp_type(item).is_ok()) { Ok(()) } else { source_ports(list) }
}

/// Numbers, ranges and the names of services.
pub fn source_ports(list: &str) -> Result<(), String> {
    if list.ends_with(',') {
        return Err("extraneous commas in list".into());
    }
    let number = |text: &str| text.parse::<u16>().map_err(|_| format!("invalid port '{text}'"));
    let mut count = 0;
    for item in list.split_terminator(',') {
        match item.split_once(':') {
            Some((first, last)) if is_digits(first) && is_digits(last) => {
                if number(first)? > number(last)? {
                    return Err(format!("backwards range '{item}' not allowed, did you mean '{last}:{first}'?"));
                }
                count += 2;
            }
            _ if is_digits(item) => {
                number(item)?;
                count += 1;
            }
            _ if lists(SERVICES, item) => {}
            _ => return Err(format!("invalid port '{item}'")),
        }
    }
    if count > 15 { Err("too many entries in port list (> 15 numbers)".into()) } else { Ok(()) }
}
