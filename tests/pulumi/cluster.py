"""A sandbox, as its administrator sees it."""

import json
import os
import re
import ssl
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

PROGRAMS = Path(os.environ["PXCTL_TEST_PROGRAMS"])
ROOT = Path(__file__).resolve().parents[2]


def poll(probe):
    """The limit only turns a hang into a failure."""
    for _ in range(12000):
        if answer := probe():
            return answer
        time.sleep(0.02)
    raise AssertionError("it never happened")


class Cluster:
    def __init__(self, folder, name="requests", arguments=()):
        self.log = folder / f"{name}.jsonl"
        self.server = subprocess.Popen(
            [PROGRAMS / "pxctl", "sandbox", "serve", "--log", self.log, *arguments], stdout=subprocess.PIPE
        )
        self.config = json.loads(self.server.stdout.readline())
        self.environment = {f"PXCTL_{name.upper()}": value for name, value in self.config.items()}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.kill()
        self.server.communicate()

    def _send(self, method, path, body=None):
        headers = {"Authorization": f"PVEAPIToken={self.config['token']}"}
        request = urllib.request.Request(self.config["endpoint"] + path, body, headers, method=method)
        # The only server is the one that this test has started.
        handlers = (
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl._create_unverified_context()),
        )
        with urllib.request.build_opener(*handlers).open(request) as reply:
            return json.load(reply)

    def api(self, method, path, /, **params):
        return self._send(method, f"/api2/json{path}?{urllib.parse.urlencode(params)}")["data"]

    def hook(self, path, /, **fields):
        return self._send("POST", f"/sandbox/{path}", json.dumps(fields).encode())

    def fault(self, target, **rule):
        method, path = target.split(" ")
        return self.hook("faults", method=method, path=path, **rule)["id"]

    def hold(self, target, at="after", **rule):
        return self.fault(target, effect="hold", at=at, **rule)

    def until(self, fault):
        poll(lambda: self._send("GET", f"/sandbox/faults/{fault}")["reached"])

    def release(self, fault):
        self.hook(f"faults/{fault}/release")

    def dump(self):
        return self._send("GET", "/sandbox/dump")

    def events(self):
        return [(event["event"], event["vmid"]) for event in self._send("GET", "/sandbox/events")]

    def vmids(self):
        return sorted(map(int, self.dump()["guests"]))

    def guest(self, vmid):
        return self.dump()["guests"][str(vmid)]

    def marker(self, vmid):
        found = re.search(r"<!-- pxctl (.*) -->", self.guest(vmid)["config"].get("description", ""))
        return dict(field.split("=", 1) for field in found[1].split()) if found else None

    def writes(self):
        requests = map(json.loads, self.log.read_text().splitlines())
        return [request for request in requests if request["method"] != "GET"]
