"""Has a released pxctl write the fixtures in a folder. README.md says how to run it."""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "pulumi"))

import plugin
from cluster import Cluster
from google.protobuf.json_format import MessageToDict
from test_resources import KINDS

RELEASE, OUTPUT = (Path(argument).resolve() for argument in sys.argv[1:])

EVERY_KIND = """\
stack: homelab
variables:
  password: { sensitive: true, default: not-a-real-one }
pool:
  team: { comment: The team }
role:
  Deploy: { privs: [VM.Audit, VM.PowerMgmt] }
group:
  ops: { comment: Operators }
user:
  ci: { name: ci@pve, groups: [ops], password: "${var.password}" }
api_token:
  deploy: { user: ci@pve, secret_file: deploy.secret }
acl:
  deploy: { path: /vms, roles: [Deploy], groups: [ops], tokens: ["ci@pve!deploy"] }
storage:
  nas: { type: cifs, server: 192.0.2.9, share: pve, username: pve, password: "${var.password}" }
mapping:
  zigbee: { type: usb, map: [{ node: pve1, id: "10c4:ea60" }] }
backup_job:
  nightly: { schedule: "02:30", storage: shared, guests: [104], prune_backups: { keep_daily: 7 } }
interface:
  vmbr7: { node: pve2, type: bridge, bridge_ports: [eno2] }
sdn_zone:
  lan: { type: simple }
sdn_vnet:
  dmz: { zone: lan }
sdn_subnet:
  dmz: { vnet: dmz, cidr: 203.0.113.0/24 }
firewall_alias:
  office: { cidr: 198.51.100.0/24 }
firewall_ipset:
  admins: { entries: { 198.51.100.7: { comment: Desk } } }
firewall_group:
  web: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: [80, 443] }] }
firewall:
  cluster: { enable: true, rules: [{ type: in, action: ACCEPT, source: +admins, proto: tcp, dport: [22, 8006] }] }
talos_schematic:
  agent:
    factory: https://factory.example
    customization: { systemExtensions: { officialExtensions: [siderolabs/qemu-guest-agent] } }
file:
  debian: { node: pve1, storage: shared, content: vztmpl, url: "https://files.example/debian.tar.zst" }
volume:
  data: { node: pve1, storage: local-lvm, vmid: 9999, size: 2G }
vm:
  web:
    vmid: 104
    node: pve1
    pool: team
    tags: [web]
    disks: { scsi0: { storage: shared, size: 8G } }
    networks: { net0: { bridge: vmbr0, ip: 192.0.2.80/24, gw: 192.0.2.1 } }
    cloud_init: { user_data: "#cloud-config\\npackages: [nginx]\\n" }
  db:
    node: pve1
    memory: 1G
    disks:
      scsi0: { storage: local-lvm, size: 4G }
      scsi1: { volume: "${volume.data.volid}" }
    networks: { net0: { bridge: dmz, firewall: true } }
    cloud_init: { user: admin, password: "${var.password}" }
    firewall: { enable: true, rules: [{ type: group, action: web }] }
container:
  dns:
    vmid: 110
    node: pve1
    ostemplate: ${file.debian.volid}
    disks: { rootfs: { storage: shared, size: 4G } }
    ha: true
ha_rule:
  home: { type: node-affinity, guests: [110], nodes: { pve1: 2, pve2: 1 } }
outputs:
  db: ${vm.db.vmid}
  volume: ${volume.data.volid}
"""

WEB = """\
vm:
  web:
    node: pve1
    disks: { scsi0: { storage: local-lvm, size: 8G } }
    networks: { net0: { bridge: vmbr0, ip: 192.0.2.80/24 } }
    cloud_init: { user_data: "#cloud-config" }
"""


class Project:
    """A folder in which the release runs, and its cluster."""

    def __init__(self, folder, cluster, output):
        self.folder, self.cluster, self.output = folder, cluster, output
        self.environment = {**cluster.environment, "PXCTL_ACTOR": "ops"}

    def write(self, manifest):
        (self.folder / "cluster.yaml").write_text(manifest)

    def edit(self, old, new):
        self.write((self.folder / "cluster.yaml").read_text().replace(old, new))

    def start(self, arguments):
        command = [RELEASE / "pxctl", *arguments.split(), "-f", "cluster.yaml"]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True)

    def run(self, arguments):
        process = self.start(arguments)
        printed = process.communicate()[0]
        assert process.returncode == 0, printed
        return printed

    def kill_after(self, request, flags=""):
        hold = self.cluster.hold(request)
        process = self.start(f"apply --yes {flags}")
        self.cluster.until(hold)
        process.kill()
        process.communicate()

    def keep(self, name, text):
        (self.output / name).parent.mkdir(parents=True, exist_ok=True)
        (self.output / name).write_text(text.replace(str(self.folder), "/PROJECT"))

    def keep_folder(self, flags=""):
        self.keep("history.json", self.run(f"history --format json {flags}"))
        for path in sorted(self.folder.rglob("*")):
            name = f"project/{path.relative_to(self.folder)}".replace("/.pxctl/", "/pxctl/")
            if path.suffix == ".db":
                self.keep(f"{name}.sql", sqlite_dump(path))
            elif path.is_file() and not path.name.endswith(("lock", "-wal", "-shm", ".gitignore")):
                self.keep(name, path.read_text())


