# What ties a cluster to the servers around it, and what only root's password may set up. Try it without a cluster:
#
#   pxctl apply -f examples/manifests/datacenter-services --sandbox
#
# The sandbox contacts none of these servers. On a real cluster, put in your own, and log in as root@pam.
stack: datacenter-services
