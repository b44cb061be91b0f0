# Attributes that exclude those of the other files' resources, or that the provider has deprecated.
resource "proxmox_download_file" "installer" {
  node_name          = local.node
  datastore_id       = "shared"
  content_type       = "iso"
  file_name          = "installer.iso"
  url                = "https://files.example/installer.iso"
  checksum           = sha256("installer")
  checksum_algorithm = "sha256"
}

resource "proxmox_virtual_environment_file" "checked" {
  node_name    = local.node
  datastore_id = "shared"
  content_type = "iso"
  source_file {
    path      = "tools.txt"
    file_name = "checked.iso"
    checksum  = filesha256("tools.txt")
  }
}

resource "proxmox_virtual_environment_vm" "snippets" {
  vm_id     = 107
  name      = "snippets"
  node_name = local.node
  started   = false
  cdrom {
    enabled = true
    file_id = proxmox_download_file.installer.id
  }
  network_device { enabled = true }
  initialization {
    dns { servers = ["192.0.2.53"] }
    user_data_file_id    = "shared:snippets/user.yaml"
    vendor_data_file_id  = "shared:snippets/vendor.yaml"
    network_data_file_id = "shared:snippets/network.yaml"
    meta_data_file_id    = "shared:snippets/meta.yaml"
  }
}

resource "proxmox_cloned_vm" "full" {
  id        = 106
  name      = "full-copy"
  node_name = local.node
  started   = false
  clone     = { source_vm_id = 300, full = true, snapshot_name = "clean", pool_id = proxmox_virtual_environment_pool.team.id }
  cpu       = { cores = 2, flags = ["+aes"], type = "host", vcpus = 1, limit = 1, numa = true, affinity = "0-1", architecture = "x86_64" }
  memory    = { hugepages = "2", keep_hugepages = true }
  disk = {
    scsi1 = { datastore_id = "shared", size_gb = 1, format = "qcow2", aio = "threads", backup = false, cache = "writeback" }
    scsi2 = { file = "shared:106/vm-106-disk-9.raw", iothread = true, replicate = false, serial = "two" }
  }
  cdrom = { ide2 = { file_id = proxmox_virtual_environment_file.tools.id } }
  network = {
    net0 = { bridge = "vmbr0", model = "virtio", mac_address = "BC:24:11:00:00:03", trunks = [10, 20], firewall = true }
    net1 = { bridge = "vmbr0", model = "virtio", link_down = true, mtu = 1400, queues = 2, rate_limit = 5 }
  }
  rng = { source = "/dev/urandom", max_bytes = 512, period = 500 }
  vga = { type = "std", memory = 32, clipboard = "vnc" }
}

resource "proxmox_virtual_environment_container" "base" {
  vm_id               = 112
  node_name           = local.node
  template            = true
  started             = false
  hook_script_file_id = "shared:snippets/hook.sh"
  operating_system { template_file_id = proxmox_virtual_environment_file.template.id }
  disk { datastore_id = "local-lvm" }
  initialization {
    hostname = "base"
    dns { server = "192.0.2.53" }
    ip_config {
      ipv6 {
        address = "2001:db8::112/64"
        gateway = "2001:db8::1"
      }
    }
  }
  network_interface {
    name    = "eth0"
    enabled = true
  }
}

resource "proxmox_virtual_environment_container" "copy" {
  vm_id     = 113
  node_name = local.node
  started   = false
  clone {
    vm_id        = proxmox_virtual_environment_container.base.vm_id
    full         = true
    datastore_id = "shared"
  }
  initialization { hostname = "copy" }
}

resource "proxmox_acl" "user" {
  path    = "/sdn"
  role_id = "PVEAuditor"
  user_id = "ann@pve"
}

resource "proxmox_backup_job" "pool" {
  id       = "pool"
  schedule = "sat 03:00"
  storage  = "shared"
  pool     = proxmox_virtual_environment_pool.team.id
}

resource "proxmox_backup_job" "all" {
  id       = "all"
  schedule = "sun 03:00"
  storage  = "shared"
  all      = true
}

resource "proxmox_storage_directory" "archive" {
  id      = "archive"
  path    = "/srv/archive"
  content = ["backup"]
  backups { keep_all = true }
}

resource "proxmox_hardware_mapping_usb" "port" {
  name    = "port"
  comment = "The front port"
  map     = [{ node = "pve1", id = "0658:0202", path = "1-2", comment = "Left" }]
}

resource "proxmox_metrics_server" "write_only" {
  name                    = "write-only"
  type                    = "influxdb"
  server                  = "influx.example"
  port                    = 8086
  influx_db_proto         = "https"
  influx_token_wo         = var.password
  influx_token_wo_version = 1
}

resource "proxmox_ceph_pool" "sized" {
  node_name   = "pve1"
  name        = "sized"
  target_size = "100G"
}

resource "proxmox_storage_nfs" "archive" {
  id      = "nas-archive"
  server  = "nas.example"
  export  = "/archive"
  content = ["backup"]
  backups { keep_all = true }
}

resource "proxmox_storage_cifs" "archive" {
  id       = "windows-archive"
  server   = "files.example"
  share    = "archive"
  username = "pve"
  password = var.password
  content  = ["backup"]
  backups { keep_all = true }
}

resource "proxmox_storage_pbs" "archive" {
  id        = "vault-archive"
  server    = "pbs.example"
  datastore = "archive"
  username  = "pve@pbs"
  password  = var.password
  content   = ["backup"]
  backups { keep_all = true }
}

resource "proxmox_realm_openid" "write_only" {
  realm                 = "write-only"
  issuer_url            = "https://login.example"
  client_id             = "pve"
  client_key_wo         = var.password
  client_key_wo_version = 1
}

resource "proxmox_acme_dns_plugin" "write_only" {
  plugin          = "write-only"
  api             = "cf"
  data_wo         = { CF_Token = var.password }
  data_wo_version = 1
}
