variable "guests" { type = number }
variable "first_vmid" { type = number }
variable "nodes" { type = list(string) }
variable "storages" { type = list(string) }
variable "running" { type = bool }
variable "first_cores" { default = 1 }

resource "proxmox_virtual_environment_vm" "fleet" {
  count         = var.guests
  vm_id         = var.first_vmid + count.index
  name          = "fleet-${count.index}"
  node_name     = element(var.nodes, count.index)
  started       = var.running
  on_boot       = false
  scsi_hardware = "virtio-scsi-single"

  cpu {
    cores = count.index == 0 ? var.first_cores : 1
    type  = "x86-64-v2-AES"
  }
  memory { dedicated = 512 }
  operating_system { type = "l26" }
  # By default, each plan would wait 15 minutes for the silent one.
  agent {
    enabled = true
    timeout = "3s"
  }
  disk {
    interface    = "scsi0"
    datastore_id = element(var.storages, count.index)
    size         = 1
  }
  network_device { bridge = "vmbr0" }

  # It holds pxctl's marker.
  lifecycle { ignore_changes = [description] }
}
