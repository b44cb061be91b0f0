# A mirror on two spare disks of two nodes, and a VM that is replicated between them.
disk_pool:
  tank:
    for_each: [pve1, pve2]
    node: ${each.key}
    type: zfs
    name: tank
    raidlevel: mirror
    devices: [/dev/sdb, /dev/sdc]

storage:
  tank: { type: zfspool, pool: tank, nodes: [pve1, pve2] }

vm:
  ledger:
    vmid: 610
    node: pve1
    state: stopped
    disks:
      scsi0: { storage: tank, size: 8G }

replication:
  ledger: { guest: "${vm.ledger.vmid}", nodes: [pve1, pve2], schedule: "*/5" }
