vm:
  test:
    vmid: 104
    name: test
    node: pve1
    memory: 1G
    disks:
      scsi0: { storage: local-lvm, size: 8G }
