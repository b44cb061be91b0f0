stack: homelab
variables:
  password: { sensitive: true, default: not-a-real-one }
pool:
  team: { comment: Our team }
  legacy:
    comment: Made by hand
role:
  Deploy: { privs: [VM.Audit, VM.PowerMgmt] }
group:
  ops: { comment: Operators }
user:
  ci: { name: ci@pve, groups: [ops], password: "${var.password}" }
api_token:
  deploy: { user: ci@pve, secret_file: deploy.secret }
acl:
  deploy: { path: /vms, roles: [Deploy], groups: [ops], tokens: ["ci@pve!deploy"] }
storage:
  nas: { type: cifs, server: 192.0.2.9, share: pve, username: pve, password: "${var.password}" }
mapping:
  zigbee: { type: usb, map: [{ node: pve1, id: "10c4:ea60" }] }
backup_job:
  nightly: { schedule: "02:30", storage: shared, guests: [104], prune_backups: { keep_daily: 7 } }
interface:
  vmbr7: { node: pve2, type: bridge, bridge_ports: [eno2] }
sdn_zone:
  lan: { type: simple }
sdn_vnet:
  dmz: { zone: lan }
sdn_subnet:
  dmz: { vnet: dmz, cidr: 203.0.113.0/24 }
firewall_alias:
  office: { cidr: 198.51.100.0/24 }
  legacy:
    cidr: 192.0.2.7
firewall_ipset:
  admins: { entries: { 198.51.100.7: { comment: Desk } } }
firewall_group:
  web: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: [80, 443] }] }
firewall:
  cluster: { enable: true, rules: [{ type: in, action: ACCEPT, source: +admins, proto: tcp, dport: [22, 8006] }] }
talos_schematic:
  agent:
    factory: https://factory.example
    customization: { systemExtensions: { officialExtensions: [siderolabs/qemu-guest-agent] } }
file:
  debian: { node: pve1, storage: shared, content: vztmpl, url: "https://files.example/debian.tar.zst" }
volume:
  data: { node: pve1, storage: local-lvm, vmid: 9999, size: 2G }
vm:
  web:
    vmid: 104
    node: pve1
    pool: team
    tags: [web]
    disks: { scsi0: { storage: shared, size: 8G } }
    networks: { net0: { bridge: vmbr0, ip: 192.0.2.80/24, gw: 192.0.2.1 } }
    cloud_init: { user_data: "#cloud-config\npackages: [nginx]\n" }
  db:
    node: pve1
    memory: 1G
    disks:
      scsi0: { storage: local-lvm, size: 4G }
      scsi1: { volume: "${volume.data.volid}" }
    networks: { net0: { bridge: dmz, firewall: true } }
    cloud_init: { user: admin, password: "${var.password}" }
    firewall: { enable: true, rules: [{ type: group, action: web }] }
  legacy:
    vmid: 120
    name: legacy
    node: pve1
    disks:
      scsi0: { storage: local-lvm, size: 4G }
    boot: { order: [scsi0] }
container:
  dns:
    vmid: 110
    node: pve1
    ostemplate: ${file.debian.volid}
    disks: { rootfs: { storage: shared, size: 4G } }
    ha: true
ha_rule:
  home: { type: node-affinity, guests: [110], nodes: { pve1: 2, pve2: 1 } }
outputs:
  db: ${vm.db.vmid}
  volume: ${volume.data.volid}
