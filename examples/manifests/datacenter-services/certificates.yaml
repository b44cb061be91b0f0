# Each node gets a certificate from Let's Encrypt, proved through DNS, and renews it by itself.
variables:
  dns_token:
    description: An API token of the DNS provider.
    sensitive: true
    default: not-a-real-token

acme_account:
  staging:
    contact: [ops@example.net]
    directory: https://acme-staging-v02.api.letsencrypt.org/directory
    tos_url: https://letsencrypt.org/repository/

acme_plugin:
  cloudflare:
    api: cf
    data: { CF_Token: "${var.dns_token}" }

certificate:
  web:
    for_each: ${toset(["pve1", "pve2", "pve3"])}
    node: ${each.key}
    account: staging
    domains:
      - { domain: "${each.key}.example.net", plugin: cloudflare }
