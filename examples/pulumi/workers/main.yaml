# An ordinary pxctl module. Both programs use it as a component.
variables:
  pool: { type: string }
  memory: { type: string, default: 1G }

vm:
  worker:
    count: 2
    vmid: ${201 + count.index}
    pool: ${var.pool}
    memory: ${var.memory}
    disks:
      scsi0: { storage: local-lvm, size: 8G }
    networks:
      net0: { bridge: vmbr0 }

outputs:
  vmids: ${vm.worker[*].vmid}
