# A k3s cluster from a cloud image to a kubeconfig, in one apply. README.md says how it works.
stack = "k3s"

variable "ssh_keys" {
  description = "Public keys for the user ops."
  type        = list(string)
  default     = []
}

variable "agents" {
  type    = number
  default = 2
}

locals {
  network = "192.0.2.0/24"
  server  = cidrhost(local.network, 60)
}

check "addresses" {
  condition     = var.agents <= 39
  error_message = "The addresses .61 to .99 are enough for 39 agents."
}

file "image" {
  node    = "pve1"
  storage = "local"
  content = "import"
  name    = "k3s-debian-13.qcow2"
  url     = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"
}

vm "server" {
  name   = "k3s-server"
  vmid   = 701
  node   = "pve1"
  tags   = ["k3s", "server"]
  cores  = 2
  memory = "4G"
  agent  = true

  disks    = { scsi0 = { storage = "local-lvm", size = "20G", import_from = file.image.volid } }
  networks = { net0 = { bridge = "vmbr0", ip = "${local.server}/24", gw = cidrhost(local.network, 1) } }
  devices  = { serial0 = "socket" }

  cloud_init {
    user      = "ops"
    ssh_keys  = var.ssh_keys
    user_data = templatefile("user-data.tftpl", { variables = "INSTALL_K3S_EXEC=server" })
  }

  lifecycle { wait_for = "cloud_init" }
}

ephemeral "guest_file" "token" {
  guest = vm.server.vmid
  path  = "/var/lib/rancher/k3s/server/node-token"
}

vm "agent" {
  count  = var.agents
  name   = "k3s-agent-${count.index}"
  vmid   = 711 + count.index
  node   = "pve1"
  tags   = ["k3s", "agent"]
  cores  = 2
  memory = "4G"
  agent  = true

  disks = { scsi0 = { storage = "local-lvm", size = "20G", import_from = file.image.volid } }
  networks = {
    net0 = { bridge = "vmbr0", ip = "${cidrhost(local.network, 61 + count.index)}/24", gw = cidrhost(local.network, 1) }
  }
  devices = { serial0 = "socket" }

  cloud_init {
    user     = "ops"
    ssh_keys = var.ssh_keys
    user_data = templatefile("user-data.tftpl", {
      variables = "K3S_URL=https://${local.server}:6443 K3S_TOKEN=${ephemeral.guest_file.token.value}"
    })
  }

  lifecycle {
    wait_for = "cloud_init"
    # An agent needs the token only to join. A new server is a new cluster, which takes new agents.
    ignore_changes = ["cloud_init.user_data"]
    replace_with   = [vm.server]
  }
}

run "ready" {
  guest      = vm.server.vmid
  args       = ["/usr/local/bin/k3s", "kubectl", "wait", "node", "--all", "--for=condition=Ready", "--timeout=5m"]
  triggers   = var.agents
  timeout    = "6m"
  idempotent = true
  depends_on = [vm.agent]
}

run "kubeconfig" {
  guest       = vm.server.vmid
  args        = ["sed", "s/127.0.0.1/${local.server}/", "/etc/rancher/k3s/k3s.yaml"]
  output_file = "kubeconfig"
  idempotent  = true
  depends_on  = [run.ready]
}

output "api" { value = "https://${local.server}:6443" }
