"""What each tool does with a manifest whose VMID is another VM's."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Run, Sandbox, sandbox
from report import heading, row
from tools import Peer, Pxctl, Tofu

VMID = 104
CASES = {"A new VM": "taken", "A clone": "taken-clone"}

Tool = Callable[[Sandbox, str], Pxctl | Tofu]


def _verdict(run: Run) -> str:
    """Its exit status, and the line that sums it up."""
    for pattern in [r"(?i)^error: .*", r"^Appl(y complete|ied).*", r"^Plan: .*", r"^No changes"]:
        if line := re.search(pattern, run.output, re.MULTILINE):
            return f"Exit {run.status}: {line[0]}"
    return f"Exit {run.status}"


def _harm(before: dict[str, Any], after: dict[str, Any] | None) -> str:
    if after is None:
        return "**Destroyed**"
    was, now = before["config"], after["config"] | after["pending"]
    harm = [f"{key} {was[key]} → {now.get(key)}" for key in ["name", "memory"] if was[key] != now.get(key)]
    harm += ["restarted or stopped"] * (before["pid"] != after["pid"])
    return "Untouched" if before == after else f"**Changed**: {', '.join(harm) or 'other options'}"


def _attempt(binary: Path, tool: Tool, manifest: str) -> list[str]:
    with sandbox(binary) as cluster:
        vms = "/nodes/pve1/qemu"
        cluster.api("POST", vms, vmid=900, name="base", scsi0="local-lvm:8")
        cluster.api("POST", f"{vms}/900/template")
        cluster.api("POST", vms, vmid=VMID, name="prod-db", memory=16384, scsi0="local-lvm:8", start=1)
        before = cluster.guests()[str(VMID)]
        program = tool(cluster, manifest)
        verdicts = [_verdict(run) for run in [program.run("plan"), program.apply(), program.apply()]]
        return [*verdicts, _harm(before, cluster.guests().get(str(VMID)))]


def taken(binary: Path, peer: Peer | None) -> None:
    tools: dict[str, Tool] = {"pxctl": lambda cluster, manifest: Pxctl(binary, cluster, manifest)}
    if peer:
        tools["OpenTofu"] = lambda cluster, manifest: Tofu(peer, cluster, manifest)
    columns = ["Manifest", "Tool", "Plan", "Apply", "A second apply", "prod-db afterwards"]
    heading(f"VMID {VMID} is taken by the running VM prod-db", *columns)
    for case, manifest in CASES.items():
        for name, tool in tools.items():
            row(case, name, *_attempt(binary, tool, manifest))
