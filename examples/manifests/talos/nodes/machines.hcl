vm "node" {
  for_each = var.nodes
  vmid     = each.value.vmid
  node     = each.value.host
  tags     = ["talos", each.value.role]
  machine  = "q35"
  cpu      = "host"
  cores    = each.value.cores
  memory   = each.value.memory
  agent    = true
  onboot   = true

  disks = {
    scsi0 = {
      storage     = "local-lvm"
      size        = "40G"
      discard     = "on"
      import_from = file.image[local.image_keys[each.key]].volid
    }
  }

  networks = {
    net0 = {
      bridge = "vmbr0"
      mac    = format("00:00:5E:00:53:%02X", each.value.number)
      ip     = "${cidrhost(var.network, each.value.number)}/${split("/", var.network)[1]}"
      gw     = cidrhost(var.network, 1)
    }
  }

  devices = each.value.gpu == null ? {} : { hostpci0 = { mapping = each.value.gpu, pcie = true } }

  lifecycle {
    # Without this, another image would be only a note in the plan.
    replace_on = ["disks.scsi0.import_from"]
    wait_for   = "agent"
  }
}

output "control_planes" {
  value = [for name, node in vm.node : node.ipv4 if var.nodes[name].role == "control"]
}

output "nodes" {
  value = {
    for name, node in vm.node :
    name => { role = var.nodes[name].role, version = local.images[name].version, address = node.ipv4 }
  }
}
