# A container from an image in a registry, which takes Proxmox VE 9.1.
file:
  nginx: { node: pve1, storage: local, content: vztmpl, oci: docker.io/library/nginx:1.27 }

container:
  proxy:
    node: pve1
    ostemplate: ${file.nginx.volid}
    disks:
      rootfs: { storage: local-lvm, size: 2G }
    env: [NGINX_PORT=8080]
