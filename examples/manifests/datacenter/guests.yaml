talos_schematic:
  agent:
    customization:
      systemExtensions: { officialExtensions: [siderolabs/qemu-guest-agent] }

vm:
  web:
    count: 2
    vmid: ${501 + count.index}
    pool: services
    memory: 2G
    disks:
      scsi0: { storage: nas, size: 16G, import_from: "${file.debian.volid}" }
    networks:
      net0: { bridge: dmz, ip: "203.0.113.${11 + count.index}/24", gw: 203.0.113.1, firewall: true }
    firewall:
      enable: true
      ipsets:
        # The only address that it may send from.
        ipfilter-net0:
          entries: '${{ "203.0.113.${11 + count.index}" = {} }}'
      rules:
        - { type: group, action: web }
    ha:
      max_restart: 2
      group: '${var.ha_groups ? "front" : null}'

  home:
    vmid: 510
    node: pve3
    pool: services
    disks:
      scsi0: { storage: local-lvm, size: 32G, import_from: "${file.debian.volid}" }
      scsi1: { volume: "${volume.recordings.volid}" }
    networks:
      net0: { bridge: vmbr1 }
    devices:
      usb0: { mapping: zigbee }

container:
  dns:
    vmid: 520
    node: pve2
    pool: services
    ostemplate: ${file.debian_lxc.volid}
    disks:
      rootfs: { storage: nas, size: 4G }
    networks:
      net0: { bridge: vmbr0, ip: 192.0.2.53/24, gw: 192.0.2.1 }
    ha: true

ha_rule:
  apart:
    count: "${var.ha_groups ? 0 : 1}"
    name: apart
    type: resource-affinity
    affinity: negative
    guests: [501, 502]

ha_group:
  front:
    count: "${var.ha_groups ? 1 : 0}"
    name: front
    nodes: { pve1: 1, pve2: 1 }
