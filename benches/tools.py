"""The two tools, each in a folder of its own and pointed at one cluster."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from harness import Cluster, Run, measure

MANIFESTS = Path(__file__).parent / "manifests"
# pxctl's default. OpenTofu's is 10.
PARALLELISM = 16

PROVIDER = """
terraform {
  required_providers {
    proxmox = { source = "bpg/proxmox" }
  }
}

provider "proxmox" {}
"""


class Pxctl:
    def __init__(self, binary: Path, cluster: Cluster, manifest: str | None, **variables: object) -> None:
        self.binary, self.folder = binary, cluster.folder / "pxctl"
        self.folder.mkdir()
        self.manifest = self.folder / "cluster.yaml"
        self.manifest.write_text((MANIFESTS / f"{manifest}.yaml").read_text() if manifest else "")
        self.environment = {"PXCTL_TOKEN": cluster.token, "PXCTL_FINGERPRINT": cluster.fingerprint}
        self.connect(cluster)
        self.set(**variables)

    def connect(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.environment["PXCTL_ENDPOINT"] = cluster.endpoint

    def set(self, **variables: object) -> None:
        self.environment |= {f"PXCTL_VAR_{name}": str(value) for name, value in variables.items()}

    def run(self, *arguments: str, watch_memory: bool = True) -> Run:
        command: list[str | Path] = [self.binary, *arguments, "-f", "cluster.yaml"]
        return measure(command, self.folder, self.environment, self.cluster, watch_memory=watch_memory)

    def plan(self, *, watch_memory: bool = True) -> Run:
        return self.run("plan", "--detailed-exitcode", watch_memory=watch_memory)

    def apply(self) -> Run:
        return self.run("apply", "--yes")

    def destroy(self) -> Run:
        return self.run("destroy", "--yes", "--allow-destroy", "cluster")

    def paths_of_plan(self) -> list[str]:
        """All that a plan reads, each once."""
        return list(dict.fromkeys(re.findall(r"GET (/\S+): \d+ in ", self.run("plan", "-vv").succeeded().output)))


@dataclass(frozen=True)
class Peer:
    tofu: Path
    provider: Path


class Tofu:
    """OpenTofu with the provider as a development override, so that it needs no `init` and asks no registry."""

    def __init__(self, peer: Peer, cluster: Cluster, manifest: str, **variables: object) -> None:
        self.binary, self.folder = peer.tofu, cluster.folder / "tofu"
        plugins, settings = self.folder / "plugins", self.folder / "settings.tfrc"
        plugins.mkdir(parents=True)
        (plugins / "terraform-provider-proxmox").symlink_to(peer.provider)
        overrides = f'dev_overrides {{\n    "bpg/proxmox" = {json.dumps(str(plugins))}\n  }}'
        settings.write_text(f"provider_installation {{\n  {overrides}\n}}\n")
        (self.folder / "provider.tf").write_text(PROVIDER)
        self.add(manifest)
        self.environment = {
            "HOME": str(self.folder),
            "TF_CLI_CONFIG_FILE": str(settings),
            "CHECKPOINT_DISABLE": "1",
            "PROXMOX_VE_API_TOKEN": cluster.token,
            "PROXMOX_VE_INSECURE": "true",
        }
        self.connect(cluster)
        self.set(**variables)

    def connect(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.environment["PROXMOX_VE_ENDPOINT"] = cluster.endpoint

    def set(self, **variables: object) -> None:
        self.environment |= {f"TF_VAR_{name}": str(value) for name, value in variables.items()}

    def add(self, manifest: str) -> Path:
        path = self.folder / f"{manifest}.tf"
        path.write_text((MANIFESTS / path.name).read_text())
        return path

    def run(self, *arguments: str) -> Run:
        command: list[str | Path] = [self.binary, *arguments, "-no-color", "-input=false"]
        return measure(command, self.folder, self.environment, self.cluster)

    def plan(self, *flags: str) -> Run:
        return self.run("plan", "-detailed-exitcode", *flags)

    def apply(self, *flags: str) -> Run:
        return self.run("apply", "-auto-approve", *flags)
