resource "proxmox_realm_ldap" "staff" {
  realm                 = "staff"
  comment               = "Staff"
  default               = true
  server1               = "ldap.example"
  server2               = "ldap2.example"
  port                  = 636
  mode                  = "ldaps"
  ssl_version           = "tlsv1_3"
  verify                = true
  ca_path               = "/etc/ssl/ldap"
  cert_path             = "/etc/ssl/client.pem"
  cert_key_path         = "/etc/ssl/client.key"
  base_dn               = "ou=people,dc=example"
  user_attr             = "cn"
  bind_dn               = "cn=pve,dc=example"
  bind_password         = "not-a-real-one"
  case_sensitive        = false
  filter                = "(employeeType=staff)"
  user_classes          = "person"
  sync_attributes       = "email=mail"
  sync_defaults_options = "scope=users"
  group_dn              = "ou=groups,dc=example"
  group_filter          = "(cn=pve*)"
  group_classes         = "groupOfNames"
  group_name_attr       = "cn"
}

resource "proxmox_realm_openid" "sso" {
  realm             = "sso"
  comment           = "Single sign-on"
  default           = false
  issuer_url        = "https://id.example"
  client_id         = "pve"
  client_key        = "not-a-real-one"
  username_claim    = "email"
  autocreate        = true
  scopes            = "email groups"
  prompt            = "login"
  acr_values        = "mfa"
  audiences         = "other"
  query_userinfo    = false
  groups_claim      = "groups"
  groups_autocreate = true
  groups_overwrite  = true

  # Making the default realm takes `default` out of every other one.
  depends_on = [proxmox_realm_ldap.staff]
}

resource "proxmox_node_disk_zfs" "spread" {
  node_name   = "pve1"
  name        = "spread"
  devices     = ["/dev/sdb", "/dev/sdc", "/dev/sdd", "/dev/sde"]
  raidlevel   = "draid"
  ashift      = 13
  compression = "zstd"
  draid_config = {
    data   = 2
    spares = 1
  }
}

resource "proxmox_storage_zfspool" "spread" {
  id       = "spread"
  zfs_pool = proxmox_node_disk_zfs.spread.name
  content  = ["images"]
}

resource "proxmox_virtual_environment_vm" "replicated" {
  vm_id     = 180
  name      = "replicated"
  node_name = "pve1"
  started   = false
  disk {
    interface    = "scsi0"
    datastore_id = proxmox_storage_zfspool.spread.id
    size         = 1
  }
}

resource "proxmox_replication" "replicated" {
  id       = "${proxmox_virtual_environment_vm.replicated.vm_id}-0"
  type     = "local"
  target   = "pve2"
  schedule = "*/5"
  rate     = 10
  disable  = false
  comment  = "To the second node"
}
