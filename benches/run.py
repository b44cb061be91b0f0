#!/usr/bin/env python3
"""Measures pxctl against its sandbox, beside OpenTofu with the bpg/proxmox provider. Linux only.

PXCTL_BENCH_TOFU names OpenTofu's program, and PXCTL_BENCH_PROVIDER the provider's. Without them only pxctl is measured.
PXCTL_BENCH_BINARY names a pxctl to use in place of a fresh release build. docs/performance.md has the method.
It exits with 1 if a figure is beyond its limit.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import everyday
import fleet
from clones import clones
from drift import drift
from growth import growth
from harness import measure, median
from lsp import language_server
from report import Targets, duration, timing, timings
from states import distant_state
from taken import taken
from tools import Peer

ROOT = Path(__file__).resolve().parent.parent
PARTS = [
    "validate",
    "lsp",
    "everyday",
    "server",
    "plan",
    "scale",
    "growth",
    "secrets",
    "clones",
    "state",
    "import",
    "taken",
    "drift",
]
SERVER_SETTINGS = ["ENDPOINT", "TOKEN", "FINGERPRINT", "VMIDS", "STORAGE"]


def named(variable: str) -> Path | None:
    if not (text := os.environ.get(variable)):
        return None
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        sys.exit(f"{variable} must be the path of a program, and {text} is none")
    return Path(text).absolute()


def find_peer() -> Peer | None:
    tofu, provider = named("PXCTL_BENCH_TOFU"), named("PXCTL_BENCH_PROVIDER")
    if tofu and provider:
        return Peer(tofu, provider)
    if tofu or provider:
        sys.exit("set both PXCTL_BENCH_TOFU and PXCTL_BENCH_PROVIDER, or neither")
    print("PXCTL_BENCH_TOFU and PXCTL_BENCH_PROVIDER are not set, so OpenTofu is left out.", file=sys.stderr)
    return None


def find_server() -> dict[str, str] | None:
    settings = {name: os.environ.get(f"PXCTL_BENCH_{name}", "") for name in SERVER_SETTINGS}
    missing = ", ".join(f"PXCTL_BENCH_{name}" for name, value in settings.items() if not value)
    if missing:
        print(f"No real server is measured, for lack of {missing}.", file=sys.stderr)
    return None if missing else settings


def find_database() -> str | None:
    if not (url := os.environ.get("PXCTL_TEST_POSTGRES")):
        print("PostgreSQL is left out. Run this through tests/with-postgres to have one.", file=sys.stderr)
    return url


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "pxctl"


def validate(binary: Path, targets: Targets) -> None:
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    if not example:
        sys.exit("README.md has no YAML example")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cluster.yaml").write_text(example[1])
        runs = [measure([binary, "validate"], Path(folder), {}, None).succeeded() for _ in range(51)]
    timings("The README's example")
    timing("`pxctl validate`", runs)
    targets.add("`validate` in under 20 ms", duration(median(runs)), median(runs) < 0.02)


def count(text: str) -> int:
    if not 1 <= (number := int(text)) <= 1024:
        raise argparse.ArgumentTypeError("must be from 1 to 1024")
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run; may be repeated")
    parser.add_argument("--guests", type=count, default=1000, help="VMs to plan; `scale` also takes ten times as many")
    parser.add_argument("--kind", action="append", default=[], help="a kind for `growth`; may be repeated")
    parser.add_argument("--clones", type=count, default=100, help="VMs to clone")
    parser.add_argument("--repeats", type=count, default=3, help="runs of whatever takes long")
    options = parser.parse_args()
    parts, peer, targets = options.only or PARTS, find_peer(), Targets()
    binary = named("PXCTL_BENCH_BINARY") or build()
    if "validate" in parts:
        validate(binary, targets)
    if "lsp" in parts:
        language_server(binary, targets)
    if "everyday" in parts:
        everyday.in_sandbox(binary, peer, targets)
    if "server" in parts and (server := find_server()):
        everyday.on_server(binary, peer, server, targets)
    if "plan" in parts:
        fleet.unchanged(binary, peer, options.guests, options.repeats, targets)
    if "scale" in parts:
        fleet.scale(binary, options.guests, options.repeats, targets)
    if "growth" in parts:
        growth(binary, options.kind, targets)
    if "secrets" in parts:
        fleet.with_secrets(binary, 60, targets)
    if "state" in parts and (database := find_database()):
        distant_state(binary, database, targets)
    if "clones" in parts:
        clones(binary, peer, options.clones, options.repeats, targets)
    if "import" in parts:
        fleet.importing(binary, 500, targets)
    if "taken" in parts:
        taken(binary, peer)
    if "drift" in parts:
        drift(binary, options.guests, targets)
    targets.show()
    sys.exit(0 if targets.are_met() else 1)


if __name__ == "__main__":
    main()
