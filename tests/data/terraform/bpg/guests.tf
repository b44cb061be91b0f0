resource "proxmox_virtual_environment_file" "template" {
  node_name    = local.node
  datastore_id = "shared"
  content_type = "vztmpl"
  source_file {
    path      = "tools.txt"
    file_name = "debian.tar.zst"
  }
}

resource "proxmox_virtual_environment_file" "image" {
  node_name    = local.node
  datastore_id = "shared"
  content_type = "import"
  source_file {
    path      = "tools.txt"
    file_name = "debian.raw"
  }
}

resource "proxmox_virtual_environment_file" "tools" {
  node_name    = local.node
  datastore_id = "shared"
  content_type = "iso"
  source_file {
    path      = "${path.module}/tools.txt"
    file_name = "tools.iso"
  }
}

resource "proxmox_virtual_environment_vm" "base" {
  vm_id     = 9000
  name      = "base"
  node_name = local.node
  template  = true
  started   = false
  disk {
    datastore_id = "shared"
    interface    = "scsi0"
    import_from  = proxmox_virtual_environment_file.image.id
    size         = 4
  }
}

resource "proxmox_virtual_environment_vm" "bare" {
  vm_id     = 100
  name      = "bare"
  node_name = local.node
  disk { interface = "scsi0" }
  network_device {}
  serial_device {}
  tpm_state {}
  efi_disk {}
  audio_device {}
  watchdog {}
  cdrom {}
}

resource "proxmox_virtual_environment_vm" "full" {
  vm_id               = 101
  name                = "full"
  node_name           = local.node
  description         = "Costs $${PRICE}"
  tags                = ["b", "a"]
  pool_id             = proxmox_virtual_environment_pool.team.id
  started             = false
  on_boot             = false
  protection          = false
  acpi                = false
  bios                = "ovmf"
  machine             = "q35,viommu=intel"
  hotplug             = "network,disk"
  boot_order          = ["scsi0", "net0"]
  keyboard_layout     = "de"
  kvm_arguments       = "-no-hpet"
  scsi_hardware       = "virtio-scsi-single"
  tablet_device       = false
  stop_on_destroy     = true
  timeout_create      = 60
  hook_script_file_id = ""

  operating_system { type = "l26" }
  agent {
    enabled = true
    trim    = true
    type    = "isa"
  }
  cpu {
    architecture = "x86_64"
    cores        = 2
    sockets      = 2
    type         = "host"
    flags        = ["+aes", "-pcid"]
    hotplugged   = 3
    limit        = 2
    units        = 200
    numa         = true
    affinity     = "0-3"
  }
  memory {
    dedicated      = 4096
    floating       = 2048
    hugepages      = "2"
    keep_hugepages = true
  }
  numa {
    device    = "numa0"
    cpus      = "0-1"
    memory    = 2048
    hostnodes = "0"
    policy    = "bind"
  }
  numa {
    device = "numa1"
    cpus   = "2-3"
    memory = 2048
  }
  disk {
    datastore_id = "shared"
    interface    = "scsi0"
    size         = 8
    file_format  = "qcow2"
    aio          = "threads"
    backup       = false
    cache        = "writeback"
    discard      = "on"
    iothread     = true
    queues       = 2
    replicate    = false
    serial       = "one"
    ssd          = true
    speed {
      read                 = 10
      read_burstable       = 20
      write                = 30
      write_burstable      = 40
      iops_read            = 100
      iops_read_burstable  = 200
      iops_write           = 300
      iops_write_burstable = 400
    }
  }
  disk {
    interface = "virtio0"
    size      = 1
    ssd       = false
  }
  disk {
    datastore_id      = ""
    path_in_datastore = "/dev/disk/by-id/data"
    interface         = "scsi1"
    file_format       = "raw"
    size              = 1
  }
  cdrom {
    file_id   = proxmox_virtual_environment_file.tools.id
    interface = "ide0"
  }
  efi_disk {
    datastore_id      = "shared"
    file_format       = "qcow2"
    type              = "4m"
    pre_enrolled_keys = true
  }
  tpm_state {
    datastore_id = "local-lvm"
    version      = "v1.2"
  }
  network_device {
    bridge       = "vmbr0"
    model        = "e1000"
    mac_address  = "bc:24:11:00:00:01"
    vlan_id      = 10
    firewall     = true
    disconnected = true
    rate_limit   = 12.5
  }
  network_device {
    mtu     = 1400
    queues  = 2
    trunks  = "10;20"
    vlan_id = 0
  }
  initialization {
    datastore_id = "shared"
    interface    = "ide2"
    type         = "nocloud"
    upgrade      = false
    dns {
      domain  = "example.net"
      servers = ["192.0.2.53", "192.0.2.54"]
    }
    ip_config {
      ipv4 {
        address = "192.0.2.101/24"
        gateway = "192.0.2.1"
      }
      ipv6 {
        address = "2001:db8::101/64"
        gateway = "2001:db8::1"
      }
    }
    ip_config {
      ipv4 { address = "dhcp" }
    }
    user_account {
      username = "ops"
      password = var.password
      keys     = [local.key]
    }
  }
  hostpci {
    device   = "hostpci0"
    id       = "0000:01:00"
    pcie     = true
    rombar   = true
    rom_file = "gpu.rom"
    xvga     = true
  }
  hostpci {
    device  = "hostpci1"
    mapping = proxmox_hardware_mapping_pci.gpu.name
    mdev    = "nvidia-1"
  }
  usb {
    host = "0658:0200"
    usb3 = true
  }
  usb { mapping = proxmox_hardware_mapping_usb.stick.name }
  serial_device { device = "socket" }
  virtiofs {
    mapping      = proxmox_hardware_mapping_dir.data.name
    cache        = "always"
    direct_io    = true
    expose_acl   = true
    expose_xattr = true
  }
  audio_device {
    device  = "AC97"
    driver  = "spice"
    enabled = true
  }
  rng {
    source    = "/dev/urandom"
    max_bytes = 512
    period    = 500
  }
  watchdog {
    enabled = true
    model   = "ib700"
    action  = "reset"
  }
  vga {
    type      = "qxl"
    memory    = 32
    clipboard = "vnc"
  }
  smbios {
    family       = "a family"
    manufacturer = "a maker"
    product      = "a product"
    serial       = "a serial"
    uuid         = "5b0f7a2e-6c1d-4f3a-9e8b-0123456789ab"
    version      = "1.0"
  }
  startup {
    order      = 3
    up_delay   = 10
    down_delay = -1
  }
  lifecycle {
    ignore_changes = [tags, disk[0].size, initialization[0].user_account[0].keys]
  }
}

