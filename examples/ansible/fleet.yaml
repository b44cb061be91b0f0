# Three web servers and a database, which Ansible then sets up by their tags.
#
#   pxctl apply -f fleet.yaml --var "ssh_key=$(cat ~/.ssh/id_ed25519.pub)"
#   ansible-playbook -i inventory.sh site.yml
#
# Set PXCTL_ENDPOINT and PXCTL_TOKEN, and use your own nodes, storages and addresses.
stack: fleet

variables:
  ssh_key: { type: string, default: "" }

locals:
  hosts:
    web-1: { role: web, node: pve1, ip: 192.0.2.61 }
    web-2: { role: web, node: pve2, ip: 192.0.2.62 }
    web-3: { role: web, node: pve3, ip: 192.0.2.63 }
    db: { role: db, node: pve1, ip: 192.0.2.70 }

pool:
  fleet: {}

file:
  image:
    for_each: ${toset(values(local.hosts)[*].node)}
    node: ${each.key}
    storage: local
    content: import
    url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2

vm:
  host:
    for_each: ${local.hosts}
    name: ${each.key} # the host's name in the inventory
    node: ${each.value.node} # the group node_pve1
    pool: fleet # the group pool_fleet
    tags: ["${each.value.role}"] # the groups tag_web and tag_db
    memory: 2G
    disks:
      scsi0: { storage: local-lvm, size: 16G, import_from: "${file.image[each.value.node].volid}" }
    networks:
      net0: { bridge: vmbr0, ip: "${each.value.ip}/24", gw: 192.0.2.1 } # ansible_host
    devices:
      serial0: socket
    cloud_init:
      user: ops
      ssh_keys: ${compact([var.ssh_key])}
    lifecycle:
      wait_for: tcp:22 # so the apply ends when Ansible can log in
