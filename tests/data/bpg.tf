# What OpenTofu builds in the sandbox, for `import --from-tfstate` to read its state.
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

provider "proxmox" {}

resource "proxmox_virtual_environment_pool" "team" {
  pool_id = "team"
  comment = "Made by OpenTofu"
}

resource "proxmox_virtual_environment_vm" "base" {
  vm_id     = 9000
  name      = "base"
  node_name = "pve1"
  template  = true
  started   = false
  disk {
    datastore_id = "shared"
    interface    = "scsi0"
    size         = 4
  }
}

resource "proxmox_virtual_environment_vm" "worker" {
  for_each    = { a = 101, b = 102 }
  vm_id       = each.value
  name        = "worker-${each.key}"
  node_name   = "pve1"
  pool_id     = proxmox_virtual_environment_pool.team.id
  description = "Costs $${PRICE}"
  tags        = ["k8s", each.key]
  cpu { cores = 2 }
  memory { dedicated = 2048 }
  disk {
    datastore_id = "local-lvm"
    interface    = "scsi0"
    size         = 8
    discard      = "on"
  }
  network_device { bridge = "vmbr0" }
  initialization {
    ip_config {
      ipv4 {
        address = "192.0.2.${each.value}/24"
        gateway = "192.0.2.1"
      }
    }
    user_account {
      username = "ops"
      password = "not-a-real-one"
    }
  }
}

resource "proxmox_virtual_environment_vm" "node" {
  count     = 2
  vm_id     = 103 + count.index
  name      = "node-${count.index}"
  node_name = "pve1"
  clone { vm_id = proxmox_virtual_environment_vm.base.vm_id }
}

resource "proxmox_virtual_environment_container" "dns" {
  vm_id        = 110
  node_name    = "pve1"
  unprivileged = true
  operating_system { template_file_id = "OSTEMPLATE" }
  disk { datastore_id = "local-lvm" }
  initialization { hostname = "dns" }
}

resource "proxmox_virtual_environment_firewall_rules" "dns" {
  node_name    = "pve1"
  container_id = proxmox_virtual_environment_container.dns.vm_id
  rule {
    type   = "in"
    action = "ACCEPT"
    dport  = "53"
    proto  = "udp"
  }
}

resource "proxmox_virtual_environment_firewall_alias" "office" {
  name = "Office"
  cidr = "198.51.100.0/24"
}

resource "proxmox_virtual_environment_role" "deploy" {
  role_id    = "Deploy"
  privileges = ["VM.Audit", "VM.PowerMgmt"]
}

resource "proxmox_virtual_environment_group" "ops" {
  group_id = "ops"
}

resource "proxmox_acl" "ops" {
  path     = "/vms"
  role_id  = proxmox_virtual_environment_role.deploy.role_id
  group_id = proxmox_virtual_environment_group.ops.group_id
}
