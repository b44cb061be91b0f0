storage:
  nas:
    type: nfs
    server: 192.0.2.9
    export: /export/pve
    content: [images, rootdir, import, vztmpl]
  backups:
    type: nfs
    server: 192.0.2.9
    export: /export/backups
    content: [backup]

file:
  debian:
    node: pve1
    storage: nas
    content: import
    url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2
  debian_lxc:
    node: pve1
    storage: nas
    content: vztmpl
    url: http://download.proxmox.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst

volume:
  recordings: { node: pve1, storage: nas, vmid: 9998, size: 100G }

mapping:
  zigbee:
    type: usb
    map:
      - { node: pve3, id: "10c4:ea60" }

backup_job:
  nightly:
    schedule: "02:30"
    storage: backups
    pool: services
    compress: zstd
    notes_template: "{{guestname}}"
    prune_backups: { keep_daily: 7, keep_weekly: 4 }
