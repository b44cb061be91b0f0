//! The options of guests and the keys of property strings, in the notation that `notation` describes.

pub fn group(name: &str) -> Option<&'static str> {
    vm_group(name).or_else(|| drive_group(name)).or_else(|| container_group(name)).or_else(|| datacenter_group(name))
}

fn vm_group(name: &str) -> Option<&'static str> {
    Some(match name {
        "guest" => {
            "description:text(..8192) hookscript:volume onboot:bool protection:bool startup:startup tags:list(tag)
             template:bool"
        }
        "vm" => {
            r"+guest acpi:bool affinity:re(\d+(-\d+)?(,\d+(-\d+)?)*) agent:{agent} allow-ksm@9:bool amd-sev:{sev}
              arch:x86_64|aarch64 args audio0:{audio} autostart:bool balloon:int(0..) bios:seabios|ovmf boot:{boot}
              bootdisk:re((ide|sata|scsi|virtio)\d+) cdrom:{ide} cicustom:{cicustom} cipassword
              citype:configdrive2|nocloud|opennebula ciupgrade:bool ciuser cores:int(1..) cpu:{cpu}
              cpulimit:num(0..128) cpuunits:int(1..262144) efidisk0:{efidisk} freeze:bool hostpci#16:{hostpci}
              hotplug:hotplug hugepages:any|2|1024 ide#4:{ide} intel-tdx@9:{tdx} ipconfig#32:{ipconfig}
              ivshmem:{ivshmem} keephugepages:bool +keyboard kvm:bool localtime:bool
              lock:backup|clone|create|migrate|rollback|snapshot|snapshot-delete|suspending|suspended
              machine:{machine} memory:{memory} migrate_downtime:num(0..) migrate_speed:int(0..) name:dns
              nameserver:list(address) net#32:{vm-net} numa:bool numa#8:{numa}
              ostype:other|wxp|w2k|w2k3|w2k8|wvista|win7|win8|win10|win11|l24|l26|solaris
              parallel#3:re(/dev/parport\d+|/dev/usb/lp\d+) reboot:bool rng0:{rng} sata#6:{sata} scsi#31:{scsi}
              scsihw:lsi|lsi53c810|virtio-scsi-pci|virtio-scsi-single|megasas|pvscsi searchdomain
              serial#4:re(/dev/[^,]+|socket) shares:int(0..50000) smbios1:{smbios} smp:int(1..) sockets:int(1..)
              spice_enhancements:{spice} sshkeys:urlencoded
              startdate:re(now|\d{4}-\d{1,2}-\d{1,2}(T\d{1,2}:\d{1,2}:\d{1,2})?) tablet:bool tdf:bool
              tpmstate0:{tpmstate} unused#256:{vm-unused} usb#14:{usb} vcpus:int(1..) vga:{vga} virtio#16:{virtio}
              virtiofs#10:{virtiofs} vmgenid:re([[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[01])
              vmstatestorage:storage watchdog:{watchdog}"
        }
        "keyboard" => {
            "keyboard:de|de-ch|da|en-gb|en-us|es|fi|fr|fr-be|fr-ca|fr-ch|hu|is|it|ja|lt|mk|nl|no|pl|pt|pt-br|sv|sl|tr"
        }
        "agent" => {
            "*!enabled:bool fstrim_cloned_disks:bool type:virtio|isa freeze-fs-on-backup@8:bool freeze-fs@9:bool
             freeze-fs-on-backup@9:alias(freeze-fs) guest-fsfreeze@9:alias(freeze-fs)"
        }
        "audio" => "!device:ich9-intel-hda|intel-hda|AC97 driver:spice|none",
        "boot" => r"*legacy:re([acdn]{1,4}) order:re((ide|sata|scsi|virtio|net|usb|hostpci)\d+(;[a-z]+\d+)*;?)",
        "cicustom" => "meta:volume network:volume user:volume vendor:volume",
        "cpu" => {
            r"*cputype flags:re([+-][\w.-]+(;[+-][\w.-]+)*) guest-phys-bits@9:int(32..64) hidden:bool
              hv-vendor-id:re([a-zA-Z0-9]{1,12}) level@9:int(0..) phys-bits:address-bits reported-model"
        }
        "hostpci" => {
            r"*host:re(([[:xdigit:]]{4,}:)?[[:xdigit:]]{2}:[[:xdigit:]]{2}(\.[[:xdigit:]])?(;[[:xdigit:]:.]+)*)
              mapping:id driver@9:vfio|keep legacy-igd:bool mdev:re([^/.:]+) pcie:bool rombar:bool romfile:re([^;]+)
              device-id:re(0x[[:xdigit:]]{4}) sub-device-id:re(0x[[:xdigit:]]{4}) sub-vendor-id:re(0x[[:xdigit:]]{4})
              vendor-id:re(0x[[:xdigit:]]{4}) x-vga:bool"
        }
        "ipconfig" => "gw>ip:ipv4 gw6>ip6:ipv6 ip:ipv4-config ip6:ipv6-config",
        "ivshmem" => "!size:int(1..) name:re([a-zA-Z0-9-]+)",
        "machine" => {
            r"*type:re(pc|q35|pc(-i440fx|-q35)?-\d+(\.\d+)+(\+pve\d+)?(\.pxe)?|virt(-\d+(\.\d+)+)?(\+pve\d+)?)
              aw-bits@9:num(32..64) enable-s3:bool enable-s4:bool viommu:intel|virtio"
        }
        "memory" => "*!current:int(16..)",
        "vm-net" => {
            r"*!model:re(e1000(e|-8254(0em|4gc|5em))?|i8255(1|7b|9er)|ne2k_(isa|pci)|pcnet|rtl8139|virtio|vmxnet3)
              bridge:bridge firewall:bool host-tunnel@9:bool link_down:bool macaddr:mac mtu:int(1..65520)
              queues:int(0..64) rate:num(0..) tag:int(1..4094) trunks:re(\d+(-\d+)?(;\d+(-\d+)?)*)
              e1000:alias(macaddr,model) e1000e:alias(macaddr,model) e1000-82540em:alias(macaddr,model)
              e1000-82544gc:alias(macaddr,model) e1000-82545em:alias(macaddr,model) i82551:alias(macaddr,model)
              i82557b:alias(macaddr,model) i82559er:alias(macaddr,model) ne2k_isa:alias(macaddr,model)
              ne2k_pci:alias(macaddr,model) pcnet:alias(macaddr,model) rtl8139:alias(macaddr,model)
              virtio:alias(macaddr,model) vmxnet3:alias(macaddr,model)"
        }
        "numa" => {
            r"!cpus:re(\d+(-\d+)?(;\d+(-\d+)?)*) hostnodes:re(\d+(-\d+)?(;\d+(-\d+)?)*) memory:num
              policy:preferred|bind|interleave"
        }
        "rng" => "*!source:/dev/urandom|/dev/random|/dev/hwrng max_bytes:int period:int",
        "sev" => "*!type:std|es|snp allow-smt:bool kernel-hashes:bool no-debug:bool no-key-sharing:bool",
        "smbios" => {
            "base64:bool family:re([[:alnum:]+/]+={0,2}) manufacturer:re([[:alnum:]+/]+={0,2})
             product:re([[:alnum:]+/]+={0,2}) serial:re([[:alnum:]+/]+={0,2}) sku:re([[:alnum:]+/]+={0,2})
             version:re([[:alnum:]+/]+={0,2})
             uuid:re([[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})"
        }
        "spice" => "foldersharing:bool videostreaming:off|all|filter",
        "tdx" => "*!type:tdx| !attestation:bool vsock-cid:int(2..) vsock-port:int(0..)",
        "usb" => r"*host:re((0x)?[[:xdigit:]]{4}:(0x)?[[:xdigit:]]{4}|\d+-\d+(\.\d+)*|(?i:spice)) mapping:id usb3:bool",
        "vga" => {
            "*type:cirrus|qxl|qxl2|qxl3|qxl4|none|serial0|serial1|serial2|serial3|std|virtio|virtio-gl|vmware
             clipboard:vnc| memory:int(4..512)"
        }
        "virtiofs" => "*!dirid:id cache:auto|always|metadata|never direct-io:bool expose-acl:bool expose-xattr:bool",
        "watchdog" => "*model:i6300esb|ib700 action:reset|shutdown|poweroff|pause|debug|none",
        _ => return None,
    })
}

