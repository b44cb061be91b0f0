resource "proxmox_virtual_environment_pool" "team" {
  pool_id = "team"
  comment = "Made by OpenTofu"
}

resource "proxmox_virtual_environment_role" "deploy" {
  role_id    = "Deploy"
  privileges = ["VM.Audit", "VM.PowerMgmt"]
}

resource "proxmox_virtual_environment_group" "ops" {
  group_id = "ops"
  comment  = "Operators"
  acl {
    path    = "/storage"
    role_id = "PVEAuditor"
  }
  acl {
    path      = "/nodes"
    role_id   = "PVEAuditor"
    propagate = true
  }
}

resource "proxmox_virtual_environment_user" "ci" {
  user_id         = "ci@pve"
  comment         = "The pipeline"
  email           = "ci@example.net"
  first_name      = "Continuous"
  last_name       = "Integration"
  enabled         = true
  expiration_date = "2099-01-01T00:00:00Z"
  groups          = [proxmox_virtual_environment_group.ops.group_id]
  password        = var.password
  acl {
    path      = "/vms"
    role_id   = proxmox_virtual_environment_role.deploy.role_id
    propagate = true
  }
}

resource "proxmox_user_token" "ci" {
  user_id               = proxmox_virtual_environment_user.ci.user_id
  token_name            = "deploy"
  comment               = "Deploys"
  privileges_separation = true
  expiration_date       = "2098-01-01T00:00:00Z"
}

resource "proxmox_acl" "token" {
  path      = "/vms"
  role_id   = proxmox_virtual_environment_role.deploy.role_id
  token_id  = proxmox_user_token.ci.id
  propagate = true
}

resource "proxmox_acl" "group" {
  path      = "/pool/${proxmox_virtual_environment_pool.team.pool_id}"
  role_id   = "PVEPoolUser"
  group_id  = proxmox_virtual_environment_group.ops.group_id
  propagate = false
}

resource "proxmox_network_linux_bond" "uplink" {
  node_name             = "pve3"
  name                  = "bond0"
  slaves                = ["eno2"]
  bond_mode             = "802.3ad"
  bond_xmit_hash_policy = "layer2+3"
  gateway               = "10.2.0.1"
  gateway6              = "fd00:2::1"
  address               = "10.2.0.2/24"
  address6              = "fd00:2::2/64"
  mtu                   = 1400
  comment               = "Uplink"
  autostart             = false
}

resource "proxmox_network_linux_bridge" "guests" {
  node_name  = "pve2"
  name       = "vmbr1"
  ports      = ["eno2"]
  address    = "203.0.113.2/24"
  address6   = "fd00:1::2/64"
  comment    = "Guests"
  mtu        = 1500
  vlan_aware = true
  vids       = "10 20-30"
  gateway    = "203.0.113.1"
  gateway6   = "fd00:1::1"
  autostart  = true
}

resource "proxmox_network_linux_vlan" "storage" {
  node_name = "pve1"
  name      = "storage0"
  interface = "eno2"
  vlan      = 40
  autostart = true
  gateway   = "10.3.0.1"
  gateway6  = "fd00:3::1"
  address   = "10.3.0.2/24"
  address6  = "fd00:3::2/64"
  mtu       = 1400
  comment   = "Storage"
}

resource "proxmox_sdn_zone_simple" "lab" {
  id          = "lab"
  nodes       = ["pve1", "pve2"]
  mtu         = 1450
  ipam        = "pve"
  dhcp        = "dnsmasq"
  dns         = "names"
  reverse_dns = "names"
  dns_zone    = "example.net"
}

resource "proxmox_sdn_zone_vlan" "tagged" {
  id          = "tagged"
  bridge      = "vmbr0"
  nodes       = ["pve1", "pve3"]
  mtu         = 1400
  ipam        = "pve"
  dns         = "names"
  reverse_dns = "names"
  dns_zone    = "example.net"
}

resource "proxmox_sdn_zone_qinq" "nested" {
  id                    = "nested"
  bridge                = "vmbr0"
  service_vlan          = 100
  service_vlan_protocol = "802.1ad"
  nodes                 = ["pve1", "pve3"]
  mtu                   = 1400
  ipam                  = "pve"
  dns                   = "names"
  reverse_dns           = "names"
  dns_zone              = "example.net"
}

resource "proxmox_sdn_zone_vxlan" "wide" {
  id          = "wide"
  peers       = ["192.0.2.11", "192.0.2.12"]
  nodes       = ["pve1", "pve3"]
  mtu         = 1400
  ipam        = "pve"
  dns         = "names"
  reverse_dns = "names"
  dns_zone    = "example.net"
}

resource "proxmox_sdn_vnet" "lab" {
  id            = "labnet"
  zone          = proxmox_sdn_zone_simple.lab.id
  alias         = "The lab"
  isolate_ports = true
}

resource "proxmox_sdn_vnet" "tagged" {
  id         = "tagnet"
  zone       = proxmox_sdn_zone_vlan.tagged.id
  tag        = 50
  vlan_aware = true
}

