"""Every kind at its usual number and at ten times that: making them, planning them unchanged, and destroying them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import NODES, Run, sandbox
from report import Targets, heading, row
from tools import Pxctl

MOST = 12
NODE = "pve${count.index % 3 + 1}"
ADDRESS = '${cidrhost("198.18.0.0/15", count.index)}'
RULE = '{ type = "in", action = element(["ACCEPT", "DROP"], n), proto = "tcp", dport = 1000 + n }'
RULES = f"rules: '${{[for n in range(var.n) : {RULE}]}}'"
ENTRIES = """entries: '${{for n in range(var.n) : cidrhost("198.18.0.0/15", n) => {}}}'"""
HOSTS = """hosts: '${{for n in range(var.n) : cidrhost("198.18.0.0/15", n) => "h${n}"}}'"""
SPARE_DISK = '/dev/sd${element(["b", "c", "d", "e"], floor(count.index / 3))}'
DIRECTORY = "type: ad, server1: dc.example, domain: example"
TEMPLATE = "{ node: pve1, storage: shared, content: vztmpl, url: 'https://example.net/a.tar.zst' }"


@dataclass(frozen=True)
class Case:
    kind: str
    usual: int
    # The manifest, in which `var.n` is the number.
    manifest: str
    what: str = ""
    major: int = 9


def _many(kind: str, usual: int, body: str, beside: str = "", major: int = 9) -> Case:
    return Case(kind, usual, f"{kind}: {{ a: {{ count: '${{var.n}}', {body} }} }}\n{beside}", major=major)


NAME = "name: 'n${count.index}'"
CASES = [
    _many("vm", 100, f"node: '{NODE}', disks: {{ scsi0: {{ storage: local-lvm, size: 1G }} }}"),
    _many(
        "container",
        50,
        f"node: '{NODE}', ostemplate: '${{file.a.volid}}', disks: {{ rootfs: {{ storage: local-lvm, size: 1G }} }}",
        f"file: {{ a: {TEMPLATE} }}",
    ),
    _many("file", 10, "node: pve1, storage: local, content: iso, url: 'https://example.net/${count.index}.iso'"),
    Case(
        "pool",
        10,
        "data: { list: { all: { kind: pool } }, role: { a: { count: '${var.n}', name: PVEAuditor } } }\n"
        f"pool: {{ a: {{ count: '${{var.n}}', {NAME} }} }}",
        what="data sources",
    ),
    _many("volume", 10, f"{NAME}, node: pve1, storage: local-lvm, vmid: 9999, size: 1G"),
    _many("pool", 10, NAME),
    _many("role", 10, f"{NAME}, privs: [VM.Audit]"),
    _many("group", 20, NAME),
    _many("user", 100, "name: 'n${count.index}@pve'"),
    _many("api_token", 10, f"{NAME}, user: root@pam, secret_file: 'n${{count.index}}.token'"),
    _many(
        "acl",
        100,
        "path: /vms, roles: [PVEAuditor], users: ['${user.a[count.index].name}']",
        "user: { a: { count: '${var.n}', name: 'n${count.index}@pve' } }",
    ),
    _many(
        "ha_rule",
        10,
        f"{NAME}, type: node-affinity, guests: ['${{vm.a[count.index].vmid}}'], nodes: {{ pve1: 1 }}",
        "vm: { a: { count: '${var.n}', vmid: '${1000 + count.index}', node: pve1, state: stopped, ha: true } }",
    ),
    _many("ha_group", 10, f"{NAME}, nodes: {{ pve1: 1 }}", major=8),
    _many("interface", 10, "node: pve2, name: 'vmbr${count.index + 1}', type: bridge"),
    _many("sdn_zone", 5, f"{NAME}, type: simple"),
    _many("sdn_vnet", 10, f"{NAME}, zone: lan", "sdn_zone: { lan: { type: simple } }"),
    _many(
        "sdn_subnet",
        10,
        """vnet: dmz, cidr: '${cidrsubnet("198.18.0.0/15", 9, count.index)}'""",
        "sdn_zone: { lan: { type: simple } }\nsdn_vnet: { dmz: { zone: lan } }",
    ),
    _many(
        "sdn_fabric", 5, NAME + """, type: openfabric, ip_prefix: '${cidrsubnet("198.18.0.0/15", 9, count.index)}'"""
    ),
    _many("sdn_ipam", 10, f"{NAME}, type: netbox, url: 'https://netbox.example/api', token: a-token"),
    _many("sdn_dns", 10, f"{NAME}, type: powerdns, url: 'https://dns.example/api', key: a-dns-key"),
    Case("firewall", 100, f"firewall: {{ cluster: {{ {RULES} }} }}", "rules"),
    Case("firewall_group", 100, f"firewall_group: {{ web: {{ {RULES} }} }}", "rules"),
    _many("firewall_group", 10, f"{NAME}, rules: [{{ type: in, action: ACCEPT, macro: SSH }}]"),
    _many("firewall_alias", 20, f"{NAME}, cidr: '{ADDRESS}'"),
    Case("firewall_ipset", 200, f"firewall_ipset: {{ all: {{ {ENTRIES} }} }}", "entries"),
    _many("firewall_ipset", 10, f"{NAME}, entries: {{ 198.51.100.7: {{}} }}"),
    Case("node", 20, f"node: {{ pve1: {{ {HOSTS} }} }}", "hosts"),
    _many("acme_account", 2, f"{NAME}, contact: [a@example.net], directory: 'https://acme.example/directory'"),
    _many("acme_plugin", 5, f"{NAME}, api: cf, data: {{ CF_Token: not-a-real-one }}"),
    _many("backup_job", 5, f"{NAME}, schedule: daily, storage: shared, all: true"),
    _many("storage", 5, f"{NAME}, type: nfs, server: 192.0.2.9, export: '/${{count.index}}'"),
    _many("disk_pool", 1, f"{NAME}, node: '{NODE}', type: zfs, devices: ['{SPARE_DISK}']"),
    _many(
        "replication",
        10,
        "guest: '${vm.a[count.index].vmid}', nodes: [pve1, pve2]",
        "storage: { zfs: { type: zfspool, pool: tank } }\n"
        "vm: { a: { count: '${var.n}', node: pve1, state: stopped, disks: { scsi0: { storage: zfs, size: 1G } } } }",
    ),
    _many("cpu_model", 3, f"{NAME}, reported_model: kvm64"),
    _many("realm", 2, f"{NAME}, {DIRECTORY}"),
    _many(
        "realm_sync", 2, f"{NAME}, realm: corp, schedule: daily, scope: both", f"realm: {{ corp: {{ {DIRECTORY} }} }}"
    ),
    _many("notification_target", 3, f"{NAME}, type: sendmail, mailto: [root]"),
    _many("notification_matcher", 5, f"{NAME}, targets: [mail-to-root]"),
    _many("mapping", 10, f"{NAME}, type: usb, map: [{{ node: pve1, id: '10c4:ea60' }}]"),
    _many("metric_server", 2, f"{NAME}, type: graphite, server: graphite.example, port: 2003"),
    _many("ceph_pool", 3, NAME),
    _many(
        "run",
        20,
        "guest: '${vm.a[count.index].vmid}', args: [hostname]",
        "vm: { a: { count: '${var.n}', node: pve1, agent: true, disks: { scsi0: { storage: local-lvm, size: 1G } } } }",
    ),
    _many("local_file", 20, "path: 'out/${count.index}', content: text"),
    _many("secret", 5, "path: 'out/${count.index}'"),
]
# A cluster has one of the first, the second is not in the cluster, and a node has one or a few of the others.
WITHOUT_A_NUMBER = {"datacenter", "talos_schematic", "apt_repository", "certificate"}
# A cluster has one controller for EVPN, and a node one of each other type.
WITHOUT_A_NUMBER |= {"sdn_controller"}
STAGES = ["Apply", "Plan", "Destroy"]


def _kinds(binary: Path) -> set[str]:
    schema = json.loads(subprocess.run([binary, "schema"], capture_output=True, check=True).stdout)
    sections = {"stack", "cluster", "variables", "locals", "outputs", "checks", "modules", "data", "ephemeral"}
    return set(schema["properties"]) - sections


def _life(binary: Path, case: Case, number: int) -> list[Run]:
    with sandbox(binary, NODES, latency_ms=0, major=case.major) as cluster:
        cluster.hook("cluster", capacity={"local-lvm": 1 << 50}, ha_delay_ms=0)
        pxctl = Pxctl(binary, cluster, None, n=number)
        if case.kind == "acme_account":
            del pxctl.environment["PXCTL_TOKEN"]
            pxctl.environment |= {"PXCTL_USERNAME": "root@pam", "PXCTL_PASSWORD": "sandbox"}
        pxctl.manifest.write_text(f"variables: {{ n: {{ type: number }} }}\n{case.manifest}")
        return [pxctl.apply().succeeded(), pxctl.plan().succeeded(), pxctl.destroy().succeeded()]


def growth(binary: Path, only: list[str], targets: Targets) -> None:
    """A delete is preceded by a fresh look at its listing, so destroying is measured and not held to the limit."""
    if missing := _kinds(binary) - WITHOUT_A_NUMBER - {case.kind for case in CASES}:
        raise RuntimeError(f"these kinds need a case: {', '.join(sorted(missing))}")
    heading("Ten times as many: how many times the CPU, and the bytes read", "Kind", "Numbers", *STAGES)
    for case in [case for case in CASES if not only or case.kind in only]:
        pairs = zip(_life(binary, case, case.usual), _life(binary, case, 10 * case.usual), strict=True)
        ratios = [
            (large.cpu_seconds / small.cpu_seconds, large.bytes_read / small.bytes_read) for small, large in pairs
        ]
        name = f"`{case.kind}` {case.what}".strip()
        row(name, f"{case.usual} and {10 * case.usual:,}", *(f"{cpu:.1f}, {read:.1f}" for cpu, read in ratios))
        worst = max(*ratios[0], *ratios[1])
        targets.add(
            f"{name}: applied and planned at {MOST} times the cost at most", f"{worst:.1f} times", worst <= MOST
        )
