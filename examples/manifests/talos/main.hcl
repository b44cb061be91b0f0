# A Talos cluster from nothing, in one apply: schematics, images, three control planes, a worker with a GPU, volumes,
# and an account for the CSI driver, whose token is written to csi.token.
# Try it without a cluster:
#
#   pxctl apply -f examples/manifests/talos --sandbox
#
# To upgrade, set `release = "next"` on one node and apply, which replaces that node alone. Wait until it has joined
# the cluster before the next one: a blank Talos node answers its agent long before it is a member of etcd.
stack = "talos"

variable "factory" {
  description = "With a factory of your own, the IDs are known only after apply, which then takes two rounds."
  type        = string
  default     = "https://factory.talos.dev"
}

module "talos" {
  source = "./nodes"
  inputs = {
    factory = var.factory
    network = "192.0.2.0/24"

    releases = {
      current = { version = "v1.10.5", extensions = ["intel-ucode", "qemu-guest-agent"] }
      next    = { version = "v1.11.1", extensions = ["intel-ucode", "iscsi-tools", "qemu-guest-agent"] }
    }

    nodes = {
      control-1 = { host = "pve1", vmid = 801, number = 81, role = "control" }
      control-2 = { host = "pve2", vmid = 802, number = 82, role = "control" }
      control-3 = { host = "pve3", vmid = 803, number = 83, role = "control" }
      worker-1  = { host = "pve1", vmid = 811, number = 91, role = "worker", cores = 8, memory = "16G", gpu = mapping.igpu.name }
    }
  }
}

# Through a mapping, an API token may pass a device through.
mapping "igpu" {
  type = "pci"
  map {
    node       = "pve1"
    id         = "8086:46d1"
    path       = "0000:00:02.0"
    iommugroup = 0
  }
}

role "csi" {
  privs = ["VM.Audit", "VM.Config.Disk", "Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit"]
}

user "csi" {
  name    = "kubernetes-csi@pve"
  comment = "The CSI driver"
}

api_token "csi" {
  user        = user.csi.name
  privsep     = false
  secret_file = "csi.token"
}

acl "csi" {
  path  = "/"
  roles = [role.csi.name]
  users = [user.csi.name]
}

# The CSI driver attaches these at run time. They bear a VMID that no guest has, so they outlive every node.
volume "claim" {
  for_each = {
    database = { host = "pve1", size = "20G" }
    metrics  = { host = "pve2", size = "10G" }
    registry = { host = "pve3", size = "50G" }
  }
  node    = each.value.host
  storage = "local-lvm"
  vmid    = 9999
  name    = "pv-${each.key}"
  size    = each.value.size
}

output "control_planes" { value = module.talos.control_planes }
output "installers" { value = module.talos.installers }
output "volumes" { value = { for name, claim in volume.claim : name => claim.volid } }