fn drive_group(name: &str) -> Option<&'static str> {
    Some(match name {
        "image" => "*!file:drive-file volume:alias(file) import-from:volume-or-path size:size",
        "drive" => {
            "+image +throttles aio:native|threads|io_uring backup:bool
             cache:none|writethrough|writeback|unsafe|directsync detect_zeroes:bool discard:ignore|on
             format:raw|qcow|qed|qcow2|vmdk|cloop media:cdrom|disk replicate:bool rerror:ignore|report|stop
             serial:urlencoded shared:bool snapshot:bool werror:enospc|ignore|report|stop
             cyls@8:int heads@8:int secs@8:int trans@8:none|lba|auto"
        }
        "throttles" => {
            "bps:int bps_rd:int bps_wr:int bps_max_length:int(1..) bps_rd_max_length:int(1..)
             bps_wr_max_length:int(1..) bps_rd_length:alias(bps_rd_max_length) bps_wr_length:alias(bps_wr_max_length)
             iops:int iops_rd:int iops_wr:int iops_max:int iops_rd_max:int iops_wr_max:int iops_max_length:int(1..)
             iops_rd_max_length:int(1..) iops_wr_max_length:int(1..) iops_rd_length:alias(iops_rd_max_length)
             iops_wr_length:alias(iops_wr_max_length)
             mbps:num mbps_rd:num mbps_wr:num mbps_max:num mbps_rd_max:num mbps_wr_max:num"
        }
        "sata" => "+drive ssd:bool wwn:re(0x[[:xdigit:]]{16})",
        "ide" => "+sata model:urlencoded",
        "scsi" => {
            r"+sata iothread:bool product:re([\w\s-]{0,16}) queues:int(2..) ro:bool scsiblock:bool
              vendor:re([\w\s-]{0,8})"
        }
        "virtio" => "+drive iothread:bool ro:bool",
        "efidisk" => {
            "+image efitype:2m|4m format:raw|qcow|qed|qcow2|vmdk|cloop ms-cert:2011|2023|2023w|2023k
             pre-enrolled-keys:bool"
        }
        "tpmstate" => "+image format@9:raw|qcow2|vmdk version:v1.2|v2.0",
        "vm-unused" => "*!file:volume volume:alias(file)",
        _ => return None,
    })
}

