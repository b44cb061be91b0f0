terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "guests" { type = map(number) }
variable "group" { type = string }

resource "proxmox_virtual_environment_firewall_options" "guest" {
  for_each  = var.guests
  node_name = "pve1"
  vm_id     = each.value
  enabled   = true
}

resource "proxmox_virtual_environment_firewall_rules" "guest" {
  for_each  = var.guests
  node_name = "pve1"
  vm_id     = each.value
  rule {
    security_group = var.group
    iface          = "net0"
  }
  depends_on = [proxmox_virtual_environment_firewall_options.guest]
}
