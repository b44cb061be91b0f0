ha_group:
  home: { nodes: { pve1: 2, pve2: 1 } }
