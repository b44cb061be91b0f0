# Two VMs in production. Apply this first, then plan prod-copy.yaml:
#
#   pxctl apply -f examples/manifests/incident/prod.yaml --sandbox --yes
#   pxctl plan -f examples/manifests/incident/prod-copy.yaml --sandbox
vm:
  worker:
    for_each: { a: 104, b: 105 }
    vmid: ${each.value}
    name: prod-worker-${each.key}
    node: pve1
    memory: 16G
    disks:
      scsi0: { storage: local-lvm, size: 8G }
