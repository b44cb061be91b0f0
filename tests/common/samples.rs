//! A sample of each kind in the registry, in the names of a new sandbox.

use super::certificates;

#[derive(Clone, Copy)]
pub struct Sample {
    pub kind: &'static str,
    pub major: u8,
    /// What an administrator has made beforehand.
    pub given: &'static [&'static str],
    /// The attributes of `KIND.it`.
    pub body: &'static str,
    /// An edit of those.
    pub edit: (&'static str, &'static str),
    /// What an administrator does to it afterwards, and the action that fixes that.
    pub drift: (&'static [&'static str], &'static str),
    /// A call that shows it, and what its reply holds when it is created and when it is edited.
    pub probe: (&'static str, &'static str, &'static str),
    /// Its ID for `import`.
    pub id: &'static str,
    /// The attributes that say which object it is.
    pub identity: &'static [&'static str],
    /// How someone else makes another object with that identity. `URL` stands for a file of their own, and `PEM` for a
    /// certificate.
    pub rival: &'static [&'static str],
}

const USUAL: Sample = Sample {
    kind: "",
    major: 9,
    given: &[],
    body: "",
    edit: ("first", "second"),
    drift: (&[], ""),
    probe: ("", "", ""),
    id: "it",
    identity: &["name"],
    rival: &[],
};

const fn updated(calls: &'static [&'static str]) -> (&'static [&'static str], &'static str) {
    (calls, "update")
}

const fn commented(call: &'static str) -> (&'static str, &'static str, &'static str) {
    (call, "first", "second")
}

pub const HA_GUEST: &[&str] =
    &["POST /nodes/pve1/qemu vmid=300", "POST /cluster/ha/resources sid=vm:300 state=stopped"];
const ZONE: &str = "POST /cluster/sdn/zones zone=lan type=simple";
const SWITCH_OFF_TEST: &str =
    "POST /nodes/pve2/apt/repositories path=/etc/apt/sources.list.d/proxmox.sources index=0 enabled=0";
const APPLY_SDN: &str = "PUT /cluster/sdn";

