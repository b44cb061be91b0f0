# Settings of each node. Those that are not here stay as they are, and so do these if the blocks are removed.
# A node has `dns` and a `timezone` already, so declaring others takes `--overwrite` once.
node:
  all:
    for_each: ${toset(["pve1", "pve2", "pve3"])}
    startall_onboot_delay: 30
    hosts:
      192.0.2.9: nas.example.net nas

apt_repository:
  updates:
    for_each: ${toset(["pve1", "pve2", "pve3"])}
    node: ${each.key}
    handle: no-subscription
