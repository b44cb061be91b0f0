variables:
  guests: { type: number }

vm:
  fleet:
    count: ${var.guests}
    vmid: ${1000 + count.index}
    name: fleet-${count.index}
    node: pve${count.index % 3 + 1}
    state: running
    cores: 2
    memory: 2G
    tags: [bench]
    disks:
      scsi0: { storage: local-lvm, size: 8G }
    networks:
      net0: { bridge: vmbr0 }
