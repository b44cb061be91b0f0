# Staff come from a directory, which is synced each night, and contractors from an OpenID provider.
realm:
  staff:
    type: ldap
    server1: ldap.example.net
    mode: ldaps
    verify: true
    base_dn: ou=people,dc=example,dc=net
    user_attr: uid
  contractors:
    type: openid
    issuer_url: https://id.example.net
    client_id: proxmox
    username_claim: email

realm_sync:
  staff-nightly: { realm: staff, schedule: "03:00", scope: both }
