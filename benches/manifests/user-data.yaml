variables:
  guests: { type: number }

vm:
  fleet:
    count: ${var.guests}
    node: pve${count.index % 3 + 1}
    state: stopped
    disks:
      scsi0: { storage: local-lvm, size: 1G }
    cloud_init:
      user_data: "#cloud-config\nhostname: fleet-${count.index}\n"
