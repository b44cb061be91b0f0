name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-latest, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    env:
      NAME: pxctl-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --release --locked --features pulumi
      - name: Try it
        run: |
          test "$(target/release/pxctl --version)" = "pxctl ${GITHUB_REF_NAME#v}"
          target/release/pxctl apply -f examples/manifests/cluster.yaml --sandbox --yes
          target/release/pxctl plan --detailed-exitcode
      - name: Pack it
        run: |
          mkdir -p "$NAME/completions" dist
          cp README.md LICENSE-* "$NAME"
          target/release/pxctl man "$NAME/man1"
          target/release/pxctl schema >"$NAME/pxctl.schema.json"
          for shell in bash zsh fish powershell; do
            target/release/pxctl completions "$shell" >"$NAME/completions/pxctl.$shell"
          done
          if [ "$RUNNER_OS" = Windows ]; then
            cp target/release/{pxctl,pulumi-resource-pxctl}.exe "$NAME" && 7z a "dist/$NAME.zip" "$NAME"
          else
            cp target/release/{pxctl,pulumi-resource-pxctl} "$NAME" && tar czf "dist/$NAME.tar.gz" "$NAME"
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum pxctl-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes pxctl-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
