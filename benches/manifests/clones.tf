variable "guests" { type = number }
variable "templates" { type = number }

resource "proxmox_virtual_environment_vm" "clone" {
  count     = var.guests
  vm_id     = 1000 + count.index
  name      = "clone-${count.index}"
  node_name = "pve${count.index % 3 + 1}"
  started   = true

  clone {
    vm_id     = 900 + count.index % var.templates
    node_name = "pve${count.index % var.templates + 1}"
  }
}
