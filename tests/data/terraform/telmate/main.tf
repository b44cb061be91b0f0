# Telmate's provider, in the spellings of its versions 2 and 3.
variable "vlan" { default = -1 }
variable "addresses" { default = "ip=192.0.2.7/24, gw=192.0.2.1" }
variable "nothing" { default = "" }
variable "extra_disks" { default = ["2G", "3G"] }

resource "proxmox_pool" "team" {
  poolid = "team"
}

resource "proxmox_vm_qemu" "new" {
  vmid        = 101
  name        = "new"
  target_node = "pve1"
  clone       = "golden"
  pool        = proxmox_pool.team.poolid
  desc        = "Version 3"
  tags        = "a;b"
  agent       = 1
  memory      = 2048
  boot        = "order=scsi0"
  os_type     = "cloud-init"
  ciuser      = "ops"
  cipassword  = ""
  ipconfig0   = var.addresses
  ipconfig1   = "ip=192.0.2.${4 + 4}/24,ip6=auto"
  cpu {
    cores = 2
  }
  disks {
    scsi {
      # The system.
      scsi0 {
        disk {
          storage    = "local-lvm"
          size       = "10G"
          discard    = true
          emulatessd = true
        }
      }
      dynamic "scsi1" {
        for_each = var.vlan > 0 ? [1] : []
        content {
          disk {
            storage = "local-lvm"
            size    = 1
          }
        }
      }
    }
    ide {
      ide0 {
        cdrom {}
      }
      ide3 {
        cloudinit { storage = "shared" }
      }
    }
  }
  network {
    id     = 0
    model  = "virtio"
    bridge = "vmbr0"
    tag    = var.vlan
  }
  network {
    id      = 1
    model   = "virtio"
    bridge  = "vmbr0"
    macaddr = ""
  }
  serial { id = 0 }
  usbs {
    usb1 {
      spice { usb3 = true }
    }
  }
}

resource "proxmox_vm_qemu" "old" {
  vmid        = 102
  name        = "old"
  target_node = "pve1"
  cores       = 3
  cpu         = "kvm64"
  clone       = var.nothing
  full_clone  = true
  hastate     = var.nothing
  hagroup     = var.nothing
  oncreate    = false
  ipconfig0   = var.nothing
  ipconfig1   = var.nothing
  disk {
    type    = "virtio"
    storage = "local-lvm"
    size    = "4G"
    ssd     = 0

    replicate = 0
  }
  dynamic "disk" {
    for_each = var.extra_disks
    content {
      type    = "scsi"
      storage = "shared"
      size    = disk.value
    }
  }
  network {
    model  = "e1000"
    bridge = "vmbr0"
    tag    = -1
  }
}

resource "proxmox_lxc" "dns" {
  vmid         = 110
  hostname     = "dns"
  target_node  = "pve1"
  ostemplate   = "shared:vztmpl/debian.tar.zst"
  unprivileged = true
  start        = true
  rootfs {
    storage = "local-lvm"
    size    = "4G"
  }
  mountpoint {
    key     = "1"
    slot    = 1
    storage = "local-lvm"
    mp      = "/data"
    size    = "1G"
  }
  network {
    name   = "eth0"
    bridge = "vmbr0"
    ip     = "dhcp"
  }
}

output "address" { value = proxmox_vm_qemu.new.default_ipv4_address }
output "id" { value = proxmox_lxc.dns.id }
