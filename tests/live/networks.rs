//! Scenarios for routed SDN, Open vSwitch, physical ports, and the firewalls of vnets and the names in those of guests.

use crate::scenarios::vm;
use crate::suite::{Outcome, Scenario};
use crate::trial::{ALL_CONSENTS, Skip, Trial};

pub fn scenarios() -> Vec<Scenario> {
    vec![
        Scenario::new("networks/evpn".to_owned(), evpn),
        Scenario::new("networks/bgp_and_isis".to_owned(), bgp_and_isis),
        Scenario::new("networks/vnet_firewall".to_owned(), vnet_firewall),
        Scenario::new("networks/open_vswitch".to_owned(), open_vswitch),
        Scenario::new("networks/guest_names".to_owned(), guest_names),
    ]
}

fn evpn(trial: &Trial) -> Outcome {
    let manifest = "sdn_fabric:
  %Pf:
    type: openfabric
    ip_prefix: 198.18.0.0/24
    hello_interval: 5
    nodes: { %OTHER: { ip: 198.18.0.2, interfaces: [{ name: %SPARE_NIC, hello_multiplier: 4 }] } }
sdn_controller: { %Pc: { type: evpn, asn: 65000, fabric: %Pf } }
sdn_ipam: { %Pi: { type: netbox, url: '%SDN_SERVER/api', token: sandbox-ipam-token } }
sdn_zone: { %Pz: { type: evpn, controller: %Pc, vrf_vxlan: 9000, ipam: %Pi, exitnodes: [%OTHER], rt_import: ['65001:1'] } }
sdn_vnet: { %Pn: { zone: %Pz, tag: 9001 } }";
    trial.needs("ROUTING")?;
    trial.needs_all_in(manifest)?;
    if trial.cluster.major() < 9 {
        return Err(Skip("fabrics came with version 9".into()));
    }
    trial.manifest(manifest);
    trial.converge("");
    trial.shows("/cluster/sdn/zones/%Pz running=1", r#""vrf-vxlan":9000"#);
    trial.edit("198.18.0.0/24", "198.18.1.0/24");
    trial.edit("198.18.0.2", "198.18.1.2");
    trial.edit("    hello_interval: 5\n", "");
    trial.edit("fabric: %Pf", "peers: [%ROUTING]");
    trial.converge("");
    trial.shows("/cluster/sdn/fabrics/all running=1", "198.18.1.2");
    trial.manifest("vm: {}");
    trial.converge(ALL_CONSENTS);
    Ok(())
}

fn bgp_and_isis(trial: &Trial) -> Outcome {
    trial.needs("ROUTING").and(trial.needs("SPARE_NIC"))?;
    trial.manifest(
        "sdn_controller:
  bgp: { name: %P-bgp, type: bgp, node: %OTHER, asn: 65001, peers: [%ROUTING], ebgp: true, ebgp_multihop: 2 }
  isis:
    { name: %P-isis, type: isis, node: %OTHER, isis_domain: lab, isis_ifaces: [%SPARE_NIC], isis_net: 49.0001.1921.6800.2001.00 }",
    );
    trial.converge("");
    trial.shows("/cluster/sdn/controllers/%P-bgp running=1", "65001");
    trial.edit(", ebgp: true, ebgp_multihop: 2", ", bgp_multipath_as_path_relax: true");
    trial.edit("2001.00", "2002.00");
    trial.converge("");
    trial.shows("/cluster/sdn/controllers/%P-isis running=1", "2002.00");
    trial.manifest("vm: {}");
    trial.converge(ALL_CONSENTS);
    Ok(())
}

fn vnet_firewall(trial: &Trial) -> Outcome {
    trial.needs("NETWORK")?;
    trial.manifest(
        "sdn_zone: { %Pz: { type: simple } }
sdn_vnet:
  %Pn:
    zone: %Pz
    firewall: { enable: true, policy_forward: DROP, rules: [{ type: forward, action: ACCEPT, proto: tcp, dport: 443 }] }",
    );
    trial.converge("");
    trial.edit("dport: 443", "dport: 8443");
    trial.converge("");
    trial.shows("/cluster/sdn/vnets/%Pn/firewall/rules", "8443");
    trial.manifest("vm: {}");
    trial.converge(ALL_CONSENTS);
    Ok(())
}

fn open_vswitch(trial: &Trial) -> Outcome {
    trial.needs("OPEN_VSWITCH")?;
    trial.needs("SPARE_NIC")?;
    let bond = format!("bond{}", trial.cluster.bounds.vmids.start());
    trial.manifest(
        "interface:
  port: { node: %OTHER, name: %SPARE_NIC, type: eth, mtu: 1400, ovs_options: vlan_mode=native-untagged }
  %P0: { node: %OTHER, type: OVSBridge, ovs_ports: [%SPARE_NIC] }
  %P1: { node: %OTHER, type: OVSIntPort, ovs_bridge: %P0, ovs_tag: 7, cidr: 198.18.2.1/24 }",
    );
    trial.converge("");
    trial.shows("/nodes/%OTHER/network/%SPARE_NIC", "OVSPort");
    trial.edit(", ovs_options: vlan_mode=native-untagged", "");
    let bonded = "type: OVSBond, ovs_bridge: %P0, ovs_bonds: [%SPARE_NIC], bond_mode: lacp-balance-tcp";
    trial.edit(", ovs_ports: [%SPARE_NIC] }", &format!(" }}\n  {bond}: {{ node: %OTHER, {bonded} }}"));
    trial.converge("");
    trial.shows("/nodes/%OTHER/network/%SPARE_NIC", "1400");
    trial.shows(&format!("/nodes/%OTHER/network/{bond}"), "lacp-balance-tcp");
    trial.manifest("vm: {}");
    trial.converge(ALL_CONSENTS);
    Ok(())
}

fn guest_names(trial: &Trial) -> Outcome {
    let firewall = "firewall: { aliases: { Gateway: { cidr: 192.0.2.1/32, comment: Up } },
      ipsets: { peers: { comment: Near, entries: { guest/gateway: {}, 198.51.100.0/24: {} } } },
      rules: [{ type: in, action: ACCEPT, source: +guest/peers, dest: gateway }] }";
    trial.manifest(&vm("stopped", firewall));
    trial.converge("");
    trial.edit("comment: Near, entries: { guest/gateway: {}, ", "entries: { 198.51.100.7: { nomatch: true }, ");
    trial.edit("192.0.2.1/32, comment: Up", "192.0.2.2");
    trial.converge("");
    trial.shows("/nodes/%NODE/qemu/%A/firewall/ipset/peers", "198.51.100.7");
    trial.edit("Gateway", "Router");
    trial.edit("dest: gateway", "dest: router");
    trial.converge("");
    trial.shows("/nodes/%NODE/qemu/%A/firewall/aliases", "router");
    Ok(())
}
