#!/usr/bin/env bash
# Measures the peak memory of unpacking and uploading an image. Usage: benches/upload.sh [MEBIBYTES]
set -euo pipefail
source "$(dirname "$0")/sandbox.sh"

# Random data, so that the compressed file is as large as the image.
python3 - "${1:-2048}" <<'PYTHON'
import gzip, os, sys

with gzip.open("disk.raw.gz", "wb", compresslevel=0) as image:
    for _ in range(int(sys.argv[1])):
        image.write(os.urandom(1 << 20))
PYTHON
echo 'file: { disk: { node: pve1, storage: local, content: import, source: disk.raw.gz } }' >cluster.yaml
python3 - "$pxctl" <<'PYTHON'
import resource, subprocess, sys

subprocess.run([sys.argv[1], "apply", "--yes"], check=True, capture_output=True)
print(f"peak memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")
PYTHON
