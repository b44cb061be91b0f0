# What only Proxmox VE 8 has, and a bond for which the other sample has no port left.
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

provider "proxmox" {}

resource "proxmox_virtual_environment_vm" "web" {
  vm_id     = 100
  name      = "web"
  node_name = "pve1"
}

resource "proxmox_hagroup" "front" {
  group       = "front"
  comment     = "The front row"
  nodes       = { pve1 = 2, pve2 = null }
  no_failback = true
  restricted  = true
}

resource "proxmox_haresource" "web" {
  resource_id = "vm:${proxmox_virtual_environment_vm.web.vm_id}"
  group       = proxmox_hagroup.front.id
}

resource "proxmox_network_linux_bond" "spare" {
  node_name    = "pve3"
  name         = "bond1"
  slaves       = ["eno2"]
  bond_mode    = "active-backup"
  bond_primary = "eno2"
}

resource "proxmox_sdn_controller_evpn" "peers" {
  id    = "peers"
  asn   = 65000
  peers = ["192.0.2.11"]
}

resource "proxmox_sdn_applier" "all" {
  depends_on = [proxmox_sdn_controller_evpn.peers, proxmox_network_linux_bond.spare]
}
