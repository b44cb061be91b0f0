"""A sandbox to work against, and measuring a program that talks to it."""

import json
import os
import ssl
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LATENCY_MS = 5
NODES = 3


def loopback_tls() -> ssl.SSLContext:
    """Trusts any certificate. The server is the sandbox that this process started, or a test cluster."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


@dataclass(frozen=True)
class Cluster:
    folder: Path
    endpoint: str
    token: str
    fingerprint: str

    @property
    def log(self) -> Path:
        return self.folder / "requests.jsonl"

    def _send(self, method: str, path: str, body: bytes | None) -> Any:
        headers = {"Authorization": f"PVEAPIToken={self.token}"}
        request = urllib.request.Request(self.endpoint + path, body, headers, method=method)
        direct = urllib.request.ProxyHandler({})
        opener = urllib.request.build_opener(direct, urllib.request.HTTPSHandler(context=loopback_tls()))
        with opener.open(request) as reply:
            return json.load(reply)

    def api(self, method: str, path: str, /, **params: object) -> Any:
        body = urllib.parse.urlencode(params).encode() if params else None
        return self._send(method, f"/api2/json{path}", body)["data"]

    def requests(self, start: int) -> Iterator[dict[str, Any]]:
        """The requests that were logged from byte `start` on. Only a sandbox has a log."""
        if self.log.exists():
            with self.log.open("rb") as log:
                log.seek(start)
                yield from map(json.loads, log)


class Sandbox(Cluster):
    def hook(self, path: str, /, **fields: object) -> Any:
        return self._send("POST", f"/sandbox/{path}", json.dumps(fields).encode())

    def guests(self) -> dict[str, Any]:
        return dict(self._send("GET", "/sandbox/dump", None)["guests"])

    def expect_running(self, count: int) -> None:
        running = sum(guest["status"] == "running" for guest in self.guests().values())
        if running != count:
            raise RuntimeError(f"{running} guests are running, not {count}")


@contextmanager
def sandbox(pxctl: Path, nodes: int = NODES, latency_ms: int = LATENCY_MS, major: int = 9) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory(prefix="pxctl-bench-") as folder:
        flags = ["--nodes", str(nodes), "--latency", f"{latency_ms}ms", "--pve", str(major), "--log", "requests.jsonl"]
        with subprocess.Popen([pxctl, "sandbox", "serve", *flags], cwd=folder, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout is not None
                greeting = json.loads(server.stdout.readline())
                yield Sandbox(Path(folder), greeting["endpoint"], greeting["token"], greeting["fingerprint"])
            finally:
                server.terminate()


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float
    requests: int
    bytes_read: int = 0

    def succeeded(self) -> "Run":
        if self.status != 0:
            raise RuntimeError(f"a run exited with {self.status}:\n{self.output[-3000:]}")
        return self


def median(runs: Sequence[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def _kibibytes(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field))


def _children(pid: int) -> list[int]:
    return [int(word) for tasks in Path(f"/proc/{pid}/task").glob("*/children") for word in tasks.read_text().split()]


def _megabytes(pid: int) -> float:
    """The larger of a process's own peak, and what it holds now together with its children."""
    try:
        together = sum(_kibibytes(each, "VmRSS") for each in [pid, *_children(pid)])
        return max(_kibibytes(pid, "VmHWM"), together) * 1024 / 1e6
    except OSError:
        return 0


def measure(
    command: Sequence[str | Path],
    folder: Path,
    environment: dict[str, str],
    cluster: Cluster | None,
    *,
    watch_memory: bool = True,
) -> Run:
    """Runs `command` with only that environment, and times it from its start to its exit.

    Watching its memory takes CPU from it, and from a server on this machine.
    """
    logged = cluster.log.stat().st_size if cluster and cluster.log.exists() else 0
    peaks, ended = [0.0], threading.Event()

    # The kernel's own account of a child's peak leaves out its children, and includes this interpreter.
    def watch(pid: int) -> None:
        while watch_memory and not ended.wait(0.025):
            peaks.append(_megabytes(pid))

    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        watcher = threading.Thread(target=watch, args=[child.pid], daemon=True)
        watcher.start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        watcher.join()
        output.seek(0)
        text = output.read()
    replies = [request["bytes"] for request in cluster.requests(logged)] if cluster else []
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Run(child.returncode, text, seconds, cpu_seconds, max(peaks), len(replies), sum(replies))
