#!/usr/bin/env bash
# Times an unchanged plan against the sandbox. Usage: benches/plan.sh [GUESTS] [RUNS]
set -euo pipefail
guests=${1:-1000} runs=${2:-9}
cd "$(dirname "$0")/.."
cargo build --quiet --release
pxctl=$(realpath "${CARGO_TARGET_DIR:-target}/release/pxctl")

work=$(mktemp -d)
cd "$work"
mkfifo ready
"$pxctl" sandbox serve --log requests.jsonl >ready &
server=$!
trap 'kill $server; rm -rf "$work"' EXIT
read -r greeting <ready
field() { sed -E "s/.*\"$1\":\"([^\"]*)\".*/\1/" <<<"$greeting"; }
PXCTL_ENDPOINT=$(field endpoint) PXCTL_TOKEN=$(field token) PXCTL_FINGERPRINT=$(field fingerprint)
export PXCTL_ENDPOINT PXCTL_TOKEN PXCTL_FINGERPRINT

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
