pool:
  services: { comment: What the household relies on }

role:
  Operator: { privs: [VM.Audit, VM.Console, VM.PowerMgmt] }

group:
  operators: { comment: May restart services }

user:
  monitor: { name: monitor@pve, groups: [operators] }

api_token:
  metrics:
    user: monitor@pve
    secret_file: metrics.token

acl:
  operators: { path: /pool/services, roles: [Operator], groups: [operators] }
  metrics: { path: /, roles: [PVEAuditor], users: [monitor@pve], tokens: ["${api_token.metrics.id}"] }
