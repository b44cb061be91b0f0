# A cloud image becomes a template, the template three VMs, and a container joins them.
# Try it without a cluster:
#
#   pxctl apply -f examples/manifests/cluster.yaml --sandbox
#
# For a real one, set PXCTL_ENDPOINT and PXCTL_TOKEN, and use your own nodes, storages and addresses.
stack: homelab

variables:
  workers: { type: number, default: 3 } # --var workers=5

pool:
  homelab:
    comment: Managed by pxctl

# The node downloads these itself.
file:
  cloud_image:
    node: pve1
    storage: local
    content: import
    url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
  container_image:
    node: pve1
    storage: local
    content: vztmpl
    url: http://download.proxmox.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst

vm:
  debian:
    vmid: 9000
    node: pve1
    template: true
    disks:
      # A reference also sets the order: the image is downloaded first.
      scsi0: { storage: local-lvm, size: 8G, discard: on, import_from: "${file.cloud_image.volid}" }
    networks:
      net0: { bridge: vmbr0 }
    devices:
      serial0: socket

  # A clone inherits all that it does not state.
  worker:
    count: ${var.workers}
    vmid: ${201 + count.index}
    name: worker-${count.index + 1}
    node: [pve1, pve2, pve3] # spread over these
    clone: { vmid: "${vm.debian.vmid}" }
    pool: homelab
    cores: 2
    memory: 4G
    tags: [worker]
    disks:
      scsi0: { size: 32G }
    networks:
      net0: { ip: "192.0.2.${21 + count.index}/24", gw: 192.0.2.1 }
    cloud_init:
      user: ops
      # ssh_keys: ['${file("ops.pub")}']

container:
  dns:
    vmid: 210
    node: pve1
    pool: homelab
    ostemplate: ${file.container_image.volid}
    memory: 512M
    disks:
      rootfs: { storage: local-lvm, size: 4G }
    networks:
      net0: { bridge: vmbr0, ip: 192.0.2.53/24, gw: 192.0.2.1 }

# pxctl output workers
outputs:
  workers: ${vm.worker[*].ipv4}
  dns: ${container.dns.ipv4}