pub const SAMPLES: &[Sample] = &[
    Sample {
        kind: "vm",
        body: "vmid: 104, node: pve1, tags: [first]",
        drift: updated(&["PUT /nodes/pve1/qemu/104/config tags=other"]),
        probe: commented("GET /nodes/pve1/qemu/104/config"),
        id: "104",
        identity: &["vmid"],
        rival: &["POST /nodes/pve1/qemu vmid=104 name=it tags=theirs"],
        ..USUAL
    },
    Sample {
        kind: "container",
        given: &[
            "POST /nodes/pve1/storage/shared/download-url content=vztmpl filename=a.tar.zst url=https://example.net/a.tar.zst",
        ],
        body: "vmid: 110, node: pve1, tags: [first], ostemplate: 'shared:vztmpl/a.tar.zst', disks: { rootfs: { storage: local-lvm, size: 1G } }",
        drift: updated(&["PUT /nodes/pve1/lxc/110/config tags=other"]),
        probe: commented("GET /nodes/pve1/lxc/110/config"),
        id: "110",
        identity: &["vmid"],
        rival: &["POST /nodes/pve1/lxc vmid=110 hostname=it ostemplate=shared:vztmpl/a.tar.zst rootfs=local-lvm:2"],
        ..USUAL
    },
    Sample {
        kind: "file",
        body: "node: pve1, storage: local, content: iso, name: a.iso, url: 'https://example.net/first.iso'",
        drift: (&["DELETE /nodes/pve1/storage/local/content/local:iso%2Fa.iso"], "create"),
        probe: ("GET /nodes/pve1/storage/local/content", "first.iso", "second.iso"),
        id: "pve1/local/iso/a.iso",
        identity: &["node", "storage", "content", "name"],
        rival: &["POST /nodes/pve1/storage/local/download-url content=iso filename=a.iso url=URL"],
        ..USUAL
    },
    Sample {
        kind: "volume",
        body: "node: pve1, storage: local-lvm, vmid: 9999, size: 2G",
        edit: ("size: 2G", "size: 3G"),
        drift: (&["DELETE /nodes/pve1/storage/local-lvm/content/local-lvm:vm-9999-it"], "create"),
        probe: ("GET /nodes/pve1/storage/local-lvm/content", "2147483648", "3221225472"),
        id: "pve1/local-lvm/9999/it",
        identity: &["node", "storage", "vmid", "name"],
        rival: &["POST /nodes/pve1/storage/local-lvm/content vmid=9999 filename=vm-9999-it size=5G"],
        ..USUAL
    },
    Sample {
        kind: "pool",
        body: "comment: first",
        drift: updated(&["PUT /pools poolid=it comment=other"]),
        probe: commented("GET /pools"),
        rival: &["POST /pools poolid=it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "role",
        body: "privs: [VM.Clone]",
        edit: ("VM.Clone", "VM.Backup"),
        drift: updated(&["PUT /access/roles/it privs=VM.Audit"]),
        probe: ("GET /access/roles/it", "VM.Clone", "VM.Backup"),
        rival: &["POST /access/roles roleid=it privs=VM.Console"],
        ..USUAL
    },
    Sample {
        kind: "group",
        body: "comment: first",
        drift: updated(&["PUT /access/groups/it comment=other"]),
        probe: commented("GET /access/groups/it"),
        rival: &["POST /access/groups groupid=it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "user",
        body: "name: it@pve, comment: first",
        drift: updated(&["PUT /access/users/it@pve comment=other"]),
        probe: commented("GET /access/users/it@pve"),
        id: "it@pve",
        rival: &["POST /access/users userid=it@pve comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "api_token",
        body: "user: root@pam, secret_file: it.token, comment: first",
        drift: updated(&["PUT /access/users/root@pam/token/it comment=other"]),
        probe: commented("GET /access/users/root@pam/token/it"),
        id: "root@pam!it",
        identity: &["user", "name"],
        rival: &["POST /access/users/root@pam/token/it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "acl",
        given: &["POST /access/groups groupid=ops"],
        body: "path: /vms, roles: [PVEAuditor], groups: [ops], propagate: true",
        edit: ("true", "false"),
        drift: updated(&["PUT /access/acl path=/vms roles=PVEAuditor groups=ops propagate=0"]),
        probe: ("GET /access/acl", r#""propagate":1"#, r#""propagate":0"#),
        id: "/vms:PVEAuditor:here",
        identity: &["name", "path", "roles", "users", "groups", "tokens"],
        rival: &["PUT /access/acl path=/vms roles=PVEAuditor groups=ops propagate=0"],
        ..USUAL
    },
    Sample {
        kind: "realm",
        body: "type: openid, issuer_url: 'https://id.example', client_id: first",
        drift: updated(&["PUT /access/domains/it client-id=other"]),
        probe: commented("GET /access/domains/it"),
        rival: &["POST /access/domains realm=it type=ad server1=theirs.example domain=theirs"],
        ..USUAL
    },
    Sample {
        kind: "realm_sync",
        given: &["POST /access/domains realm=ops type=ad server1=192.0.2.9 domain=example"],
        body: "realm: ops, schedule: daily, scope: both, comment: first",
        drift: updated(&["PUT /cluster/jobs/realm-sync/it schedule=daily comment=other"]),
        probe: commented("GET /cluster/jobs/realm-sync/it"),
        rival: &["POST /cluster/jobs/realm-sync/it realm=ops schedule=weekly scope=users comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "ha_rule",
        given: HA_GUEST,
        body: "type: node-affinity, guests: [300], nodes: { pve1: 2 }, comment: first",
        drift: updated(&["PUT /cluster/ha/rules/it type=node-affinity comment=other"]),
        probe: commented("GET /cluster/ha/rules/it"),
        rival: &["POST /cluster/ha/rules rule=it type=node-affinity resources=vm:300 nodes=pve1 comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "ha_group",
        major: 8,
        body: "nodes: { pve1: 2 }, comment: first",
        drift: updated(&["PUT /cluster/ha/groups/it comment=other"]),
        probe: commented("GET /cluster/ha/groups/it"),
        rival: &["POST /cluster/ha/groups group=it nodes=pve2 comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "interface",
        body: "node: pve2, name: vmbr7, type: bridge, bridge_ports: [eno2], comments: first",
        drift: updated(&["PUT /nodes/pve2/network/vmbr7 type=bridge comments=other", "PUT /nodes/pve2/network"]),
        probe: commented("GET /nodes/pve2/network/vmbr7"),
        id: "pve2/vmbr7",
        identity: &["node", "name"],
        rival: &["POST /nodes/pve2/network iface=vmbr7 type=bridge comments=theirs", "PUT /nodes/pve2/network"],
        ..USUAL
    },
    Sample {
        kind: "sdn_zone",
        body: "type: simple, mtu: 1400",
        edit: ("1400", "1300"),
        drift: updated(&["PUT /cluster/sdn/zones/it mtu=1200", APPLY_SDN]),
        probe: ("GET /cluster/sdn/zones/it running=1", "1400", "1300"),
        rival: &["POST /cluster/sdn/zones zone=it type=simple mtu=1200", APPLY_SDN],
        ..USUAL
    },
    Sample {
        kind: "sdn_vnet",
        given: &[ZONE, APPLY_SDN],
        body: "zone: lan, alias: first",
        drift: updated(&["PUT /cluster/sdn/vnets/it alias=other", APPLY_SDN]),
        probe: commented("GET /cluster/sdn/vnets/it running=1"),
        rival: &["POST /cluster/sdn/vnets vnet=it zone=lan alias=theirs", APPLY_SDN],
        ..USUAL
    },
    Sample {
        kind: "sdn_subnet",
        given: &[ZONE, "POST /cluster/sdn/vnets vnet=dmz zone=lan", APPLY_SDN],
        body: "vnet: dmz, cidr: 203.0.113.0/24, dhcp_ranges: [{ start: 203.0.113.100, end: 203.0.113.150 }]",
        edit: ("113.150", "113.199"),
        drift: updated(&["PUT /cluster/sdn/vnets/dmz/subnets/lan-203.0.113.0-24 delete=dhcp-range", APPLY_SDN]),
        probe: ("GET /cluster/sdn/vnets/dmz/subnets running=1", "113.150", "113.199"),
        id: "dmz/203.0.113.0/24",
        identity: &["vnet", "cidr"],
        rival: &[
            "POST /cluster/sdn/vnets/dmz/subnets subnet=203.0.113.0/24 type=subnet gateway=203.0.113.1",
            APPLY_SDN,
        ],
        ..USUAL
    },
    Sample {
        kind: "sdn_controller",
        body: "type: evpn, asn: 65001, peers: [192.0.2.19]",
        edit: ("65001", "65002"),
        drift: updated(&["PUT /cluster/sdn/controllers/it asn=65003", APPLY_SDN]),
        probe: ("GET /cluster/sdn/controllers/it running=1", "65001", "65002"),
        rival: &["POST /cluster/sdn/controllers controller=it type=evpn asn=65009 peers=192.0.2.12", APPLY_SDN],
        ..USUAL
    },
    Sample {
        kind: "sdn_fabric",
        body: "type: ospf, area: '7', ip_prefix: 198.18.0.0/16, nodes: { pve2: { ip: 198.18.0.21, interfaces: [{ name: eno2 }] } }",
        edit: ("0.21", "0.22"),
        drift: updated(&["DELETE /cluster/sdn/fabrics/node/it/pve2", APPLY_SDN]),
        probe: ("GET /cluster/sdn/fabrics/all running=1", "198.18.0.21", "198.18.0.22"),
        rival: &["POST /cluster/sdn/fabrics/fabric id=it protocol=ospf area=9 ip_prefix=198.18.0.0/16", APPLY_SDN],
        ..USUAL
    },
    Sample {
        kind: "sdn_ipam",
        body: "type: phpipam, url: 'https://sdn.example/api/phpipam', token: sandbox-ipam-token, section: 71",
        edit: ("71", "72"),
        drift: updated(&["PUT /cluster/sdn/ipams/it section=73"]),
        probe: ("GET /cluster/sdn/ipams/it", r#""section":71"#, r#""section":72"#),
        rival: &["POST /cluster/sdn/ipams ipam=it type=phpipam url=https://theirs.example token=theirs section=1"],
        ..USUAL
    },
    Sample {
        kind: "sdn_dns",
        body: "type: powerdns, url: 'https://sdn.example/api/v1/servers/localhost', key: sandbox-dns-key, ttl: 71",
        edit: ("71", "72"),
        drift: updated(&["PUT /cluster/sdn/dns/it ttl=73"]),
        probe: ("GET /cluster/sdn/dns/it", r#""ttl":71"#, r#""ttl":72"#),
        rival: &["POST /cluster/sdn/dns dns=it type=powerdns url=https://theirs.example key=theirs"],
        ..USUAL
    },
    Sample {
        kind: "firewall",
        body: "rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 22, comment: first }]",
        drift: updated(&["PUT /cluster/firewall/rules/0 comment=other"]),
        probe: commented("GET /cluster/firewall/rules"),
        id: "cluster",
        identity: &["node"],
        rival: &["POST /cluster/firewall/rules type=in action=DROP source=203.0.113.9 enable=1"],
        ..USUAL
    },
    Sample {
        kind: "firewall_group",
        body: "rules: [{ type: in, action: ACCEPT, macro: SSH, comment: first }]",
        drift: updated(&["DELETE /cluster/firewall/groups/it/0"]),
        probe: commented("GET /cluster/firewall/groups/it"),
        rival: &["POST /cluster/firewall/groups group=it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "firewall_alias",
        body: "cidr: 198.51.100.7/32, comment: first",
        drift: updated(&["PUT /cluster/firewall/aliases/it cidr=198.51.100.7 comment=other"]),
        probe: commented("GET /cluster/firewall/aliases"),
        rival: &["POST /cluster/firewall/aliases name=it cidr=203.0.113.9 comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "firewall_ipset",
        body: "entries: { 198.51.100.7: { comment: first } }",
        drift: updated(&["DELETE /cluster/firewall/ipset/it/198.51.100.7"]),
        probe: commented("GET /cluster/firewall/ipset/it"),
        rival: &["POST /cluster/firewall/ipset name=it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "node",
        body: "name: pve2, description: first, hosts: { 192.0.2.9: nas }",
        drift: updated(&["PUT /nodes/pve2/config description=other"]),
        probe: commented("GET /nodes/pve2/config"),
        id: "pve2",
        rival: &["PUT /nodes/pve2/config description=theirs"],
        ..USUAL
    },
    Sample {
        kind: "apt_repository",
        body: "node: pve2, handle: test, enabled: true",
        edit: ("true", "false"),
        drift: updated(&[SWITCH_OFF_TEST]),
        probe: ("GET /nodes/pve2/apt/repositories", r#""name":"test","status":1"#, r#""name":"test","status":0"#),
        id: "pve2/test",
        identity: &["node", "handle"],
        rival: &["PUT /nodes/pve2/apt/repositories handle=test", SWITCH_OFF_TEST],
        ..USUAL
    },
    Sample {
        kind: "acme_account",
        body: "contact: [first@example.net], directory: 'https://acme.example/directory'",
        drift: updated(&["PUT /cluster/acme/account/it contact=other@example.net"]),
        probe: commented("GET /cluster/acme/account/it"),
        rival: &[
            "POST /cluster/acme/account name=it contact=theirs@example.net directory=https://acme.example/directory",
        ],
        ..USUAL
    },
    Sample {
        kind: "acme_plugin",
        body: "api: cf, validation_delay: 11, data: { CF_Token: not-a-real-one }",
        edit: ("11", "22"),
        drift: updated(&["PUT /cluster/acme/plugins/it validation-delay=33"]),
        probe: ("GET /cluster/acme/plugins/it", r#"delay":11"#, r#"delay":22"#),
        rival: &["POST /cluster/acme/plugins id=it type=dns api=pdns"],
        ..USUAL
    },
    Sample {
        kind: "certificate",
        body: certificates::BODY,
        edit: certificates::EDIT,
        drift: (&["DELETE /nodes/pve2/certificates/custom"], "create"),
        probe: ("GET /nodes/pve2/certificates/info", "first.example", "second.example"),
        id: "pve2",
        identity: &["node"],
        rival: &["POST /nodes/pve2/certificates/custom PEM"],
        ..USUAL
    },
    Sample {
        kind: "backup_job",
        body: "schedule: daily, storage: shared, all: true, comment: first",
        drift: updated(&["PUT /cluster/backup/it comment=other"]),
        probe: commented("GET /cluster/backup/it"),
        rival: &["POST /cluster/backup id=it schedule=weekly storage=local all=1 comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "storage",
        body: "type: nfs, server: 192.0.2.9, export: /pve, options: vers=4.1",
        edit: ("4.1", "4.2"),
        drift: updated(&["PUT /storage/it options=vers=3"]),
        probe: ("GET /storage/it", "vers=4.1", "vers=4.2"),
        rival: &["POST /storage storage=it type=dir path=/srv/theirs"],
        ..USUAL
    },
    Sample {
        kind: "disk_pool",
        body: "node: pve1, type: directory, devices: [/dev/sdb], filesystem: ext4",
        edit: ("ext4", "xfs"),
        drift: (&["DELETE /nodes/pve1/disks/directory/it cleanup-disks=1"], "create"),
        probe: ("GET /nodes/pve1/disks/directory", "ext4", "xfs"),
        id: "pve1/directory/it",
        identity: &["node", "type", "name"],
        rival: &["POST /nodes/pve1/disks/directory name=it device=/dev/sdc"],
        ..USUAL
    },
    Sample {
        kind: "replication",
        given: &["POST /storage storage=zfs type=zfspool pool=tank", "POST /nodes/pve1/qemu vmid=300 scsi0=zfs:1"],
        body: "guest: 300, nodes: [pve1, pve2], comment: first",
        drift: updated(&["PUT /cluster/replication/300-0 comment=other"]),
        probe: commented("GET /cluster/replication"),
        id: "300",
        identity: &["guest"],
        // A job that is being removed goes once it has been listed.
        rival: &[
            "GET /cluster/replication",
            "POST /cluster/replication id=300-0 type=local target=pve3 comment=theirs",
        ],
        ..USUAL
    },
    Sample {
        kind: "cpu_model",
        body: "reported_model: Haswell, flags: [+aes], hv_vendor_id: first",
        drift: updated(&["PUT /cluster/qemu/custom-cpu-models/it hv-vendor-id=other"]),
        probe: commented("GET /cluster/qemu/custom-cpu-models/it"),
        rival: &["POST /cluster/qemu/custom-cpu-models cputype=it reported-model=kvm64"],
        ..USUAL
    },
    Sample {
        kind: "notification_target",
        body: "type: webhook, url: 'http://192.0.2.9/hook', body: '{{ title }}', comment: first",
        drift: updated(&["PUT /cluster/notifications/endpoints/webhook/it comment=other"]),
        probe: commented("GET /cluster/notifications/endpoints/webhook/it"),
        rival: &["POST /cluster/notifications/endpoints/sendmail name=it mailto=theirs@example.net"],
        ..USUAL
    },
    Sample {
        kind: "notification_matcher",
        body: "targets: [mail-to-root], match_severity: [error, warning], match_field: ['exact:type=a,b'], comment: first",
        drift: updated(&["PUT /cluster/notifications/matchers/it comment=other"]),
        probe: commented("GET /cluster/notifications/matchers/it"),
        rival: &["POST /cluster/notifications/matchers name=it comment=theirs"],
        ..USUAL
    },
    Sample {
        kind: "mapping",
        body: "type: usb, map: [{ node: pve1, id: '10c4:ea60', description: first }]",
        drift: updated(&["PUT /cluster/mapping/usb/it map=node=pve2,id=10c4:ea60"]),
        probe: commented("GET /cluster/mapping/usb/it"),
        id: "usb/it",
        identity: &["type", "name"],
        rival: &["POST /cluster/mapping/usb id=it map=node=pve2,id=1a86:7523"],
        ..USUAL
    },
    Sample {
        kind: "metric_server",
        body: "type: influxdb, server: influx.example, port: 8086, influxdbproto: http, bucket: first",
        drift: updated(&["PUT /cluster/metrics/server/it server=influx.example port=8086 bucket=other"]),
        probe: commented("GET /cluster/metrics/server/it"),
        rival: &["POST /cluster/metrics/server/it type=graphite server=theirs.example port=2003"],
        ..USUAL
    },
    Sample {
        kind: "ceph_pool",
        body: "pg_num: 32, crush_rule: replicated_ssd",
        edit: ("32", "64"),
        drift: updated(&["PUT /nodes/pve1/ceph/pool/it pg_num=16"]),
        probe: ("GET /nodes/pve1/ceph/pool/it/status", r#""pg_num":32"#, r#""pg_num":64"#),
        rival: &["POST /nodes/pve1/ceph/pool name=it pg_num=8"],
        ..USUAL
    },
    Sample {
        kind: "datacenter",
        body: "description: first",
        drift: updated(&["PUT /cluster/options description=other"]),
        probe: commented("GET /cluster/options"),
        id: "cluster",
        identity: &[],
        rival: &["PUT /cluster/options description=theirs"],
        ..USUAL
    },
];

impl Sample {
    /// Whether it is always there, so that no plan destroys it.
    pub fn is_singleton(&self) -> bool {
        ["datacenter", "node", "apt_repository"].contains(&self.kind)
    }

    /// Whether it takes root's password.
    pub fn is_root_only(&self) -> bool {
        self.kind == "acme_account"
    }

    /// Proxmox cannot change a file, a disk pool, or a volume that no guest has.
    pub fn is_replaced_by_edit(&self) -> bool {
        ["file", "volume", "disk_pool"].contains(&self.kind)
    }

    /// What holds data has to be told to be replaced.
    pub fn flags_for_edit(&self) -> &'static str {
        match self.kind {
            "volume" => "--replace volume.it --allow-destroy volume.it",
            "disk_pool" => "--replace disk_pool.it --allow-destroy disk_pool.it",
            _ => "",
        }
    }
}
