"""Many VMs: creating them, planning them unchanged, and importing them."""

import time
from pathlib import Path

import bare
from harness import NODES, Run, Sandbox, median, sandbox
from report import Targets, duration, timing, timings
from tools import PARALLELISM, Peer, Pxctl, Tofu

PLANS = 9


def _built(binary: Path, cluster: Sandbox, guests: int) -> tuple[Pxctl, Run]:
    cluster.hook("cluster", capacity={"local-lvm": 1 << 50})
    pxctl = Pxctl(binary, cluster, "fleet", guests=guests)
    apply = pxctl.apply().succeeded()
    cluster.expect_running(guests)
    return pxctl, apply


def _bare_loop(cluster: Sandbox, paths: list[str]) -> Run:
    used = time.process_time()
    seconds = bare.fetch(cluster, paths, PARALLELISM)
    return Run(0, "", seconds, time.process_time() - used, 0, len(paths))


def unchanged(binary: Path, peer: Peer | None, guests: int, repeats: int, targets: Targets) -> None:
    """Both tools plan the very same guests: pxctl creates them, and OpenTofu imports them."""
    timings(f"An unchanged plan of {guests:,} VMs")
    with sandbox(binary) as cluster:
        pxctl, _ = _built(binary, cluster, guests)
        start = cluster.log.stat().st_size
        pxctl.plan().succeeded()
        paths = [request["path"] for request in cluster.requests(start)]
        pairs = [(pxctl.plan().succeeded(), _bare_loop(cluster, paths)) for _ in range(PLANS)]
        ours, floor = [plan for plan, _ in pairs], [loop for _, loop in pairs]
        timing("pxctl", ours)
        timing("The bare loop", floor)
        ratio, most = median(ours) / median(floor), guests + 3 * NODES + 10
        targets.add("Plan: within 1.25 times the bare loop", f"{ratio:.2f} times", ratio <= 1.25)
        requests = max(run.requests for run in ours)
        targets.add(f"Plan: at most {most:,} requests", f"{requests:,}", requests <= most)

        ports = [cluster.hook(f"nodes/pve{number + 1}/listen")["endpoint"] for number in range(NODES)]
        pxctl.environment["PXCTL_ENDPOINT"] = ",".join(ports)
        timing("pxctl, with an endpoint for each node", [pxctl.plan().succeeded() for _ in range(PLANS)])
        if peer is None:
            return

        tofu = Tofu(peer, cluster, "fleet", guests=guests)
        imports = tofu.add("fleet-import")
        tofu.apply(f"-parallelism={PARALLELISM}").succeeded()
        imports.unlink()
        theirs = [tofu.plan().succeeded() for _ in range(repeats)]
        timing("OpenTofu", theirs)
        wider = [tofu.plan(f"-parallelism={PARALLELISM}").succeeded()]
        timing(f"OpenTofu, `-parallelism={PARALLELISM}`", wider)
        # Neither tool has changed anything that the other minds.
        pxctl.plan().succeeded()
        ratio = min(median(theirs), median(wider)) / median(ours)
        targets.add("Plan: at least 50 times faster than OpenTofu at its best", f"{ratio:.0f} times", ratio >= 50)


def scale(binary: Path, guests: int, repeats: int, targets: Targets) -> None:
    timings(f"{guests:,} and {10 * guests:,} VMs")
    runs: dict[tuple[str, int], list[Run]] = {}
    for count in [guests, 10 * guests]:
        for _ in range(repeats):
            with sandbox(binary) as cluster:
                pxctl, apply = _built(binary, cluster, count)
                runs.setdefault(("Apply from nothing", count), []).append(apply)
                runs.setdefault(("Unchanged plan", count), []).append(pxctl.plan().succeeded())
    for work in ["Apply from nothing", "Unchanged plan"]:
        small, large = runs[work, guests], runs[work, 10 * guests]
        timing(f"{work}, {guests:,}", small)
        timing(f"{work}, {10 * guests:,}", large)
        ratio, megabytes = median(large) / median(small), max(run.megabytes for run in large)
        targets.add(f"{work}: ten times the VMs in at most 12 times the time", f"{ratio:.1f} times", ratio <= 12)
        targets.add(f"{work}: {10 * guests:,} VMs in under 300 MB", f"{megabytes:.0f} MB", megabytes < 300)


def importing(binary: Path, guests: int, repeats: int, targets: Targets) -> None:
    runs = []
    for _ in range(repeats):
        with sandbox(binary) as cluster:
            pxctl, _ = _built(binary, cluster, guests)
            pxctl.run("state", "rm", "vm.fleet").succeeded()
            (pxctl.folder / "cluster.yaml").write_text("")
            runs.append(pxctl.run("import", "--all", "--yes").succeeded())
            if len(pxctl.run("state", "list").output.splitlines()) != guests:
                raise RuntimeError("not every guest was imported")
            pxctl.plan().succeeded()
    timings(f"Importing {guests} running VMs")
    timing("`pxctl import --all`", runs)
    targets.add(f"Import of {guests} VMs in under 10 s", duration(median(runs)), median(runs) < 10)
