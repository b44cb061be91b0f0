# Sourced by the benchmarks: builds $pxctl, enters a temporary folder, and points pxctl at a sandbox of its own.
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