resource "proxmox_virtual_environment_vm" "worker" {
  count     = 2
  vm_id     = 102 + count.index
  name      = "worker-${count.index}"
  node_name = local.node
  clone {
    vm_id        = proxmox_virtual_environment_vm.base.vm_id
    node_name    = local.node
    datastore_id = "shared"
    full         = true
    retries      = 2
  }
  memory { dedicated = 1024 }
  cpu { cores = 2 }
  lifecycle { ignore_changes = [pool_id] }
}

resource "proxmox_pool_membership" "worker" {
  count   = 2
  pool_id = proxmox_virtual_environment_pool.team.id
  vm_id   = proxmox_virtual_environment_vm.worker[count.index].vm_id
}

resource "proxmox_haresource" "worker" {
  count        = 2
  resource_id  = "vm:${proxmox_virtual_environment_vm.worker[count.index].vm_id}"
  state        = "started"
  max_restart  = 2
  max_relocate = 3
  failback     = false
}

resource "proxmox_harule" "apart" {
  rule      = "apart"
  type      = "resource-affinity"
  affinity  = "positive"
  comment   = "Together"
  disable   = true
  resources = [for worker in proxmox_virtual_environment_vm.worker : "vm:${worker.vm_id}"]

  depends_on = [proxmox_haresource.worker]
}

resource "proxmox_harule" "home" {
  rule      = "home"
  type      = "node-affinity"
  strict    = true
  nodes     = { pve1 = 2, pve2 = null }
  resources = ["vm:102"]

  depends_on = [proxmox_haresource.worker]
}

