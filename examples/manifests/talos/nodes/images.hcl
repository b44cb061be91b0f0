talos_schematic "release" {
  for_each = var.releases
  factory  = var.factory
  customization = {
    systemExtensions = { officialExtensions = formatlist("siderolabs/%s", each.value.extensions) }
  }
}

locals {
  images = {
    for name, node in var.nodes : name => {
      host      = node.host
      schematic = talos_schematic.release[node.release].id
      version   = var.releases[node.release].version
    }
  }

  # A file is known by its node and name, so these keys can take any form without a new download.
  image_keys = { for name, image in local.images : name => "${image.host}_${image.schematic}_${image.version}" }
}

# One download for each host, schematic and version in use.
file "image" {
  for_each = { for name, key in local.image_keys : key => local.images[name]... }
  node     = each.value[0].host
  storage  = "local"
  content  = "import"
  name     = "talos-${each.value[0].version}-${each.value[0].schematic}.qcow2"
  url      = "${var.factory}/image/${each.value[0].schematic}/${each.value[0].version}/nocloud-amd64.qcow2"
}

output "installers" {
  description = "What each node's machine configuration gives as its install image."
  value = {
    for name, image in local.images :
    name => "${split("://", var.factory)[1]}/nocloud-installer/${image.schematic}:${image.version}"
  }
}
