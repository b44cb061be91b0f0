variables:
  guests: { type: number }
  first_vmid: { type: number }
  nodes: { type: list(string) }
  storages: { type: list(string) }
  running: { type: bool }
  first_cores: { type: number, default: 1 }

vm:
  fleet:
    count: ${var.guests}
    vmid: ${var.first_vmid + count.index}
    name: fleet-${count.index}
    node: ${element(var.nodes, count.index)}
    state: '${var.running ? "running" : "stopped"}'
    cores: '${count.index == 0 ? var.first_cores : 1}'
    memory: 512M
    agent: true
    disks:
      scsi0: { storage: "${element(var.storages, count.index)}", size: 1G }
    networks:
      net0: { bridge: vmbr0 }
