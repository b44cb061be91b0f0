resource "proxmox_virtual_environment_vm" "test" {
  vm_id     = 104
  name      = "test"
  node_name = "pve1"

  memory { dedicated = 1024 }
  disk {
    interface    = "scsi0"
    datastore_id = "local-lvm"
    size         = 8
  }
}
