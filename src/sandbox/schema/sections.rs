//! The options of everything but guests, in the notation that `notation` describes.

/// The groups that handlers look up by name, to pick out a call's options and to type them when they are read.
pub const OPTION_GROUPS: [&str; 15] = [
    "ha-resource",
    "node-config",
    "interface",
    "zones",
    "vnets",
    "subnets",
    "controllers",
    "fabrics",
    "fabric-nodes",
    "vnet-firewall",
    "rule",
    "cluster-firewall",
    "node-firewall",
    "guest-firewall",
    "dhcp-range",
];

pub fn group(name: &str) -> Option<&'static str> {
    Some(match name {
        "edit" => "delete:list(id) digest:text(..64)",
        "node-config" => {
            "acme:{acme} acmedomain#6:{acme-domain} ballooning-target:int(0..100) description:text(..65536)
             location@9:{location} startall-onboot-delay:int(0..300) wakeonlan:{wake-on-lan}"
        }
        "acme" => r"account:id domains:re([\w-]+(\.[\w-]+)+(;[\w-]+(\.[\w-]+)+)*)",
        "acme-domain" => r"*!domain:re([\w-]+(\.[\w-]+)+) alias:re([\w-]+(\.[\w-]+)+) plugin:id",
        "location" => "!latitude:num(-90..90) !longitude:num(-180..180) name:text(..128)",
        "wake-on-lan" => "*!mac:mac bind-interface:iface broadcast-address:ipv4",
        "ha-resource" => {
            "comment:text(..4096) failback@9:bool group:id max_relocate:int(0..) max_restart:int(0..)
             state:started|stopped|enabled|disabled|ignored"
        }
        "interface" => {
            r"address:ipv4 address6:ipv6 autostart:bool bond-primary:iface
              bond_mode:balance-rr|active-backup|balance-xor|broadcast|802.3ad|balance-tlb|balance-alb|balance-slb|lacp-balance-slb|lacp-balance-tcp
              ovs_bonds:list(iface) ovs_bridge:iface ovs_options:text(..1024) ovs_ports:list(iface) ovs_tag:int(1..4094)
              bond_xmit_hash_policy:layer2|layer2+3|layer3+4 bridge_ports:list(iface) bridge_vids:list(vlans)
              bridge_vlan_aware:bool cidr:cidr4 cidr6:cidr6 comments comments6 gateway:ipv4 gateway6:ipv6
              mtu:int(1280..65520) netmask>address:netmask netmask6>address6:int(0..128) slaves:list(iface)
              !type:bridge|bond|eth|alias|vlan|OVSBridge|OVSBond|OVSPort|OVSIntPort|vnet|unknown
              vlan-id:int(1..4094) vlan-raw-device:iface"
        }
        "zones" => {
            "bridge bridge-disable-mac-learning:bool dhcp:dnsmasq| dns dnszone:dns ipam mtu:int nodes:list(node)
             peers:list(ip) reversedns tag:int(0..) vlan-protocol:802.1q|802.1ad vxlan-port:int(1..65536)
             advertise-subnets:bool controller disable-arp-nd-suppression:bool exitnodes:list(node)
             exitnodes-local-routing:bool exitnodes-primary:node fabric@9 mac:mac rt-import vrf-vxlan:int(1..16777215)"
        }
        "controllers" => {
            r"asn:int(0..4294967295) bgp-multipath-as-path-relax:bool ebgp:bool ebgp-multihop:int fabric@9 isis-domain
              isis-ifaces:list(iface) isis-net:re([a-fA-F0-9]{2}(\.[a-fA-F0-9]{4}){3,9}\.[a-fA-F0-9]{2}) loopback
              node:node peers:list(ip)"
        }
        "fabrics" => {
            "area csnp_interval:int(1..600) hello_interval:int(1..600) ip_prefix:cidr4 ip6_prefix:cidr6
             !protocol:openfabric|ospf"
        }
        "fabric-nodes" => "interfaces:[fabric-interface] ip:ipv4 ip6:ipv6 !protocol:openfabric|ospf",
        "fabric-interface" => "hello_multiplier:int(2..100) ip:cidr4 ip6:cidr6 !name:iface",
        "vnet-firewall" => {
            "enable:bool log_level_forward:emerg|alert|crit|err|warning|notice|info|debug|nolog policy_forward:ACCEPT|DROP"
        }
        "vnets" => r"alias:re([()-_.\w\s]{0,256}) isolate-ports:bool tag:int(1..16777215) vlanaware:bool zone",
        "subnets" => "dhcp-dns-server:ip dhcp-range:[dhcp-range] dnszoneprefix:dns gateway:ip snat:bool vnet",
        "dhcp-range" => "!start-address:ip !end-address:ip",
        "rule" => {
            r"action:re([A-Za-z][\w-]{1,19}) comment dest:text(..512) dport:destination-ports enable:int(0..)
              icmp-type:icmp-type
              iface:re(|[a-zA-Z][\w.:]{1,19}) log:emerg|alert|crit|err|warning|notice|info|debug|nolog
              macro:text(..128) proto:protocol source:text(..512) sport:source-ports type:in|out|forward|group"
        }
        "policies" => "policy_in:ACCEPT|REJECT|DROP policy_out:ACCEPT|REJECT|DROP",
        "log-levels" => {
            "log_level_in:emerg|alert|crit|err|warning|notice|info|debug|nolog
             log_level_out:emerg|alert|crit|err|warning|notice|info|debug|nolog"
        }
        "cluster-firewall" => {
            "+policies ebtables:bool enable:int(0..) log_ratelimit:{rate-limit} policy_forward:ACCEPT|DROP"
        }
        "rate-limit" => r"*!enable:bool burst:int(0..) rate:re([1-9]\d*/(second|minute|hour|day))",
        "node-firewall" => {
            "+log-levels enable:bool log_level_forward:emerg|alert|crit|err|warning|notice|info|debug|nolog
             log_nf_conntrack:bool ndp:bool nf_conntrack_allow_invalid:bool nf_conntrack_helpers
             nf_conntrack_max:int(32768..) nf_conntrack_tcp_timeout_established:int(7875..)
             nf_conntrack_tcp_timeout_syn_recv:int(30..60) nftables:bool nosmurfs:bool protection_synflood:bool
             protection_synflood_burst:int protection_synflood_rate:int tcpflags:bool
             smurf_log_level:emerg|alert|crit|err|warning|notice|info|debug|nolog
             tcp_flags_log_level:emerg|alert|crit|err|warning|notice|info|debug|nolog"
        }
        "guest-firewall" => {
            "+log-levels +policies dhcp:bool enable:bool ipfilter:bool macfilter:bool ndp:bool radv:bool"
        }
        "backup" => "+vzdump comment:text(..512) enabled:bool node:node repeat-missed:bool schedule:calendar",
        "vzdump" => {
            "all:bool bwlimit:int(0..) compress:0|1|gzip|lzo|zstd dumpdir
             exclude:list(vmid) exclude-path fleecing:{fleecing} ionice:int(0..8) lockwait:int(0..)
             mailnotification:always|failure mailto:list(recipient)
             maxfiles@8:int(1..) mode:snapshot|suspend|stop
             notes-template>storage:text(..1024) notification-mode:auto|legacy-sendmail|notification-system
             notification-policy@8:always|failure|never notification-target@8:id
             pbs-change-detection-mode:legacy|data|metadata performance:{performance} pigz:int pool
             protected>storage:bool prune-backups:{retention} quiet:bool remove:bool
             script stdexcludes:bool stop:bool stopwait:int(0..) storage:storage tmpdir
             vmid:list(vmid) zstd:int"
        }
        "realm-sync" => {
            "enable-new:bool remove-vanished:re(((acl|properties|entry);)*(acl|properties|entry)|none)
             scope:users|groups|both"
        }
        "realm-tfa" => "!type:yubico|oath digits:int(6..8) id key step:int(10..) url",
        "draid" => "!data:int(1..) !spares:int(0..)",
        "fleecing" => "*enabled:bool storage:storage",
        "performance" => "max-workers:int(1..256) pbs-entries-max:int(1..)",
        "retention" => {
            "keep-all:bool keep-last:int(0..) keep-hourly:int(0..) keep-daily:int(0..) keep-weekly:int(0..)
             keep-monthly:int(0..) keep-yearly:int(0..)"
        }
        "storage" => {
            r"blocksize:block-size bwlimit:{bandwidth} content:list(content) content-dirs:list(content-dir)
              create-base-path:bool create-subdirs:bool data-pool disable:bool domain:text(..256) encryption-key
              fingerprint:re(([[:xdigit:]]{2}:){31}[[:xdigit:]]{2}) format:raw|qcow2|subvol|vmdk fs-name:id fuse:bool
              is_mountpoint keyring krbd:bool master-pubkey max-protected-backups:int(-1..) maxfiles@8:int(0..)
              mkdir:bool monhost mountpoint:path namespace nocow:bool nodes:list(node) options:mount-options
              password:text(..256) pool
              port:int(1..65535) preallocation:off|metadata|falloc|full prune-backups:{retention} saferemove:bool
              saferemove-stepsize@9:1|2|4|8|16|32 saferemove_throughput server:address shared:bool
              smbversion:default|2.0|2.1|3|3.0|3.11 snapshot-as-volume-chain@9:bool sparse:bool subdir:path
              tagged_only:bool username
              comstar_hg comstar_tg lio_tpg nowritecache:bool skip-cert-verification:bool zfs-base-path:path"
        }
        "bandwidth" => "clone:num(0..) default:num(0..) migration:num(0..) move:num(0..) restore:num(0..)",
        "erasure-coding" => "!k:int(2..) !m:int(1..) device-class failure-domain profile",
        "host-device" => "description:text(..4096) !id:re([[:xdigit:]]{4}:[[:xdigit:]]{4}) !node:node",
        "pci-device" => {
            r"+host-device iommugroup:int subsystem-id:re([[:xdigit:]]{4}:[[:xdigit:]]{4})
              !path:re([a-f\d]{4,}(:[a-f\d]{2}){2}(\.[a-f\d])?(;[a-f\d]{4,}(:[a-f\d]{2}){2}(\.[a-f\d])?)*)"
        }
        "usb-device" => r"+host-device path:re(\d+-\d+(\.\d+)*)",
        "directory" => "!node:node !path:path",
        _ => return None,
    })
}
