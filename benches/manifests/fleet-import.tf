import {
  for_each = [for index in range(var.guests) : index]
  to       = proxmox_virtual_environment_vm.fleet[each.key]
  id       = "pve${each.key % 3 + 1}/${1000 + each.key}"
}
