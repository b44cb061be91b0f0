"""Many VMs: creating them, planning them unchanged, and importing them."""

import statistics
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


def unchanged(binary: Path, peer: Peer | None, guests: int, repeats: int, targets: Targets) -> None:
    """Both tools plan the very same guests: pxctl creates them, and OpenTofu imports them."""
    timings(f"An unchanged plan of {guests:,} VMs")
    with sandbox(binary) as cluster:
        pxctl, _ = _built(binary, cluster, guests)
        paths = pxctl.paths_of_plan()
        ours = [pxctl.plan().succeeded() for _ in range(PLANS)]
        loops = {width: [bare.fetch(cluster, paths, width) for _ in range(repeats)] for width in bare.WIDTHS}
        best = min(loops, key=lambda width: median(loops[width]))
        timing("pxctl", ours)
        for width in sorted({PARALLELISM, best}):
            timing(f"The bare loop, over {width} connections", loops[width])
        targeted = [pxctl.run("plan", "--target", "vm.fleet[0]").succeeded() for _ in range(PLANS)]
        timing("pxctl, with `--target` on one", targeted)
        ratio, most = median(ours) / median(loops[PARALLELISM]), guests + 3 * NODES + 10
        targets.add(f"Plan: within 1.2 times the bare loop over {PARALLELISM}", f"{ratio:.2f} times", ratio <= 1.2)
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


def _import_all(binary: Path, guests: int) -> Run:
    with sandbox(binary, latency_ms=0) as cluster:
        pxctl, _ = _built(binary, cluster, guests)
        pxctl.run("state", "rm", "vm.fleet").succeeded()
        pxctl.manifest.write_text("")
        run = pxctl.run("import", "--all", "--yes").succeeded()
        if len(pxctl.run("state", "list").output.splitlines()) != guests:
            raise RuntimeError("not every guest was imported")
        pxctl.plan().succeeded()
        return run


def importing(binary: Path, guests: int, targets: Targets) -> None:
    timings("`import --all` of running VMs")
    small, large = [_import_all(binary, guests) for _ in range(3)], _import_all(binary, 10 * guests)
    timing(f"{guests:,} VMs", small)
    timing(f"{10 * guests:,} VMs", [large])
    ratio = max(large.seconds / median(small), large.cpu_seconds / statistics.median(run.cpu_seconds for run in small))
    targets.add("Import: ten times the VMs in at most 12 times the time and the CPU", f"{ratio:.1f} times", ratio <= 12)


def with_secrets(binary: Path, guests: int, targets: Targets) -> None:
    timings(f"An unchanged plan of {guests} VMs, each with its own `user_data`")
    with sandbox(binary) as cluster:
        pxctl = Pxctl(binary, cluster, "user-data", guests=guests)
        pxctl.apply().succeeded()
        runs = [pxctl.plan().succeeded() for _ in range(PLANS)]
    timing("pxctl", runs)
    seconds, megabytes = max(run.cpu_seconds for run in runs), max(run.megabytes for run in runs)
    targets.add("Secrets: under 0.3 s of CPU", duration(seconds), seconds < 0.3)
    targets.add("Secrets: under 120 MB", f"{megabytes:.0f} MB", megabytes < 120)
