interface:
  vmbr7: { node: pve2, type: bridge, bridge_ports: [eno2], mtu: 1400 }
