resource "proxmox_sdn_fabric_openfabric" "mesh" {
  id             = "mesh"
  ip_prefix      = "10.20.0.0/24"
  ip6_prefix     = "fd00:20::/64"
  hello_interval = 2
  csnp_interval  = 20
}

resource "proxmox_sdn_fabric_node_openfabric" "mesh" {
  for_each        = { pve2 = 2, pve3 = 3 }
  fabric_id       = proxmox_sdn_fabric_openfabric.mesh.id
  node_id         = each.key
  ip              = "10.20.0.${each.value}"
  ip6             = "fd00:20::${each.value}"
  interface_names = ["eno2.20"]
}

resource "proxmox_sdn_fabric_ospf" "core" {
  id        = "core"
  ip_prefix = "10.21.0.0/24"
  area      = "0"
}

resource "proxmox_sdn_fabric_node_ospf" "core" {
  fabric_id       = proxmox_sdn_fabric_ospf.core.id
  node_id         = "pve3"
  ip              = "10.21.0.3"
  interface_names = ["eno2.21"]
}

resource "proxmox_sdn_controller_evpn" "main" {
  id     = "main"
  asn    = 65000
  fabric = proxmox_sdn_fabric_openfabric.mesh.id
}

resource "proxmox_sdn_zone_evpn" "routed" {
  id                         = "routed"
  controller                 = proxmox_sdn_controller_evpn.main.id
  vrf_vxlan                  = 4000
  advertise_subnets          = true
  disable_arp_nd_suppression = true
  exit_nodes                 = ["pve2", "pve3"]
  exit_nodes_local_routing   = true
  primary_exit_node          = "pve2"
  rt_import                  = "65001:4000"
  nodes                      = ["pve2", "pve3"]
  mtu                        = 1400
  ipam                       = "pve"
  dns                        = "names"
  reverse_dns                = "names"
  dns_zone                   = "example.net"
}

resource "proxmox_sdn_applier" "routing" {
  depends_on = [
    proxmox_sdn_applier.all,
    proxmox_sdn_fabric_node_openfabric.mesh,
    proxmox_sdn_fabric_node_ospf.core,
    proxmox_sdn_zone_evpn.routed,
  ]
}

resource "proxmox_virtual_environment_firewall_alias" "upstream" {
  node_name    = local.node
  container_id = proxmox_virtual_environment_container.full.vm_id
  name         = "upstream"
  cidr         = "192.0.2.53"
  comment      = "The resolver"
}

resource "proxmox_virtual_environment_firewall_ipset" "senders" {
  node_name    = local.node
  container_id = proxmox_virtual_environment_container.full.vm_id
  name         = "ipfilter-net0"
  comment      = "What it sends from"
  cidr {
    name = "192.0.2.111"
  }
}
