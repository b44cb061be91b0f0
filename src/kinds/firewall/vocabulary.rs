//! The protocols, services, ICMP types and macros that a node knows by name.

use super::rule::{Params, cell};
use super::validate::Fault;

/// Those of Debian's `/etc/protocols`, with their numbers.
const PROTOCOLS: &str = "\
    ip=0 hopopt=0 icmp=1 igmp=2 ggp=3 ipencap=4 st=5 tcp=6 egp=8 igp=9 pup=12 udp=17 hmp=20 xns-idp=22 rdp=27 \
    iso-tp4=29 dccp=33 xtp=36 ddp=37 idpr-cmtp=38 ipv6=41 ipv6-route=43 ipv6-frag=44 idrp=45 rsvp=46 gre=47 esp=50 \
    ah=51 skip=57 ipv6-icmp=58 ipv6-nonxt=59 ipv6-opts=60 rspf=73 vmtp=81 eigrp=88 ospf=89 ax.25=93 ipip=94 \
    etherip=97 encap=98 pim=103 ipcomp=108 vrrp=112 l2tp=115 isis=124 sctp=132 fc=133 mobility-header=135 \
    udplite=136 mpls-in-ip=137 manet=138 hip=139 shim6=140 wesp=141 rohc=142 ethernet=143 mptcp=262 icmpv6=58";

/// Those of Debian's `/etc/services`.
const SERVICES: &str = "\
    acr-nema afpovertcp afs3-bos afs3-callback afs3-fileserver afs3-kaserver afs3-prserver afs3-rmtsys afs3-update \
    afs3-vlserver afs3-volser amanda amandaidx amidxtape amqp amqps asf-rmcp asp auth babel bacula-dir bacula-fd \
    bacula-sd bbs bgp bgpd biff binkp bootpc bootps canna cfengine chargen cisco-sccp clc-build-daemon clearcase \
    cmip-agent cmip-man coap coaps codaauth2 codasrv codasrv-se csync2 cvspserver daap datametrics daytime db-lsp \
    dcap dhcpv6-client dhcpv6-server dicom dict dircproxy discard distcc domain domain-s echo epmap epmd exec \
    f5-globalsite f5-iquery fax fido finger font-service freeciv fsp ftp ftp-data ftps ftps-data gdomap gds-db git \
    gnunet gnutella-rtr gnutella-svc gopher gpsd gris groupwise gsidcap gsiftp gsigatekeeper hkp http http-alt https \
    hylafax iax icpv2 imap2 imaps ingreslock ipp iprop ipsec-nat-t ipx ircd ircs-u isakmp iscsi-target isisd isns \
    iso-tsap kamanda kerberos kerberos-adm kerberos-master kerberos4 kermit klogin kpasswd krb-prop kshell l2f ldap \
    ldaps ldp login lotusnote mailq mdns microsoft-ds moira-db moira-update moira-ureg mon ms-sql-m ms-sql-s \
    ms-wbt-server mtn munin mysql mysql-proxy nbd netbios-dgm netbios-ns netbios-ssn netstat nfs nntp nntps nqs nrpe \
    nsca ntalk ntp ntske nut omniorb openvpn ospf6d ospfapi ospfd passwd-server pawserv pop3 pop3s poppassd \
    postgresql predict printer proofd ptp-event ptp-general puppet qmqp qmtp qotd radius radius-acct radmin-port \
    redis remctl ripd ripngd rmiregistry rmtcfg rootd route rpc2portmap rplay rsync rtcm-sc104 rtsp sa-msg-port saft \
    sane-port sge-execd sge-qmaster sgi-cad sgi-cmsd sgi-crsd sgi-gcd shell sieve silc sip sip-tls skkserv smtp smux \
    snmp snmp-trap snpp socks spamd ssh submission submissions sunrpc supfiledbg supfilesrv suucp svn svrloc syslog \
    syslog-tls sysrqd systat tacacs talk tcpmux telnet telnets tfido tftp time tinc tproxy uucp venus venus-se \
    webmin who whois wnn6 x11 x11-1 x11-2 x11-3 x11-4 x11-5 x11-6 x11-7 xdmcp xinetd xmms2 xmpp-client xmpp-server \
    xtel xtelw z3950 zabbix-agent zabbix-trapper zebra zebrasrv zephyr-clt zephyr-hm zephyr-srv zope zope-ftp zserv";

const ICMP_TYPES: &str = "\
    TOS-host-redirect TOS-host-unreachable TOS-network-redirect TOS-network-unreachable address-mask-reply \
    address-mask-request any communication-prohibited destination-unreachable echo-reply echo-request \
    fragmentation-needed host-precedence-violation host-prohibited host-redirect host-unknown host-unreachable \
    ip-header-bad network-prohibited network-redirect network-unknown network-unreachable parameter-problem \
    port-unreachable precedence-cutoff protocol-unreachable redirect required-option-missing router-advertisement \
    router-solicitation source-quench source-route-failed time-exceeded timestamp-reply timestamp-request \
    ttl-zero-during-reassembly ttl-zero-during-transit";