resource "proxmox_sdn_subnet" "lab" {
  vnet            = proxmox_sdn_vnet.lab.id
  cidr            = "10.9.0.0/24"
  gateway         = "10.9.0.1"
  snat            = true
  dhcp_dns_server = "10.9.0.2"
  dhcp_range      = { start_address = "10.9.0.100", end_address = "10.9.0.200" }
  dns_zone_prefix = "lab"
}

resource "proxmox_sdn_applier" "all" {
  depends_on = [
    proxmox_sdn_subnet.lab,
    proxmox_sdn_vnet.tagged,
    proxmox_sdn_zone_qinq.nested,
    proxmox_sdn_zone_vxlan.wide,
    proxmox_network_linux_bond.uplink,
    proxmox_network_linux_bridge.guests,
    proxmox_network_linux_vlan.storage,
  ]
}

resource "proxmox_virtual_environment_firewall_alias" "office" {
  name    = "office"
  cidr    = "198.51.100.0/24"
  comment = "The office"
}

resource "proxmox_virtual_environment_firewall_ipset" "admins" {
  name    = "admins"
  comment = "Administrators"
  cidr {
    name    = "198.51.100.0/24"
    comment = "Upstairs"
  }
  dynamic "cidr" {
    for_each = toset(["198.51.100.7", "198.51.100.8"])
    content {
      name    = cidr.value
      nomatch = true
    }
  }
}

resource "proxmox_virtual_environment_cluster_firewall_security_group" "web" {
  name    = "web"
  comment = "Web servers"
  dynamic "rule" {
    for_each = [80, 443]
    content {
      type   = "in"
      action = "ACCEPT"
      proto  = "tcp"
      dport  = rule.value
    }
  }
  rule {
    type   = "out"
    action = "DROP"
    dest   = proxmox_virtual_environment_firewall_alias.office.name
  }
  rule {
    type    = "in"
    action  = "REJECT"
    proto   = "tcp"
    source  = "203.0.113.0/24"
    sport   = "1024:2048"
    log     = "info"
    enabled = false
    comment = "No mail"
  }
  rule {
    type   = "in"
    action = "ACCEPT"
    macro  = "SSH"
  }
}

resource "proxmox_virtual_environment_cluster_firewall" "all" {
  enabled        = false
  input_policy   = "ACCEPT"
  output_policy  = "ACCEPT"
  forward_policy = "DROP"
  ebtables       = true
  log_ratelimit {
    enabled = false
    rate    = "2/minute"
    burst   = 10
  }
}

resource "proxmox_virtual_environment_firewall_rules" "all" {
  rule { security_group = proxmox_virtual_environment_cluster_firewall_security_group.web.name }
}

resource "proxmox_node_firewall" "second" {
  node_name                            = "pve2"
  enabled                              = true
  log_level_in                         = "info"
  log_level_out                        = "err"
  log_level_forward                    = "debug"
  ndp                                  = false
  nftables                             = true
  nosmurfs                             = false
  smurf_log_level                      = "info"
  tcp_flags_log_level                  = "info"
  nf_conntrack_max                     = 65536
  nf_conntrack_tcp_timeout_established = 10000
}

resource "proxmox_backup_job" "nightly" {
  id               = "nightly"
  schedule         = "02:30"
  storage          = "shared"
  vmid             = [proxmox_virtual_environment_vm.full.id, "100"]
  node             = "pve1"
  enabled          = false
  mode             = "stop"
  compress         = "zstd"
  notes_template   = "{{guestname}}"
  protected        = true
  repeat_missed    = true
  bwlimit          = 1000
  mailto           = ["ops@example.net"]
  mailnotification = "failure"
  prune_backups    = { keep-daily = "7", keep-last = "2" }
  fleecing         = { enabled = true, storage = "local-lvm" }

  depends_on = [proxmox_virtual_environment_vm.bare]
}

resource "proxmox_storage_directory" "it" {
  id               = "folder"
  path             = "/srv/folder"
  content          = ["iso", "backup"]
  nodes            = ["pve1"]
  shared           = false
  disable          = false
  preallocation    = "off"
  create_base_path = true
  create_subdirs   = false
  backups {
    keep_last             = 1
    keep_hourly           = 2
    keep_daily            = 3
    keep_weekly           = 4
    keep_monthly          = 5
    keep_yearly           = 6
    max_protected_backups = 7
  }
}

resource "proxmox_storage_nfs" "it" {
  id               = "nas"
  server           = "nas.example"
  export           = "/export"
  options          = "vers=4"
  content          = ["images"]
  nodes            = ["pve1"]
  disable          = true
  create_base_path = false
  create_subdirs   = false
  preallocation    = "falloc"
  backups {
    keep_last             = 1
    keep_hourly           = 2
    keep_daily            = 3
    keep_weekly           = 4
    keep_monthly          = 5
    keep_yearly           = 6
    max_protected_backups = 7
  }
}

