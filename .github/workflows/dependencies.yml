name: Dependencies

on:
  pull_request:
    paths: [Cargo.toml, Cargo.lock, deny.toml]
  # An advisory can appear while nothing changes here.
  schedule:
    - cron: "43 4 * * *"
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  deny:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: micromamba create -q -y -p "$RUNNER_TEMP/deny" -c conda-forge cargo-deny
      - run: '"$RUNNER_TEMP/deny/bin/cargo-deny" --locked check'
