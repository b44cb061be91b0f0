# Put your own addresses here before applying this to a real cluster: it switches the firewall on.

firewall_alias:
  office: { cidr: 198.51.100.0/24, comment: The office }

firewall_ipset:
  admins:
    comment: May administer the nodes
    entries:
      office: {}
      198.51.100.128/25: { nomatch: true, comment: Visitors }
      203.0.113.7: { comment: VPN }

firewall_group:
  web:
    comment: Web servers
    rules:
      - { type: in, action: ACCEPT, proto: tcp, dport: [80, 443] }
      - { type: in, action: ACCEPT, macro: SSH, source: +admins }

firewall:
  cluster:
    enable: true
    policy_in: DROP
    log_ratelimit: { enable: true, rate: 5/second, burst: 20 }
    rules:
      - { type: in, action: ACCEPT, source: +admins, proto: tcp, dport: [22, 8006], comment: SSH and the API }
      - { type: in, action: ACCEPT, macro: Ping, source: office }
  pve1:
    node: pve1
    log_level_in: info
    rules:
      - { type: in, action: ACCEPT, source: 192.0.2.50, proto: tcp, dport: 9100, comment: Metrics }