resource "proxmox_cloned_vm" "copy" {
  id          = 105
  name        = "copy"
  node_name   = local.node
  description = "A copy"
  tags        = ["copy"]
  started     = false
  clone       = { source_vm_id = proxmox_virtual_environment_vm.base.vm_id, full = true, target_datastore = "shared" }
  cpu         = { cores = 2, sockets = 1, type = "host", units = 50 }
  memory      = { size = 2048, balloon = 1024, shares = 500 }
  disk        = { scsi1 = { datastore_id = "local-lvm", size_gb = 2, discard = "on", ssd = true } }
  network     = { net0 = { bridge = "vmbr0", model = "virtio", tag = 30 } }
  vga         = { type = "virtio" }
}

resource "proxmox_virtual_environment_container" "bare" {
  vm_id     = 110
  node_name = local.node
  operating_system { template_file_id = proxmox_virtual_environment_file.template.id }
  initialization { hostname = "bare" }
  disk { datastore_id = "local-lvm" }
}

resource "proxmox_virtual_environment_container" "full" {
  vm_id                 = 111
  node_name             = local.node
  description           = "A resolver"
  tags                  = ["dns"]
  pool_id               = proxmox_virtual_environment_pool.team.id
  unprivileged          = true
  start_on_boot         = false
  started               = false
  protection            = false
  environment_variables = { MODE = "quiet", ZONE = "example.net" }

  operating_system {
    template_file_id = proxmox_virtual_environment_file.template.id
    type             = "debian"
  }
  initialization {
    hostname   = "dns"
    entrypoint = "/sbin/init"
    dns {
      domain  = "example.net"
      servers = ["192.0.2.53"]
    }
    ip_config {
      ipv4 {
        address = "192.0.2.111/24"
        gateway = "192.0.2.1"
      }
      ipv6 { address = "dhcp" }
    }
    user_account {
      keys     = [local.key]
      password = var.password
    }
  }
  cpu {
    architecture = "amd64"
    cores        = 2
    limit        = 1
    units        = 200
  }
  memory {
    dedicated = 1024
    swap      = 256
  }
  console {
    enabled   = true
    type      = "shell"
    tty_count = 3
  }
  features {
    nesting = true
    fuse    = true
    keyctl  = true
    mknod   = true
    mount   = ["nfs", "cifs"]
  }
  disk {
    datastore_id  = "local-lvm"
    size          = 6
    acl           = true
    quota         = false
    replicate     = true
    mount_options = ["noatime"]
  }
  mount_point {
    volume        = "local-lvm"
    size          = "2G"
    path          = "/data"
    acl           = true
    backup        = true
    mount_options = ["nodev"]
    quota         = false
    read_only     = true
    replicate     = false
  }
  mount_point {
    volume = "/srv/media"
    path   = "/media"
    shared = true
  }
  network_interface {
    name         = "veth0"
    bridge       = "vmbr0"
    mac_address  = "BC:24:11:00:00:02"
    vlan_id      = 10
    firewall     = true
    mtu          = 1400
    rate_limit   = 5
    host_managed = true
  }
  device_passthrough {
    path       = "/dev/net/tun"
    mode       = "0666"
    uid        = 100
    gid        = 101
    deny_write = true
  }
  device_passthrough { path = "/dev/fuse" }
  startup {
    order      = 1
    up_delay   = 2
    down_delay = 3
  }
}

resource "proxmox_virtual_environment_firewall_options" "dns" {
  node_name     = local.node
  container_id  = proxmox_virtual_environment_container.full.vm_id
  enabled       = true
  dhcp          = true
  ipfilter      = true
  macfilter     = false
  ndp           = true
  radv          = false
  input_policy  = "REJECT"
  output_policy = "DROP"
  log_level_in  = "info"
  log_level_out = "err"
}

resource "proxmox_virtual_environment_firewall_rules" "dns" {
  node_name    = local.node
  container_id = proxmox_virtual_environment_container.full.vm_id
  rule {
    type    = "in"
    action  = "ACCEPT"
    source  = "+${proxmox_virtual_environment_firewall_ipset.admins.name}"
    dest    = "192.0.2.111"
    proto   = "udp"
    sport   = "1024:65535"
    dport   = "53,5353"
    iface   = "net0"
    log     = "info"
    comment = "Names"
  }
  rule {
    type    = "in"
    action  = "ACCEPT"
    macro   = "SSH"
    enabled = false
  }
}
