terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

variable "name" { type = string }
variable "template" { type = number }
variable "settings" {
  type = object({ vlan = number, mac = string, data = list(number), bridges = optional(list(string), ["vmbr0", "vmbr0"]) })
}

resource "proxmox_virtual_environment_vm" "this" {
  name      = var.name
  node_name = "pve1"

  clone {
    vm_id = var.template
  }

  disk {
    datastore_id = "shared"
    interface    = "scsi0"
    size         = 6
  }

  # One more disk for each size.
  dynamic "disk" {
    for_each = var.settings.data
    content {
      interface = "${disk.key == 0 ? "virtio" : "sata"}${disk.key}"
      size      = disk.value
      ssd       = disk.key != 0
    }
  }

  dynamic "network_device" {
    for_each = var.settings.bridges
    iterator = nic
    content {
      bridge      = nic.value
      vlan_id     = max(var.settings.vlan, 0)
      mac_address = nic.key == 0 ? var.settings.mac : ""
      firewall    = true
    }
  }

  initialization {
    dynamic "ip_config" {
      for_each = var.settings.vlan > 0 ? [1] : []
      content {
        ipv4 { address = "192.0.2.${var.settings.vlan}/24" }
      }
    }
  }
}

output "vm" { value = proxmox_virtual_environment_vm.this }
output "address" { value = proxmox_virtual_environment_vm.this.name }
