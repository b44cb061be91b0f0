import {
  for_each = [for index in range(var.guests) : index]
  to       = proxmox_virtual_environment_vm.fleet[each.key]
  id       = "${element(var.nodes, each.key)}/${var.first_vmid + each.key}"
}
