# A whole cluster: networks, firewall, storage, accounts, guests under HA, and their backups. Try it without one:
#
#   pxctl apply -f examples/manifests/datacenter --sandbox
#
# Nothing here says what comes first. A guest waits for the vnet, storage, pool and mapping that it names.
stack: datacenter

variables:
  ha_groups:
    description: True for a cluster that still has HA groups, as Proxmox VE 8 does.
    type: bool
    default: false

outputs:
  web: "${[for member in vm.web : member.ipv4]}"
