# Each node's second port carries the guests' VLANs, through a bond and a bridge.

locals:
  # The last byte of each node's address on the storage VLAN.
  network_hosts: { pve1: 11, pve2: 12, pve3: 13 }

interface:
  uplink:
    for_each: ${local.network_hosts}
    node: ${each.key}
    name: bond0
    type: bond
    slaves: [eno2]
    bond_mode: active-backup
  guests:
    for_each: ${local.network_hosts}
    node: ${each.key}
    name: vmbr1
    type: bridge
    bridge_ports: [bond0]
    bridge_vlan_aware: true
    comments: Guest VLANs
  storage:
    for_each: ${local.network_hosts}
    node: ${each.key}
    name: vmbr1.40
    type: vlan
    cidr: 198.51.100.${each.value}/24

# Guests of the zone `routed` reach each other through tunnels between the nodes' addresses on the storage VLAN.
sdn_controller:
  main:
    type: evpn
    asn: 65000
    peers: '${[for host in local.network_hosts : "198.51.100.${host}"]}'

sdn_zone:
  routed:
    type: evpn
    controller: main
    vrf_vxlan: 4000
    exitnodes: [pve1]
  campus:
    type: vlan
    bridge: vmbr1
    ipam: pve

sdn_vnet:
  dmz:
    zone: campus
    tag: 30
    alias: Public services
  apps:
    zone: routed
    tag: 4001
    firewall:
      enable: true
      policy_forward: DROP
      rules:
        - { type: forward, action: ACCEPT, proto: tcp, dport: 443 }

sdn_subnet:
  dmz:
    vnet: dmz
    cidr: 203.0.113.0/24
    gateway: 203.0.113.1
    dhcp_ranges:
      - { start: 203.0.113.100, end: 203.0.113.199 }
