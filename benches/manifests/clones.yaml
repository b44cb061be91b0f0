variables:
  guests: { type: number }
  templates: { type: number }

vm:
  clone:
    count: ${var.guests}
    vmid: ${1000 + count.index}
    name: clone-${count.index}
    node: pve${count.index % 3 + 1}
    state: running
    clone:
      vmid: ${900 + count.index % var.templates}
