firewall:
  cluster: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 443 }] }
vm:
  web:
    node: pve1
    disks: { scsi0: { storage: local-lvm, size: 8G } }
    networks: { net0: { bridge: vmbr0, ip: 192.0.2.80/24 } }
    cloud_init: { user_data: "#cloud-config" }
    vmid: 104
    tags: [web]
  db: { vmid: 105, node: pve1 }
pool:
  team: {}
