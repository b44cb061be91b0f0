# The cluster's options. Those that are not here stay as they are, and so do these if the block is removed.
datacenter:
  options:
    keyboard: en-us
    migration: { type: secure, network: 192.0.2.0/24 }
    tag_style: { shape: full }
