vm:
  web:
    node: pve1
    disks: { scsi0: { storage: local-lvm, size: 8G } }
    networks: { net0: { bridge: vmbr0, ip: 192.0.2.80/24 } }
    cloud_init: { user_data: "#cloud-config" }
