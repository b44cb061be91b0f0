resource "proxmox_virtual_environment_vm" "web" {
  name      = "web"
  node_name = "pve1"
  vm_id     = 104
  started   = false

  cpu {
    cores = 2
  }

  memory {
    dedicated = 2048
  }
}

output "vmid" {
  value = proxmox_virtual_environment_vm.web.vm_id
}