const ICMPV6_TYPES: &str = "\
    address-unreachable bad-header beyond-scope communication-prohibited destination-unreachable echo-reply \
    echo-request failed-policy neighbor-advertisement neighbor-solicitation neighbour-advertisement \
    neighbour-solicitation no-route packet-too-big parameter-problem port-unreachable redirect reject-route \
    router-advertisement router-solicitation time-exceeded ttl-zero-during-reassembly ttl-zero-during-transit \
    unknown-header-type unknown-option";

/// What each macro sets, as `PROTO/DPORT/SPORT`. A rule may repeat that, and `*` stands for several values.
const MACROS: &str = "\
    amanda=* auth=tcp/113 bgp=tcp/179 bittorrent32=* bittorrent=* ceph=tcp/* citrix=* cvs=tcp/2401 daap=* \
    dcc=tcp/6277 dhcpfwd=udp/67:68/67:68 dhcpv6=udp/546:547/546:547 distcc=tcp/3632 dns=* finger=tcp/79 ftp=tcp/21 \
    git=tcp/9418 gnunet=* gre=47 hkp=tcp/11371 http=tcp/80 https=tcp/443 icpv2=udp/3130 icq=tcp/5190 imap=tcp/143 \
    imaps=tcp/993 ipip=94 ipsec=* ipsecah=* ipsecnat=* irc=tcp/6667 jetdirect=tcp/9100 l2tp=udp/1701 ldap=tcp/389 \
    ldaps=tcp/636 mail=tcp/* mdns=udp/5353 msnp=tcp/1863 mssql=tcp/1433 munin=tcp/4949 mysql=tcp/3306 \
    neighbordiscovery=icmpv6/* nntp=tcp/119 nntps=tcp/563 ntp=udp/123 openvpn=udp/1194 ospf=89 pca=* \
    ping=icmp|icmpv6/echo-request pmg=tcp/8006 pop3=tcp/110 pop3s=tcp/995 postgresql=tcp/5432 pptp=* printer=tcp/515 \
    razor=tcp/2703 rdate=tcp/37 rdp=tcp/3389 rip=udp/520 rndc=tcp/953 rsync=tcp/873 sane=tcp/6566 sixxs=* smb=* \
    smbswat=tcp/901 smtp=tcp/25 smtps=tcp/465 snmp=* spamd=tcp/783 spiceproxy=tcp/3128 squid=tcp/3128 ssh=tcp/22 \
    submission=tcp/587 svn=tcp/3690 syslog=* telnet=tcp/23 telnets=tcp/992 tftp=udp/69 time=tcp/37 trcrt=* \
    vnc=tcp/5900:5999 vncl=tcp/5500 web=tcp/* webcache=tcp/8080 webmin=tcp/10000 whois=tcp/43";

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

fn pairs(words: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    words.split(' ').filter_map(|pair| pair.split_once('='))
}

/// Proxmox knows these only by name.
pub fn is_icmp(proto: &str) -> bool {
    matches!(proto, "icmp" | "icmpv6" | "ipv6-icmp")
}

/// Checks what is the same on every node: the ICMP type, and that the rule does not contradict its macro.
pub fn built_in(rule: &Params) -> Result<(), Fault> {
    let proto = cell(rule, "proto");
    let types = if proto == "icmp" { ICMP_TYPES } else { ICMPV6_TYPES };
    if let Some(name) = rule.get("icmp-type").filter(|name| !has(types, name)) {
        return Err(("icmp_type", format!("{proto} has no type `{name}`")));
    }
    let name = cell(rule, "macro");
    let Some((_, set)) = pairs(MACROS).find(|(known, _)| known.eq_ignore_ascii_case(name)) else { return Ok(()) };
    for (field, values) in ["proto", "dport", "sport"].into_iter().zip(set.split('/')) {
        if rule.get(field).is_some_and(|own| !values.split('|').any(|value| value == own)) {
            return Err((field, format!("the macro {name} sets `{field}` itself")));
        }
    }
    Ok(())
}

/// Checks the names that a node looks up in its files, to which an administrator may have added.
pub fn listed(rule: &Params) -> Result<(), Fault> {
    let proto = cell(rule, "proto");
    if proto == "0" {
        return Err(("proto", "Proxmox would take protocol 0 for any".to_owned()));
    }
    if !proto.is_empty() && !pairs(PROTOCOLS).any(|(name, number)| name == proto || number == proto) {
        return Err(("proto", format!("Proxmox knows no protocol `{proto}`")));
    }
    for field in ["sport", "dport"] {
        let is_type = |name: &str| is_icmp(proto) && (has(ICMP_TYPES, name) || has(ICMPV6_TYPES, name));
        let mut names = cell(rule, field).split(',').filter(|item| item.contains(char::is_alphabetic));
        if let Some(name) = names.find(|name| !has(SERVICES, name) && !is_type(name)) {
            return Err((field, format!("Proxmox knows no service `{name}`; write its port")));
        }
    }
    Ok(())
}