resource "proxmox_storage_cifs" "it" {
  id               = "windows"
  server           = "files.example"
  share            = "pve"
  username         = "pve"
  password         = var.password
  domain           = "EXAMPLE"
  subdirectory     = "/backups"
  content          = ["backup"]
  nodes            = ["pve1"]
  disable          = true
  create_base_path = false
  create_subdirs   = false
  preallocation    = "falloc"
  options          = "vers=3.0"
  backups {
    keep_last             = 1
    keep_hourly           = 2
    keep_daily            = 3
    keep_weekly           = 4
    keep_monthly          = 5
    keep_yearly           = 6
    max_protected_backups = 7
  }
}

resource "proxmox_storage_lvm" "it" {
  id                   = "thick"
  volume_group         = "data"
  wipe_removed_volumes = true
  content              = ["images"]
  nodes                = ["pve1"]
  disable              = true
  shared               = true
}

resource "proxmox_storage_lvmthin" "it" {
  id           = "thin"
  volume_group = "fast"
  thin_pool    = "pool"
  content      = ["images"]
  nodes        = ["pve1"]
  disable      = true
}

resource "proxmox_storage_zfspool" "it" {
  id             = "tank"
  zfs_pool       = "tank/pve"
  thin_provision = true
  blocksize      = "16k"
  content        = ["images"]
  nodes          = ["pve1"]
  disable        = true
}

resource "proxmox_storage_pbs" "it" {
  id             = "vault"
  server         = "pbs.example"
  datastore      = "main"
  namespace      = "lab"
  username       = "pve@pbs"
  password       = var.password
  content        = ["backup"]
  nodes          = ["pve1"]
  disable        = true
  fingerprint    = join(":", [for _ in range(32) : "7a"])
  encryption_key = jsonencode({ kdf = null, created = "2026-01-01T00:00:00Z", modified = "2026-01-01T00:00:00Z", data = "bm90IGEga2V5", fingerprint = "7a:7b" })
  backups {
    keep_last             = 1
    keep_hourly           = 2
    keep_daily            = 3
    keep_weekly           = 4
    keep_monthly          = 5
    keep_yearly           = 6
    max_protected_backups = 7
  }
}

resource "proxmox_hardware_mapping_pci" "gpu" {
  name             = "gpu"
  comment          = "The GPU"
  mediated_devices = true
  map = [
    { node = "pve1", id = "10de:2204", path = "0000:02:00.0", iommu_group = 4, subsystem_id = "10de:0001", comment = "Left" },
  ]
}

resource "proxmox_hardware_mapping_usb" "stick" {
  name = "stick"
  map  = [for node in ["pve1", "pve2"] : { node = node, id = "0658:0201" }]
}

resource "proxmox_hardware_mapping_dir" "data" {
  name    = "data"
  map     = [{ node = "pve1", path = "/srv/data" }]
  comment = "Shared files"
}

resource "proxmox_metrics_server" "graphite" {
  name           = "graphite"
  type           = "graphite"
  server         = "graphite.example"
  port           = 2003
  mtu            = 1400
  timeout        = 2
  graphite_path  = "pve"
  graphite_proto = "tcp"
}

resource "proxmox_metrics_server" "influx" {
  name                   = "influx"
  type                   = "influxdb"
  server                 = "influx.example"
  port                   = 8086
  disable                = true
  influx_db_proto        = "https"
  influx_organization    = "lab"
  influx_bucket          = "pve"
  influx_token           = var.password
  influx_api_path_prefix = "/influx"
  influx_max_body_size   = 1000000
  influx_verify          = false
}

resource "proxmox_metrics_server" "otel" {
  name                              = "otel"
  type                              = "opentelemetry"
  server                            = "otel.example"
  port                              = 4318
  opentelemetry_proto               = "http"
  opentelemetry_path                = "/metrics"
  opentelemetry_timeout             = 3
  opentelemetry_verify_ssl          = false
  opentelemetry_max_body_size       = 2000000
  opentelemetry_compression         = "none"
  opentelemetry_headers             = base64encode(jsonencode({ Team = "lab" }))
  opentelemetry_resource_attributes = base64encode(jsonencode({ site = "lab" }))
}

resource "proxmox_ceph_pool" "fast" {
  node_name         = "pve1"
  name              = "fast"
  size              = 4
  min_size          = 2
  pg_num            = 32
  pg_num_min        = 16
  pg_autoscale_mode = "off"
  crush_rule        = "replicated_ssd"
  application       = "rbd"
  target_size_ratio = 0.5
}

resource "proxmox_cluster_options" "all" {
  description               = "The lab\n"
  keyboard                  = "de"
  language                  = "de"
  console                   = "xtermjs"
  email_from                = "pve@example.net"
  max_workers               = 3
  bandwidth_limit_default   = 100000
  bandwidth_limit_clone     = 200000
  bandwidth_limit_migration = 300000
  bandwidth_limit_move      = 400000
  bandwidth_limit_restore   = 500000
  migration_type            = "secure"
  migration_cidr            = "192.0.2.0/24"
  ha_shutdown_policy        = "migrate"
  crs_ha                    = "static"
  crs_ha_rebalance_on_start = true
  next_id                   = { lower = 200, upper = 900 }
  http_proxy                = "http://proxy.example:3128"
  mac_prefix                = "02:7A:7B"
}
