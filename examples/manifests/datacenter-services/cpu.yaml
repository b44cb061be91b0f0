# What the oldest node can do, so that a VM with `cpu: custom-baseline` runs on them all. It needs Proxmox VE 9.2.
cpu_model:
  baseline: { reported_model: Broadwell-noTSX, flags: [+aes, +pcid] }
