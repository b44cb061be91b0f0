# Every attribute of bpg's provider that pxctl converts and that the provider sets without SSH.
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

provider "proxmox" {}

variable "password" {
  type      = string
  sensitive = true
  default   = "not-a-real-one"
}

locals {
  node = "pve1"
  key  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f ops"
  apps = {
    a = { vlan = -1, mac = "", data = [2, 3] }
    b = { vlan = 20, mac = "BC:24:11:00:00:0B", data = [] }
  }
}

# Neither the guests nor their firewalls declare a VMID.
module "app" {
  source   = "./modules/app"
  for_each = local.apps

  name     = "app-${each.key}"
  settings = each.value
  template = proxmox_virtual_environment_vm.base.vm_id
}

module "filter" {
  source = "./modules/filter"
  guests = { for name, app in module.app : name => app.vm.vm_id }
  group  = proxmox_virtual_environment_cluster_firewall_security_group.web.name
}

output "addresses" {
  value = { for name, app in module.app : name => app.address }
}

output "nodes" {
  value = proxmox_virtual_environment_vm.worker[*].node_name
}
