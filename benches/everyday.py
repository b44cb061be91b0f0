"""The plans of every day: a few nodes that are some way off, with a silent agent and a slow storage."""

import json
import random
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import bare
from distance import far_away
from harness import Cluster, Run, median, sandbox
from report import Targets, timing, timings
from tools import PARALLELISM, Peer, Pxctl, Tofu

NODES = 5
GUESTS_PER_NODE = 40
DISTANCE_MS = 30
# How long Proxmox waits for an agent that does not answer.
AGENT_MS = 3000
LISTING_MS = 5000
FIRST_VMID = 1000
PLANS = 21
# Single runs against a real server nearby vary threefold, so that the median of 21 moves by a tenth between series.
PLANS_ON_SERVER = 101


def _changes(run: Run) -> Run:
    if run.status != 2:
        raise RuntimeError(f"a plan that should change a guest exited with {run.status}:\n{run.output[-3000:]}")
    return run


def _compare(
    title: str, pxctl: Pxctl, tofu: Tofu | None, check: Callable[[Run], Run], targets: Targets, plans: int
) -> None:
    """Times one plan with each tool. The bare loop gets the number of connections that suits it best."""
    timings(title)
    paths = pxctl.paths_of_plan()
    ours: list[Run] = []
    loops: dict[int, list[Run]] = {connections: [] for connections in bare.WIDTHS}
    # A run with many connections makes Proxmox replace its workers, which slows whichever run comes next.
    turns = [None, *bare.WIDTHS] * plans
    random.Random(0).shuffle(turns)
    for connections in turns:
        if connections is None:
            # Nothing watches the bare loop, so one run has to do for the memory.
            ours.append(check(pxctl.plan(watch_memory=not ours)))
        else:
            loops[connections].append(bare.fetch(pxctl.cluster, paths, connections))
    best = min(loops, key=lambda connections: median(loops[connections]))
    timing("pxctl", ours)
    timing(f"The bare loop, over {best} connections", loops[best])
    ratio = median(ours) / median(loops[best])
    targets.add(f"{title}: within 1.2 times the bare loop", f"{ratio:.2f} times", ratio <= 1.2)
    if tofu:
        timing("OpenTofu", [check(tofu.plan())])
        timing(f"OpenTofu, `-parallelism={PARALLELISM}`", [check(tofu.plan(f"-parallelism={PARALLELISM}"))])


def _import(peer: Peer | None, cluster: Cluster, variables: dict[str, object]) -> Tofu | None:
    if peer is None:
        return None
    tofu = Tofu(peer, cluster, "everyday", **variables)
    imports = tofu.add("everyday-import")
    tofu.apply(f"-parallelism={PARALLELISM}").succeeded()
    imports.unlink()
    return tofu


def _both_plans(
    where: str, cluster: Cluster, pxctl: Pxctl, tofu: Tofu | None, targets: Targets, plans: int = PLANS
) -> None:
    tools: list[Pxctl | Tofu] = [pxctl, tofu] if tofu else [pxctl]
    for tool in tools:
        tool.connect(cluster)
    _compare(f"An unchanged plan, {where}", pxctl, tofu, Run.succeeded, targets, plans)
    for tool in tools:
        tool.set(first_cores=2)
    _compare(f"A plan that changes one guest, {where}", pxctl, tofu, _changes, targets, plans)
    for tool in tools:
        tool.set(first_cores=1)


def in_sandbox(binary: Path, peer: Peer | None, targets: Targets) -> None:
    """Every tenth guest is on the slow storage, and so is the one that changes."""
    variables: dict[str, object] = {
        "guests": NODES * GUESTS_PER_NODE,
        "first_vmid": FIRST_VMID,
        "nodes": json.dumps([f"pve{number + 1}" for number in range(NODES)]),
        "storages": json.dumps(["shared", *["local-lvm"] * 9]),
        "running": "true",
    }
    with sandbox(binary, NODES, latency_ms=0) as cluster, far_away(cluster.endpoint, DISTANCE_MS) as endpoint:
        cluster.hook("cluster", capacity={"local-lvm": 1 << 50, "shared": 1 << 50})
        pxctl = Pxctl(binary, cluster, "everyday", **variables)
        pxctl.apply().succeeded()
        tofu = _import(peer, cluster, variables)
        silent = FIRST_VMID + 1
        cluster.hook(f"guests/{silent}", silent_agent=True)
        cluster.hook("faults", path=f"/{silent}/agent/", effect="delay", ms=AGENT_MS, times=0)
        cluster.hook("faults", path="/storage/shared/content$", effect="delay", ms=LISTING_MS, times=0)
        _both_plans(f"{DISTANCE_MS} ms away", replace(cluster, endpoint=endpoint), pxctl, tofu, targets)


def on_server(binary: Path, peer: Peer | None, settings: dict[str, str], targets: Targets) -> None:
    """Makes stopped VMs in the range, plans them from here and from afar, and destroys them."""
    first, last = map(int, settings["VMIDS"].split("-"))
    with tempfile.TemporaryDirectory(prefix="pxctl-bench-") as folder:
        cluster = Cluster(Path(folder), settings["ENDPOINT"], settings["TOKEN"], settings["FINGERPRINT"])
        nodes = sorted(node["node"] for node in cluster.api("GET", "/nodes") if node["status"] == "online")
        variables: dict[str, object] = {
            "guests": last - first + 1,
            "first_vmid": first,
            "nodes": json.dumps(nodes),
            "storages": json.dumps([settings["STORAGE"]]),
            "running": "false",
        }
        pxctl = Pxctl(binary, cluster, "everyday", **variables)
        try:
            pxctl.apply().succeeded()
            tofu = _import(peer, cluster, variables)
            _both_plans("on a real server", cluster, pxctl, tofu, targets, PLANS_ON_SERVER)
            with far_away(cluster.endpoint, DISTANCE_MS) as endpoint:
                far = replace(cluster, endpoint=endpoint)
                _both_plans(f"on a real server {DISTANCE_MS} ms away", far, pxctl, tofu, targets)
        finally:
            pxctl.connect(cluster)
            pxctl.destroy().succeeded()
