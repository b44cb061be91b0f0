name: homelab
runtime: python
description: A pool, a VM under HA, and a module of workers. See docs/pulumi.md.
