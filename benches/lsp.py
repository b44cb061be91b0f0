"""How long an editor waits for the language server, from sending an edit of a large manifest to its diagnostics."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import IO, Any

from report import Targets, duration, heading, row

LINES = 1000
EDITS = 51
# For each format: the start of a manifest, and a guest in it.
MANIFESTS = {
    "yaml": (
        "stack: large\nvariables:\n  cores: { type: number, default: 2 }\nvm:\n",
        """\
  web_NUMBER:
    vmid: ${1000 + NUMBER}
    node: pve1
    cores: ${var.cores}
    memory: 2G
    tags: [web, large]
    disks:
      scsi0: { storage: local-lvm, size: 16G, discard: on }
    networks:
      net0: { bridge: vmbr0, ip: '${cidrhost("10.0.0.0/16", 10 + NUMBER)}/16', gw: 10.0.0.1 }
""",
    ),
    "hcl": (
        'stack = "large"\nvariable "cores" { default = 2 }\n',
        """\
vm "web_NUMBER" {
  vmid     = 1000 + NUMBER
  node     = "pve1"
  cores    = var.cores
  memory   = "2G"
  tags     = ["web", "large"]
  disks    = { scsi0 = { storage = "local-lvm", size = "16G", discard = "on" } }
  networks = { net0 = { bridge = "vmbr0", ip = "${cidrhost("10.0.0.0/16", 10 + NUMBER)}/16", gw = "10.0.0.1" } }
}

""",
    ),
}


def _exchange(stdin: IO[bytes], stdout: IO[bytes], **message: Any) -> tuple[Any, float]:
    """Sends a message. Returns the server's next one, and the seconds until that was there."""
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    began = time.perf_counter()
    stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    stdin.flush()
    length = int(stdout.readline().split(b":")[1])
    stdout.readline()
    return json.loads(stdout.read(length)), time.perf_counter() - began


def _edit(binary: Path, language: str) -> list[float]:
    """Opens the manifest, and then makes a fault in it and takes that out again, in turns."""
    start, guest = MANIFESTS[language]
    valid = start + "".join(guest.replace("NUMBER", str(number)) for number in range(LINES // guest.count("\n")))
    with tempfile.TemporaryDirectory() as folder:
        uri = Path(folder, f"cluster.{language}").as_uri()
        with subprocess.Popen([binary, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={}) as server:
            assert server.stdin and server.stdout
            pipes = server.stdin, server.stdout
            _exchange(*pipes, id=1, method="initialize", params={"rootUri": Path(folder).as_uri(), "capabilities": {}})
            opened = {"textDocument": {"uri": uri, "languageId": language, "version": 0, "text": valid}}
            times = [_exchange(*pipes, method="textDocument/didOpen", params=opened)[1]]
            for version in range(1, EDITS + 1):
                faults = version % 2
                text = valid.replace("memory", "memroy", faults)
                change = {"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"text": text}]}
                reply, seconds = _exchange(*pipes, method="textDocument/didChange", params=change)
                if (reply["params"]["version"], len(reply["params"]["diagnostics"])) != (version, faults):
                    raise RuntimeError(f"edit {version} has {faults} faults, but the server said {reply}")
                times.append(seconds)
            return times


def language_server(binary: Path, targets: Targets) -> None:
    heading(f"Diagnostics for a manifest of {LINES:,} lines", "Format", "On opening", "Edits", "Median", "Slowest")
    for language in MANIFESTS:
        opening, *edits = _edit(binary, language)
        median = statistics.median(edits)
        row(language.upper(), duration(opening), len(edits), duration(median), duration(max(edits)))
        targets.add(
            f"Diagnostics for {LINES:,} lines of {language.upper()} in under 100 ms", duration(median), median < 0.1
        )
