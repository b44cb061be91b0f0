"""Full clones that are then started, with tasks that take time."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import NODES, Run, Sandbox, median, sandbox
from report import Targets, timing, timings
from tools import PARALLELISM, Peer, Pxctl, Tofu

TASK_SECONDS = 2
# The storage of the templates, and how many there are. Each is on the node of its number.
LAYOUTS = {"One template on shared storage": ("shared", 1), "A template on each node": ("local-lvm", NODES)}

Apply = Callable[[Sandbox, int], Run]


def shortest(guests: int) -> int:
    """The seconds that all tasks take through pxctl's default parallelism."""
    return TASK_SECONDS * math.ceil(2 * guests / PARALLELISM)


def _once(binary: Path, layout: str, guests: int, apply: Apply) -> tuple[Run, int]:
    """The run, and how many of its tasks failed."""
    storage, templates = LAYOUTS[layout]
    with sandbox(binary) as cluster:
        for number in range(templates):
            vms, vmid = f"/nodes/pve{number + 1}/qemu", 900 + number
            cluster.api("POST", vms, vmid=vmid, name="base", scsi0=f"{storage}:8", net0="virtio,bridge=vmbr0")
            cluster.api("POST", f"{vms}/{vmid}/template")
        cluster.hook("cluster", task_time_ms=1000 * TASK_SECONDS)
        run = apply(cluster, templates).succeeded()
        cluster.expect_running(guests)
        lists = [cluster.api("GET", f"/nodes/pve{number + 1}/tasks?limit=100000") for number in range(NODES)]
        return run, sum(task["status"] != "OK" for tasks in lists for task in tasks)


def clones(binary: Path, peer: Peer | None, guests: int, repeats: int, targets: Targets) -> None:
    def pxctl(cluster: Sandbox, templates: int, parallelism: int | None = None) -> Run:
        flags = ["--parallelism", str(parallelism)] if parallelism else []
        return Pxctl(binary, cluster, "clones", guests=guests, templates=templates).run("apply", "--yes", *flags)

    def tofu(peer: Peer, *flags: str) -> Apply:
        return lambda cluster, templates: Tofu(peer, cluster, "clones", guests=guests, templates=templates).apply(
            *flags
        )

    tools: dict[str, Apply] = {"pxctl": pxctl}
    if peer:
        tools["OpenTofu"] = tofu(peer)
        tools[f"OpenTofu, `-parallelism={PARALLELISM}`"] = tofu(peer, f"-parallelism={PARALLELISM}")
    peers = list(tools)[1:]
    tools[f"pxctl, `--parallelism {guests}`"] = lambda cluster, templates: pxctl(cluster, templates, guests)
    if peer:
        tools[f"OpenTofu, `-parallelism={guests}`"] = tofu(peer, f"-parallelism={guests}")
    runs: dict[tuple[str, str], list[Run]] = {(layout, tool): [] for layout in LAYOUTS for tool in tools}
    failures = dict.fromkeys(runs, 0)
    for _ in range(repeats):
        # These runs mostly wait, so they go side by side, each with a sandbox of its own.
        with ThreadPoolExecutor(len(runs)) as pool:
            started = {(layout, tool): pool.submit(_once, binary, layout, guests, tools[tool]) for layout, tool in runs}
        for case, future in started.items():
            run, failed = future.result()
            runs[case].append(run)
            failures[case] += failed
    for layout in LAYOUTS:
        timings(f"{guests} clones on {NODES} nodes, with tasks of {TASK_SECONDS} s: {layout.lower()}")
        for tool in tools:
            timing(tool, runs[layout, tool])
        ours, floor, failed = median(runs[layout, "pxctl"]), shortest(guests), failures[layout, "pxctl"]
        targets.add(f"{layout}: no failed task", str(failed), failed == 0)
        targets.add(f"{layout}: within 1.2 times {floor} s", f"{ours / floor:.2f} times", ours <= 1.2 * floor)
        for tool in peers:
            ratio = median(runs[layout, tool]) / ours
            targets.add(f"{layout}: faster than {tool}", f"{ratio:.2f} times as fast", ratio > 1)
