resource "proxmox_virtual_environment_oci_image" "nginx" {
  node_name    = "pve1"
  datastore_id = "local"
  reference    = "docker.io/library/nginx:1.27"
  file_name    = "nginx.tar"
}
