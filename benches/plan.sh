#!/usr/bin/env bash
# Times an unchanged plan against the sandbox. Usage: benches/plan.sh [GUESTS] [RUNS]
set -euo pipefail
guests=${1:-1000} runs=${2:-9}
source "$(dirname "$0")/sandbox.sh"

cat >cluster.yaml <<YAML
vm:
  node:
    count: $guests
    vmid: \${1000 + count.index}
    cores: 2
    memory: 2G
    tags: [bench]
    disks: { scsi0: { storage: local-lvm, size: 8G } }
    networks: { net0: { bridge: vmbr0 } }
YAML
TIMEFORMAT=%3R
echo "apply from nothing: $({ time "$pxctl" apply --yes >/dev/null 2>&1; } 2>&1) s"
before=$(wc -l <requests.jsonl)
for _ in $(seq "$runs"); do
  { time "$pxctl" plan --detailed-exitcode >/dev/null; } 2>>seconds
done
echo "unchanged plan: $(sort -n seconds | sed -n "$(((runs + 1) / 2))p") s, the median of $runs"
echo "requests for it: $((($(wc -l <requests.jsonl) - before) / runs))"