def sqlite_dump(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        names = ["application_id", "user_version", "journal_mode"]
        pragmas = [f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
        return "\n".join([*pragmas, *database.iterdump(), ""])


@contextlib.contextmanager
def project(name, major=9):
    with tempfile.TemporaryDirectory() as root:
        root = Path(root).resolve()
        (root / "project").mkdir()
        shutil.rmtree(OUTPUT / name, ignore_errors=True)
        with Cluster(root, arguments=["--pve", str(major), "--folder", root / "served"]) as cluster:
            it = Project(root / "project", cluster, OUTPUT / name)
            yield it
            cluster.server.send_signal(signal.SIGINT)
            cluster.server.wait()
        it.keep("served.jsonl", (root / "served/cluster.jsonl").read_text())


with project("every-kind") as it:
    it.write(EVERY_KIND)
    it.run("apply --yes")
    it.edit("The team", "Our team")
    it.run("apply --yes")
    it.cluster.api("POST", "/nodes/pve1/qemu", vmid=120, name="legacy", scsi0="local-lvm:4", start=1)
    it.cluster.api("POST", "/pools", poolid="legacy", comment="Made by hand")
    it.cluster.api("POST", "/cluster/firewall/aliases", name="legacy", cidr="192.0.2.7")
    for what in ["vm 120", "pool legacy", "firewall_alias legacy"]:
        it.run(f"import {what} --as legacy")
    it.run("plan --detailed-exitcode")
    it.keep_folder()
    server = os.environ["PXCTL_TEST_POSTGRES"]
    it.environment["PXCTL_STATE"] = f"{server}&schema=released"
    it.run("state push")
    it.run("plan --detailed-exitcode")
    dump = subprocess.check_output(["pg_dump", server, "-n", "released", "--inserts", "--no-owner"], text=True)
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET ", "SELECT "))]
    it.keep("postgres.sql", "\n".join([*statements, ""]))

with project("ha-group", major=8) as it:
    it.write("ha_group:\n  home: { nodes: { pve1: 2, pve2: 1 } }\n")
    it.run("apply --yes")
    it.keep_folder()

with project("killed-create") as it:
    it.write(WEB)
    it.kill_after("POST /qemu$")
    it.keep_folder()

with project("killed-replacement") as it:
    it.write(WEB + "    vmid: 104\n    name: old\n    lifecycle: { replace_on: [name] }\n")
    it.run("apply --yes")
    it.edit("name: old", "name: new")
    it.kill_after("DELETE /qemu/104$", "--allow-destroy 104")
    it.keep_folder()

with project("killed-pool") as it:
    it.write("pool:\n  team: { comment: The team, storages: [shared] }\n")
    it.kill_after("POST ^/pools$")
    it.keep_folder()

with project("killed-acl") as it:
    it.write("group:\n  ops: {}\nacl:\n  ops: { path: /vms, roles: [PVEAuditor, PVEVMUser], groups: [ops] }\n")
    it.kill_after("PUT ^/access/acl$")
    it.keep_folder()

with project("killed-network") as it:
    it.write("interface:\n  vmbr7: { node: pve2, type: bridge, bridge_ports: [eno2] }\n")
    it.run("apply --yes")
    it.edit("[eno2]", "[eno2], mtu: 1400")
    it.kill_after("PUT /network/vmbr7$")
    it.keep_folder()

with project("killed-sdn") as it:
    it.write("sdn_zone:\n  lan: { type: simple }\nsdn_vnet:\n  dmz: { zone: lan }\n")
    it.kill_after("POST /sdn/vnets$")
    it.keep_folder()

with project("plans") as it:
    rules = "firewall:\n  cluster: { rules: [{ type: in, action: ACCEPT, proto: tcp, dport: 80 }] }\n"
    alias = "firewall_alias:\n  office: { cidr: 198.51.100.0/24 }\n"
    it.write(rules + alias + WEB + "    vmid: 104\n")
    it.run("apply --yes")
    more = "    vmid: 104\n    tags: [web]\n  db: { vmid: 105, node: pve1 }\npool:\n  team: {}\n"
    it.write(rules.replace("80", "443") + WEB + more)
    it.run("plan --out reviewed.plan")
    it.run("plan --target pool.team")
    it.keep_folder()

with project("sandbox") as it:
    it.write(EVERY_KIND)
    it.run("apply --yes --sandbox")
    it.keep_folder("--sandbox")
(OUTPUT / "sandbox/served.jsonl").unlink()

with project("pulumi") as it:
    plugin.PROGRAMS = RELEASE
    provider = plugin.Plugin(it.folder, {})
    provider.configure(it.cluster.config)
    web = {
        "vmid": 104,
        "node": "pve1",
        "disks": {"scsi0": {"storage": "shared", "size": "8G"}},
        "networks": {"net0": {"bridge": "vmbr0", "ip": "192.0.2.80/24"}},
        "cloudInit": {"userData": "#cloud-config"},
    }
    made = [*((kind, inputs) for kind, inputs, _ in KINDS), ("Vm", web)]
    states = [provider.create(plugin.urn_of(kind, "it"), inputs) for kind, inputs in made]
    it.cluster.api("POST", "/pools", poolid="legacy", comment="Made by hand")
    states.append(provider.take(plugin.urn_of("Pool", "legacy"), "legacy"))
    provider.stop()
    rows = [{**vars(s), "inputs": MessageToDict(s.inputs), "outputs": MessageToDict(s.outputs)} for s in states]
    it.keep("resources.jsonl", "".join(json.dumps(row, sort_keys=True) + "\n" for row in rows))
