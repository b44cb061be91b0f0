# A VM with cloud-init user data of its own. pxctl builds a NoCloud ISO from it and uploads
# that through the API, so it needs neither SSH nor a snippets storage.
#
#   pxctl apply -f examples/manifests/user-data.yaml --sandbox
stack: user-data

variables:
  greeting: { type: string, default: Hello from pxctl }

file:
  cloud_image:
    node: pve1
    storage: local
    content: import
    name: user-data-debian-13.qcow2
    url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2

vm:
  web:
    vmid: 401
    node: pve1
    memory: 2G
    agent: true
    disks:
      scsi0: { storage: local-lvm, size: 16G, import_from: "${file.cloud_image.volid}" }
    networks:
      # The ISO's network configuration comes from here, and its DNS servers from the node.
      net0: { bridge: vmbr0, ip: 203.0.113.80/24, gw: 203.0.113.1 }
    devices:
      serial0: socket
    cloud_init:
      # An edit swaps the ISO; it does not rebuild the VM.
      user_data: |
        #cloud-config
        packages: [nginx, qemu-guest-agent]
        runcmd:
          - systemctl start qemu-guest-agent
          - echo "${var.greeting}" > /var/www/html/index.html

outputs:
  url: http://${vm.web.ipv4}/
