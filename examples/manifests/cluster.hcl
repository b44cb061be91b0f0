# cluster.yaml in HCL: a cloud image becomes a template, the template three VMs, and a container joins them.
# Try it without a cluster:
#
#   pxctl apply -f examples/manifests/cluster.hcl --sandbox
#
# It has a name, VMIDs and files of its own, so both stacks fit on one cluster.
stack = "staging"

variable "workers" {
  type    = number
  default = 3 # --var workers=5
}

pool "staging" {
  comment = "Managed by pxctl"
}

# The node downloads these itself.
file "cloud_image" {
  node    = "pve1"
  storage = "local"
  content = "import"
  name    = "staging-debian-13.qcow2"
  url     = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"
}

file "container_image" {
  node    = "pve1"
  storage = "local"
  content = "vztmpl"
  name    = "staging-debian-13.tar.zst"
  url     = "http://download.proxmox.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst"
}

vm "debian" {
  vmid     = 9001
  node     = "pve1"
  template = true
  disks = {
    # A reference also sets the order: the image is downloaded first.
    scsi0 = { storage = "local-lvm", size = "8G", discard = "on", import_from = file.cloud_image.volid }
  }
  networks = { net0 = { bridge = "vmbr0" } }
  devices  = { serial0 = "socket" }
}

# A clone inherits all that it does not state.
vm "worker" {
  count  = var.workers
  vmid   = 301 + count.index
  name   = "staging-${count.index + 1}"
  node   = ["pve1", "pve2", "pve3"] # spread over these
  pool   = "staging"
  cores  = 2
  memory = "4G"
  tags   = ["worker"]

  clone { vmid = vm.debian.vmid }
  disks    = { scsi0 = { size = "32G" } }
  networks = { net0 = { ip = "198.51.100.${21 + count.index}/24", gw = "198.51.100.1" } }

  cloud_init {
    user = "ops"
    # ssh_keys = [file("ops.pub")]
  }
}

container "dns" {
  vmid       = 310
  node       = "pve1"
  pool       = "staging"
  ostemplate = file.container_image.volid
  memory     = "512M"
  disks      = { rootfs = { storage = "local-lvm", size = "4G" } }
  networks   = { net0 = { bridge = "vmbr0", ip = "198.51.100.53/24", gw = "198.51.100.1" } }
}

# pxctl output workers
output "workers" { value = vm.worker[*].ipv4 }
output "dns" { value = container.dns.ipv4 }
