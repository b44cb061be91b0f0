# With `--var bootstrap=true`, the apply goes on to a running Kubernetes and its kubeconfig. That needs talosctl.
variable "bootstrap" {
  type    = bool
  default = false
}

locals {
  once    = var.bootstrap ? 1 : 0
  members = { for name, node in module.talos.nodes : name => node if var.bootstrap }
  first   = module.talos.control_planes[0]

  generate = ["talosctl", "gen", "config", "talos", "https://${local.first}:6443", "--with-secrets", "talos.secrets", "--output", "-"]
  talosctl = ["talosctl", "--talosconfig", "talosconfig", "--endpoints", local.first, "--nodes", local.first]

  # A node refuses calls for a while after it boots, and again after it is configured.
  patiently = ["sh", "-c", "until \"$@\"; do sleep 5; done", "sh"]
}

# The cluster's certificate authorities. Keep a copy: talosctl does not overwrite this file, and a destroy leaves it.
run "secrets" {
  count = local.once
  args  = ["talosctl", "gen", "secrets", "--output-file", "talos.secrets"]
}

run "talosconfig" {
  count       = local.once
  args        = concat(local.generate, ["--output-types", "talosconfig"])
  output_file = "talosconfig"
  idempotent  = true
  depends_on  = [run.secrets]
}

run "generate" {
  for_each = local.members
  args = concat(local.generate, [
    "--output-types", each.value.role == "control" ? "controlplane" : "worker",
    "--talos-version", each.value.version,
    "--kubernetes-version", "1.33.3",
    "--install-image", module.talos.installers[each.key],
  ])
  triggers    = module.talos.installers[each.key]
  output_file = "${each.key}.config"
  idempotent  = true
  depends_on  = [run.secrets]
}

# Another image replaces the node, which then needs its configuration again.
run "configure" {
  for_each   = local.members
  args       = concat(local.patiently, ["talosctl", "apply-config", "--insecure", "--nodes", each.value.address, "--file", "${each.key}.config"])
  triggers   = module.talos.installers[each.key]
  timeout    = "5m"
  depends_on = [run.generate]
}

run "etcd" {
  count      = local.once
  args       = concat(local.patiently, local.talosctl, ["bootstrap"])
  timeout    = "10m"
  depends_on = [run.configure, run.talosconfig]
}

run "health" {
  count      = local.once
  args       = concat(local.talosctl, ["health", "--wait-timeout", "15m"])
  triggers   = module.talos.installers
  timeout    = "16m"
  idempotent = true
  depends_on = [run.etcd]
}

run "kubeconfig" {
  count       = local.once
  args        = concat(local.talosctl, ["kubeconfig", "--merge=false", "-"])
  output_file = "kubeconfig"
  idempotent  = true
  depends_on  = [run.health]
}
