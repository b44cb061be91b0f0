# What needs more than Proxmox itself: Ceph, and a server for metrics. Try it without a cluster:
#
#   pxctl apply -f examples/manifests/integrations.yaml --sandbox
stack: integrations

ceph_pool:
  guests:
    size: 3
    pg_autoscale_mode: "on"
    target_size_ratio: 0.8

# It is made after the pool, and the pool is not deleted while it is there.
storage:
  ceph:
    type: rbd
    pool: guests
    content: [images, rootdir]

metric_server:
  graphite:
    type: graphite
    server: graphite.example.net
    port: 2003