fn container_group(name: &str) -> Option<&'static str> {
    Some(match name {
        "container" => {
            r"+guest arch:amd64|i386|arm64|armhf|riscv32|riscv64 cmode:shell|console|tty console:bool
              cores:int(1..8192) cpulimit:num(0..8192) cpuunits:int(0..500000) debug:bool dev#256:{device}
              entrypoint@9:re([^\x00-\x08\x0a-\x1F\x7F]+) features:{features} hostname:dns
              env@9:re(\w+=[^\x00-\x08\x0a-\x1F\x7F]*(\x00\w+=[^\x00-\x08\x0a-\x1F\x7F]*)*)
              lock:backup|create|destroyed|disk|fstrim|migrate|mounted|rollback|snapshot|snapshot-delete
              memory:int(16..) mp#256:{mount} nameserver:list(ip) net#32:{container-net}
              ostype:debian|devuan|ubuntu|centos|fedora|opensuse|archlinux|alpine|gentoo|nixos|unmanaged
              rootfs:{rootfs} searchdomain:list(dns) swap:int(0..) timezone:time-zone tty:int(0..6)
              unprivileged:bool unused#256:{container-unused}"
        }
        "device" => "*path:re(/dev/.+) deny-write:bool gid:int(0..) mode:re(0[0-7]{3}) uid:int(0..)",
        "features" => r"force_rw_sys:bool fuse:bool keyctl:bool mknod:bool mount:re([\w;\x20]+) nesting:bool",
        "rootfs" => {
            r"*!volume:ct-path acl:bool quota:bool
              idmap@9:re(passthrough|[ug]:\d+:\d+:[1-9]\d*(;[ug]:\d+:\d+:[1-9]\d*)*)
              mountoptions:re(((discard|lazytime|noatime|nodev|noexec|nosuid)(;|$))+) replicate:bool ro:bool
              shared:bool size:size"
        }
        "mount" => "+rootfs !mp:ct-path backup:bool keepattrs@9:bool",
        "container-net" => {
            r"!name:re([\w.-]+) bridge:re([\w.-]+) firewall:bool gw:ipv4 gw6:ipv6 host-managed@9:bool hwaddr:mac
              ip:ipv4-config ip6:ipv6-config link_down:bool mtu:int(64..65535) rate:num tag:int(1..4094)
              trunks:re(\d+(;\d+)*) type:veth|"
        }
        "container-unused" => "*!volume:volume",
        _ => return None,
    })
}

