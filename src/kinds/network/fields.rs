//! The field tables of interfaces, zones, vnets and subnets.

use super::routing_fields::{CONTROLLER_ID, fabric_reference};
use crate::kinds::firewall::of_vnet;
use crate::kinds::names::{BRIDGE, NODE, SDN_CONTROLLER, SDN_DNS, SDN_IPAM, SDN_VNET, SDN_ZONE};
use crate::kinds::text::comment;
use crate::resource::Lifecycle;
use crate::schema::{Field, FieldMode, Format, Purpose, Schema, Type};

pub const INTERFACE_TYPES: &[&str] = &["bridge", "bond", "vlan", "eth", "OVSBridge", "OVSBond", "OVSIntPort"];
const ZONE_TYPES: &[&str] = &["simple", "vlan", "qinq", "vxlan", "evpn"];

pub fn port() -> Type {
    Type::pattern(r"[A-Za-z][A-Za-z0-9_]{1,20}(\.[0-9]{1,4})?", "an interface name, such as vmbr1, bond0 or eno2.30")
}

fn sdn_id() -> Type {
    Type::pattern("[A-Za-z][A-Za-z0-9]{1,7}", "2 to 8 letters and digits, starting with a letter")
}

pub fn flag(name: &'static str, doc: &'static str) -> Field {
    Field::new(name, Type::Bool, doc).default("0")
}

pub fn interface() -> Schema {
    let modes = &[
        "balance-rr",
        "active-backup",
        "balance-xor",
        "broadcast",
        "802.3ad",
        "balance-tlb",
        "balance-alb",
        "balance-slb",
        "lacp-balance-slb",
        "lacp-balance-tcp",
    ];
    let vlans = Type::set(Type::pattern(r"\d{1,4}(-\d{1,4})?", "a VLAN ID or a range, such as 100-199"), ' ');
    let policy = Type::Enum(&["layer2", "layer2+3", "layer3+4"]);
    let fields = vec![
        Field::new("node", Type::Text(Format::Id), "The node that has it.")
            .required()
            .identity()
            .refers_to(NODE)
            .purpose(Purpose::Node),
        Field::new("name", port(), "A VLAN named `eno2.30` needs no `vlan_id` or `vlan_raw_device`.")
            .wire("iface")
            .identity()
            .mode(FieldMode::Fixed),
        Field::new("type", Type::Enum(INTERFACE_TYPES), "What it is. `eth` is a physical port.")
            .required()
            .mode(FieldMode::Fixed),
        flag("autostart", "Bring it up at boot and at a reload.").initial("1"),
        Field::new("cidr", Type::Text(Format::Ipv4Config(&[])), "The node's IPv4 address on it, with the prefix."),
        Field::new("gateway", Type::Text(Format::Ipv4), "The node's default gateway. A node has one."),
        Field::new("cidr6", Type::Text(Format::Ipv6Config(&[])), "The node's IPv6 address on it, with the prefix."),
        Field::new("gateway6", Type::Text(Format::Ipv6), "The node's default IPv6 gateway."),
        Field::new("mtu", Type::Int(1280, 65520), "The largest packet, in bytes."),
        Field::new("comments", Type::Text(Format::Lines), "A description."),
        Field::new("bridge_ports", Type::set(port(), ' '), "Bridge: the interfaces that it joins."),
        flag("bridge_vlan_aware", "Bridge: filter by VLAN."),
        Field::new("bridge_vids", vlans, "VLAN-aware bridge: the VLANs that it carries.").default("2-4094").since(8, 3),
        Field::new("slaves", Type::set(port(), ' '), "Bond: the interfaces that it bundles."),
        Field::new(
            "bond_mode",
            Type::Enum(modes),
            "Bond and OVS bond: how it uses them. The last three are Open vSwitch's.",
        )
        .default("balance-rr"),
        Field::new("bond_primary", port(), "Bond in `active-backup`: the preferred one.").wire("bond-primary"),
        Field::new("bond_xmit_hash_policy", policy, "Bond in `balance-xor` or `802.3ad`: what picks the link."),
        Field::new("vlan_id", Type::Int(1, 4094), "VLAN: its tag.").wire("vlan-id").kept(),
        Field::new("vlan_raw_device", port(), "VLAN: the interface beneath it.").wire("vlan-raw-device").kept(),
        Field::new("ovs_ports", Type::set(port(), ' '), "OVS bridge: the physical ports that it joins."),
        Field::new("ovs_bridge", port(), "OVS bond or internal port: the bridge that it is in.").mode(FieldMode::Fixed),
        Field::new("ovs_bonds", Type::set(port(), ' '), "OVS bond: the physical ports that it bundles."),
        Field::new("ovs_tag", Type::Int(1, 4094), "A port or bond in an OVS bridge: its VLAN."),
        Field::new(
            "ovs_options",
            comment(1024),
            "Further options for `ovs-vsctl`, such as `vlan_mode=native-untagged`.",
        ),
        Lifecycle::field(),
    ];
    Schema::new("interface", "A bridge, bond, VLAN or physical port of one node, with Linux or Open vSwitch.", fields)
}

