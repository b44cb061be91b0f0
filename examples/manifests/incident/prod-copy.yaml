# prod.yaml, copied for a test environment. The names and the memory were changed, but the
# VMIDs were left in. pxctl names the VMs that hold them, and changes nothing.
vm:
  worker:
    for_each: { a: 104, b: 105 }
    vmid: ${each.value}
    name: test-worker-${each.key}
    node: pve1
    memory: 8G
    disks:
      scsi0: { storage: local-lvm, size: 8G }
