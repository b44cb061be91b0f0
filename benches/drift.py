"""`status` beside an unchanged plan, and the memory of a long `watch`."""

import json
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path

from harness import median, sandbox
from report import Targets, heading, row, timing, timings
from tools import Pxctl

RUNS = 9
CYCLES = 1000
WATCHED_GUESTS = 30


def status(binary: Path, guests: int, targets: Targets) -> None:
    timings(f"The status of {guests:,} VMs")
    with sandbox(binary) as cluster:
        cluster.hook("cluster", capacity={"local-lvm": 1 << 50})
        pxctl = Pxctl(binary, cluster, "fleet", guests=guests)
        pxctl.apply().succeeded()
        commands = [["plan"], ["status", "--quick"], ["status"]]
        rounds = [[pxctl.run(*words, "--detailed-exitcode").succeeded() for words in commands] for _ in range(RUNS)]
    plans, quick, whole = ([runs[column] for runs in rounds] for column in range(len(commands)))
    for words, runs in zip(commands, [plans, quick, whole], strict=True):
        timing(f"`pxctl {' '.join(words)}`", runs)
    ratio = median(quick) / median(plans)
    targets.add("`status --quick`: within 1.5 times an unchanged plan", f"{ratio:.2f} times", ratio <= 1.5)


def _resident_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) * 1024 / 1e6


def _metric(address: str, name: str) -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics") as reply:
        lines = reply.read().decode().splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith(name + "{"))


def watch(binary: Path, targets: Targets) -> None:
    """Each cycle logs in anew, and so learns new secrets. One guest after another drifts, and is healed."""
    samples: list[tuple[int, float, int]] = []
    with sandbox(binary) as cluster:
        pxctl = Pxctl(binary, cluster, "fleet", guests=WATCHED_GUESTS)
        pxctl.apply().succeeded()
        environment = {name: value for name, value in pxctl.environment.items() if name != "PXCTL_TOKEN"}
        environment |= {"PXCTL_USERNAME": "root@pam", "PXCTL_PASSWORD": "sandbox"}
        flags = ["-f", "cluster.yaml", "--heal", "--interval", "1ms", "--listen", "0", "--format", "json"]
        events = pxctl.folder / "events.jsonl"
        with (
            events.open("w") as output,
            subprocess.Popen([binary, "watch", *flags], cwd=pxctl.folder, env=environment, stdout=output) as child,
        ):
            try:
                while "\n" not in events.read_text():
                    if child.poll() is not None:
                        raise RuntimeError(f"watch exited with {child.returncode}")
                    time.sleep(0.01)
                address = json.loads(events.read_text().splitlines()[0])["listen"]
                drifts = 0
                while (cycles := _metric(address, "pxctl_cycles_total")) < CYCLES:
                    descriptors = len(list(Path(f"/proc/{child.pid}/fd").iterdir()))
                    samples.append((cycles, _resident_megabytes(child.pid), descriptors))
                    if cycles >= 10 * drifts:
                        index = drifts % WATCHED_GUESTS
                        cluster.api("PUT", f"/nodes/pve{index % 3 + 1}/qemu/{1000 + index}/config", tags="other")
                        drifts += 1
                    time.sleep(0.05)
                heals, failures = _metric(address, "pxctl_heals_total"), _metric(address, "pxctl_cycle_failures_total")
            finally:
                child.terminate()
    if failures or not heals:
        raise RuntimeError(f"{failures} cycles failed, and {heals} heals were made")
    heading(f"`watch --heal` of {WATCHED_GUESTS} VMs, with {heals} heals", "Cycles", "Memory", "Open files")
    megabytes = []
    for start in range(0, CYCLES, CYCLES // 5):
        part = [sample for sample in samples if start <= sample[0] < start + CYCLES // 5]
        megabytes.append(statistics.median(memory for _, memory, _ in part))
        row(f"{start} to {start + CYCLES // 5}", f"{megabytes[-1]:.1f} MB", max(files for _, _, files in part))
    # The first part is the time that the allocator takes to reach its size.
    growth = megabytes[-1] / megabytes[1] - 1
    targets.add(f"`watch`: memory grows under 5% up to cycle {CYCLES:,}", f"{growth:+.1%}", growth < 0.05)


def drift(binary: Path, guests: int, targets: Targets) -> None:
    status(binary, guests, targets)
    watch(binary, targets)
