"""An apply whose state is in a distant PostgreSQL, beside the same with SQLite."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distance import far_away
from harness import Run, sandbox
from report import Targets, timing, timings
from tools import Pxctl

DISTANCE_MS = 20
TASK_MS = 2000


def _apply(binary: Path, guests: int, state: str | None) -> Run:
    with sandbox(binary) as cluster:
        cluster.hook("cluster", capacity={"local-lvm": 1 << 50}, task_time_ms=TASK_MS)
        pxctl = Pxctl(binary, cluster, "fleet", guests=guests)
        if state:
            pxctl.environment["PXCTL_STATE"] = state
        run = pxctl.apply().succeeded()
        cluster.expect_running(guests)
        return run


def distant_state(binary: Path, database: str, targets: Targets) -> None:
    """Each apply makes a schema of its own in `database`, and leaves it there."""
    timings(f"Creating and starting VMs, with tasks of {TASK_MS // 1000} s")
    with far_away(database, DISTANCE_MS) as url, ThreadPoolExecutor(2) as pool:
        for guests in [10, 100]:
            state = f"{url}{'&' if '?' in url else '?'}schema=bench_{secrets.token_hex(4)}"
            local, distant = pool.submit(_apply, binary, guests, None), pool.submit(_apply, binary, guests, state)
            timing(f"{guests} VMs, SQLite", [local.result()])
            timing(f"{guests} VMs, PostgreSQL {DISTANCE_MS} ms away", [distant.result()])
            ratio = distant.result().seconds / local.result().seconds
            targets.add(f"{guests} VMs: PostgreSQL within 1.5 times SQLite", f"{ratio:.2f} times", ratio <= 1.5)
