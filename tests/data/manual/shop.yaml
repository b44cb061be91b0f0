stack: shop
vm:
  web:
    vmid: 104
    node: pve1
    cores: 2
    tags: [web]
    disks:
      scsi0: { storage: local-lvm, size: 8G }
outputs:
  vmid: ${vm.web.vmid}