fn datacenter_group(name: &str) -> Option<&'static str> {
    Some(match name {
        "datacenter" => {
            r"+keyboard bwlimit:{bandwidth} consent-text:text(..65536) console:applet|vv|html5|xtermjs crs:{scheduling}
              description:text(..65536) email_from:email fencing:watchdog|hardware|both ha:{ha-policy}
              http_proxy:re(http://.*)
              language:ar|ca|da|de|en|es|eu|fa|fr|hr|he|it|ja|ka|kr|nb|nl|nn|pl|pt_BR|ru|sl|sv|tr|ukr|zh_CN|zh_TW
              location@9:{location} mac_prefix@8:mac-octets mac_prefix@9:mac-prefix max_workers:int(1..)
              migration:{migration} migration_unsecure:bool next-id:{next-id} notify:{notify}
              registered-tags:re(\w[\w+.-]*(;\w[\w+.-]*)*) replication@9:{migration} tag-style:{tag-style} u2f:{u2f}
              user-tag-access:{tag-access} webauthn:{webauthn}"
        }
        "ha-policy" => "!shutdown_policy:freeze|failover|conditional|migrate",
        "location" => "!latitude:num(-90..90) !longitude:num(-180..180) name:text(..128)",
        "migration" => "*!type:secure|insecure network:cidr",
        // Proxmox's schema misspells the bounds, so they are not enforced.
        "next-id" => "lower:int upper:int",
        "notify" => {
            "fencing:always|never package-updates:auto|always|never replication:always|never target-fencing
             target-package-updates target-replication"
        }
        "scheduling" => {
            "ha@8:basic|static ha@9:basic|static|dynamic ha-rebalance-on-start:bool ha-auto-rebalance@9:bool
             ha-auto-rebalance-hold-duration@9>ha-auto-rebalance:num(0..)
             ha-auto-rebalance-margin@9>ha-auto-rebalance:num(0..100)
             ha-auto-rebalance-method@9>ha-auto-rebalance:bruteforce|topsis
             ha-auto-rebalance-threshold@9>ha-auto-rebalance:num(0..100)"
        }
        "tag-style" => {
            r"case-sensitive:bool ordering:config|alphabetical shape:full|circle|dense|none
              color-map:re(\w[\w+.-]*(:[[:xdigit:]]{6}){1,2}(;\w[\w+.-]*(:[[:xdigit:]]{6}){1,2})*)"
        }
        "tag-access" => r"user-allow:none|list|existing|free user-allow-list:re(\w[\w+.-]*(;\w[\w+.-]*)*)",
        "u2f" => "appid origin",
        "webauthn" => "allow-subdomains:bool id origin rp",
        _ => return None,
    })
}
