group:
  ops: {}
acl:
  ops: { path: /vms, roles: [PVEAuditor, PVEVMUser], groups: [ops] }
