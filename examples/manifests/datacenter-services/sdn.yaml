# A VXLAN zone over a fabric, whose guests are registered in NetBox and PowerDNS. Fabrics need Proxmox VE 9.

variables:
  netbox_token: { sensitive: true, default: replace-this-token }
  powerdns_key: { sensitive: true, default: replace-this-key }

sdn_ipam:
  netbox:
    type: netbox
    url: https://netbox.example.net/api
    token: ${var.netbox_token}

sdn_dns:
  names:
    type: powerdns
    url: https://dns.example.net:8081/api/v1/servers/localhost
    key: ${var.powerdns_key}
    ttl: 300

sdn_fabric:
  mesh:
    type: openfabric
    ip_prefix: 10.20.0.0/24
    nodes:
      pve1: { ip: 10.20.0.1, interfaces: [eno2] }
      pve2: { ip: 10.20.0.2, interfaces: [eno2] }
      pve3: { ip: 10.20.0.3, interfaces: [eno2] }

sdn_zone:
  wide:
    type: vxlan
    fabric: mesh
    ipam: netbox
    dns: names
    dnszone: guests.example.net