pub fn zone() -> Schema {
    let route_target = Type::pattern("[0-9]{1,10}:[0-9]{1,10}", "a route target, such as 65000:100");
    let fields = vec![
        Field::new("name", sdn_id(), "The zone's ID.").wire("zone").identity(),
        Field::new("type", Type::Enum(ZONE_TYPES), "How it keeps its vnets apart.").required().mode(FieldMode::Fixed),
        Field::new("nodes", Type::set(Type::Text(Format::Id), ','), "The nodes that have it. If not set, all do."),
        Field::new("mtu", Type::POSITIVE, "The largest packet of its vnets, in bytes."),
        Field::new("bridge", Type::Text(Format::Id), "VLAN and QinQ: the bridge beneath it on each node.")
            .kept()
            .refers_to(BRIDGE),
        flag("bridge_disable_mac_learning", "VLAN, QinQ and EVPN: do not learn MAC addresses.")
            .wire("bridge-disable-mac-learning"),
        Field::new("tag", Type::Int(0, 4094), "QinQ: the outer VLAN tag.").kept(),
        Field::new("vlan_protocol", Type::Enum(&["802.1q", "802.1ad"]), "QinQ: the type of the outer tag.")
            .wire("vlan-protocol")
            .default("802.1q"),
        Field::new("peers", Type::set(Type::Text(Format::Ip), ','), "VXLAN: the addresses of all its nodes.").kept(),
        fabric_reference("VXLAN: the fabric whose nodes are its peers, in place of `peers`."),
        Field::new("vxlan_port", Type::Int(1, 65535), "VXLAN and EVPN: the UDP port.")
            .wire("vxlan-port")
            .default("4789"),
        Field::new("controller", CONTROLLER_ID, "EVPN: its controller.").kept().refers_to(SDN_CONTROLLER),
        Field::new("vrf_vxlan", Type::Int(1, 16_777_215), "EVPN: the VXLAN ID that routes between its vnets.")
            .wire("vrf-vxlan")
            .kept(),
        Field::new(
            "mac",
            Type::Text(Format::Mac),
            "EVPN: the MAC address of its gateways. If not set, Proxmox picks one.",
        )
        .kept()
        .generated(),
        Field::new(
            "exitnodes",
            Type::set(Type::Text(Format::Id), ','),
            "EVPN: the nodes through which traffic leaves it.",
        )
        .refers_to(NODE),
        Field::new("exitnodes_primary", Type::Text(Format::Id), "EVPN: the one of those to prefer.")
            .wire("exitnodes-primary"),
        flag("exitnodes_local_routing", "EVPN: let the exit nodes themselves reach its guests.")
            .wire("exitnodes-local-routing"),
        flag("advertise_subnets", "EVPN: announce whole subnets, for guests that stay silent.")
            .wire("advertise-subnets"),
        flag("disable_arp_nd_suppression", "EVPN: flood ARP and neighbour discovery, for addresses that move.")
            .wire("disable-arp-nd-suppression"),
        Field::new("rt_import", Type::set(route_target, ','), "EVPN: the route targets to import.").wire("rt-import"),
        Field::new("dhcp", Type::Enum(&["dnsmasq"]), "Simple: serve its subnets' `dhcp_ranges`.").since(8, 1),
        Field::new("ipam", Type::Text(Format::Id), "What keeps track of its addresses, such as `pve`.")
            .refers_to(SDN_IPAM),
        Field::new("dns", Type::Text(Format::Id), "The SDN DNS server that registers its guests.").refers_to(SDN_DNS),
        Field::new("reversedns", Type::Text(Format::Id), "The same, for reverse records.").refers_to(SDN_DNS),
        Field::new("dnszone", Type::Text(Format::DnsName), "The domain that they are registered in."),
        Lifecycle::field(),
    ];
    Schema::new("sdn_zone", "An SDN zone: the technology that carries a set of vnets.", fields)
}

pub fn vnet() -> Schema {
    let alias = Type::pattern(r"[(-_a-z ]{0,256}", "up to 256 letters, digits, spaces and `()-_.`");
    let fields = vec![
        Field::new("name", sdn_id(), "What a guest gives as its `bridge`.").wire("vnet").identity(),
        Field::new("zone", sdn_id(), "The zone that carries it.").required().kept().refers_to(SDN_ZONE),
        Field::new("tag", Type::Int(1, 16_777_215), "Its VLAN or VXLAN ID. A simple zone takes none."),
        Field::new("alias", alias, "A description."),
        flag("vlanaware", "Let guests use VLANs within it. Such a vnet has no subnets."),
        flag("isolate_ports", "Keep the guests of one node from reaching each other.")
            .wire("isolate-ports")
            .since(8, 3),
        of_vnet::field(),
        Lifecycle::field(),
    ];
    Schema::new("sdn_vnet", "An SDN network, which guests use as a bridge.", fields)
}

pub fn subnet() -> Schema {
    let range = vec![
        Field::new("start", Type::Text(Format::Ip), "The first address.").wire("start-address").required(),
        Field::new("end", Type::Text(Format::Ip), "The last address.").wire("end-address").required(),
    ];
    let fields = vec![
        Field::new("vnet", sdn_id(), "The vnet that it is on.")
            .required()
            .identity()
            .refers_to(SDN_VNET)
            .mode(FieldMode::Fixed),
        Field::new("cidr", Type::Text(Format::Cidr), "The network.").required().identity().mode(FieldMode::Fixed),
        Field::new("gateway", Type::Text(Format::Ip), "Its gateway. In a simple zone, every node gets this address."),
        flag("snat", "Masquerade what leaves it."),
        Field::new("dhcp_ranges", Type::Rows(range), "The addresses to lease.").wire("dhcp-range").since(8, 1),
        Field::new("dhcp_dns_server", Type::Text(Format::Ip), "The DNS server to announce.")
            .wire("dhcp-dns-server")
            .since(8, 1),
        Field::new("dnszoneprefix", Type::Text(Format::DnsName), "Goes before the zone's `dnszone`."),
        Lifecycle::field(),
    ];
    Schema::new("sdn_subnet", "An address range of a vnet.", fields)
}
