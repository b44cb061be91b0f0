name: Long runs

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    strategy:
      fail-fast: false
      matrix:
        run: [sweep, model, planted-secrets, attributes, full-disk, large-upload, mutants, fuzz, limits, benchmarks, postgres, s3]
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/long ${{ matrix.run }}
      - name: Keep the fuzzer's logs and failing inputs
        if: failure() && matrix.run == 'fuzz'
        uses: actions/upload-artifact@v4
        with:
          name: fuzz
          path: |
            target/fuzz
            !target/fuzz/*/corpus
