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

sdn_zone:
  campus:
    type: vlan
    bridge: vmbr1
    ipam: pve

sdn_vnet:
  dmz:
    zone: campus
    tag: 30
    alias: Public services

sdn_subnet:
  dmz:
    vnet: dmz
    cidr: 203.0.113.0/24
    gateway: 203.0.113.1
    dhcp_ranges:
      - { start: 203.0.113.100, end: 203.0.113.199 }
