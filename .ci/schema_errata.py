"""Makes up for the known errors in the API schema of version 9, in a folder of logged requests.

Proxmox's own daemons have taken each of these requests, as tests/recordings shows.
"""

import json
import sys
from pathlib import Path

folder = Path(sys.argv[1])
with (folder / "pve8.jsonl").open("a") as log_of_8:
    kept: list[str] = []
    for line in filter(None, (folder / "pve9.jsonl").read_text().splitlines()):
        request = json.loads(line)
        method, path = request["method"], request["path"]
        # It lacks the parameters of DNS plugins, which are the same as in version 8.
        if method in ("POST", "PUT") and "/cluster/acme/plugins" in path:
            log_of_8.write(line + "\n")
            continue
        # The deletes of fabrics do read `lock-token`, and an update needs no `delete`.
        if method == "DELETE" and "/sdn/fabrics/" in path:
            request["params"].pop("lock-token", None)
        if method == "PUT" and "/sdn/fabrics/fabric/" in path:
            request["params"].setdefault("delete", [])
        kept.append(json.dumps(request) + "\n")
(folder / "pve9.jsonl").write_text("".join(kept))
