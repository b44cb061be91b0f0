resource "proxmox_virtual_environment_dns" "pve3" {
  node_name = "pve3"
  domain    = "sandbox.example"
  servers   = ["192.0.2.53"]
}

resource "proxmox_virtual_environment_time" "pve3" {
  node_name = "pve3"
  time_zone = "Etc/UTC"
}

resource "proxmox_virtual_environment_hosts" "pve3" {
  node_name = "pve3"
  entry {
    address   = "192.0.2.13"
    hostnames = ["pve3.sandbox.example", "pve3"]
  }
  entry {
    address   = "192.0.2.9"
    hostnames = ["nas.example.net", "nas"]
  }
}

resource "proxmox_node_config" "pve3" {
  node_name   = "pve3"
  description = "In the cellar"
}

resource "proxmox_apt_standard_repository" "updates" {
  node   = "pve3"
  handle = "no-subscription"
}

resource "proxmox_acme_account" "ca" {
  name         = "ca"
  contact      = "ops@example.net"
  directory    = "https://acme.example/directory"
  tos          = "https://acme.example/terms"
  eab_kid      = "a-key-id"
  eab_hmac_key = "bm90LWEtcmVhbC1vbmU"
}

resource "proxmox_acme_dns_plugin" "dns" {
  plugin           = "dns"
  api              = "cf"
  disable          = false
  validation_delay = 10
  data             = { CF_Token = "not-a-real-token" }
}

resource "proxmox_acme_certificate" "pve3" {
  node_name = "pve3"
  account   = proxmox_acme_account.ca.name
  force     = true
  domains   = [{ domain = "pve3.example.net", plugin = proxmox_acme_dns_plugin.dns.plugin }]
}

resource "proxmox_virtual_environment_certificate" "pve2" {
  node_name         = "pve2"
  overwrite         = true
  certificate       = <<EOT
-----BEGIN CERTIFICATE-----
MIIBRjCB7qADAgECAgEBMAoGCCqGSM49BAMCMBgxFjAUBgNVBAMMDWZpcnN0LmV4
YW1wbGUwIBcNMjcwMTAxMDQ1MDA1WhgPMjEyNjEyMDgwNDUwMDVaMBgxFjAUBgNV
BAMMDWZpcnN0LmV4YW1wbGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAASI9vXd
AgTbdAoc5QZk6CrgOsfQOrK+oX1bMyTlT/j3qh6ily7GlbBzzDJoe08GL3P9Esyg
q7LaKTRa+w+KCXcPoycwJTAYBgNVHREEETAPgg1maXJzdC5leGFtcGxlMAkGA1Ud
EwQCMAAwCgYIKoZIzj0EAwIDRwAwRAIfa7DI1w0r6+niKQKMEkyeVdIpCoZxEDEr
iUEmC4HgDwIhAJhw8z4BijGcB3UVsy6ubaGjjilCYfExIpe/aHrlxtPd
-----END CERTIFICATE-----
EOT
  certificate_chain = <<EOT
-----BEGIN CERTIFICATE-----
MIIBSzCB8aADAgECAgEBMAoGCCqGSM49BAMCMBkxFzAVBgNVBAMMDnNlY29uZC5l
eGFtcGxlMCAXDTI3MDEwMTA0NTAwNVoYDzIxMjYxMjA4MDQ1MDA1WjAZMRcwFQYD
VQQDDA5zZWNvbmQuZXhhbXBsZTBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIj2
9d0CBNt0ChzlBmToKuA6x9A6sr6hfVszJOVP+PeqHqKXLsaVsHPMMmh7TwYvc/0S
zKCrstopNFr7D4oJdw+jKDAmMBkGA1UdEQQSMBCCDnNlY29uZC5leGFtcGxlMAkG
A1UdEwQCMAAwCgYIKoZIzj0EAwIDSQAwRgIhAOV6V/imK0TCA6IdKwmeRute8j2K
gQ9+RKZYK0KdCghQAiEAgB8N8AiISnRdlSyzXklb64g3amjsqKX8sJTFIvLS0/g=
-----END CERTIFICATE-----
EOT
  private_key       = <<EOT
-----BEGIN PRIVATE KEY-----
MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgNCU5pH8cusjiTat5
wq9q1sOzh0CZxBg6B0n0jBX7ehuhRANCAASI9vXdAgTbdAoc5QZk6CrgOsfQOrK+
oX1bMyTlT/j3qh6ily7GlbBzzDJoe08GL3P9Esygq7LaKTRa+w+KCXcP
-----END PRIVATE KEY-----
EOT
}
