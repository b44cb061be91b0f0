vm:
  test:
    vmid: 104
    name: test
    node: pve1
    memory: 1G
    clone: { vmid: 900 }
