variable "guests" { type = number }

resource "proxmox_virtual_environment_vm" "fleet" {
  count         = var.guests
  vm_id         = 1000 + count.index
  name          = "fleet-${count.index}"
  node_name     = "pve${count.index % 3 + 1}"
  started       = true
  on_boot       = false
  tags          = ["bench"]
  scsi_hardware = "virtio-scsi-single"

  cpu {
    cores = 2
    type  = "x86-64-v2-AES"
  }
  memory { dedicated = 2048 }
  operating_system { type = "l26" }
  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    size         = 8
  }
  network_device { bridge = "vmbr0" }

  # It holds pxctl's marker.
  lifecycle { ignore_changes = [description] }
}
