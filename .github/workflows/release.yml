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
  dependencies:
    uses: ./.github/workflows/dependencies.yml

  build:
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target ${{ matrix.target }} && rustup default 1.95
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq musl-tools bash-completion file lintian man-db
      - run: packaging/build dist
      - name: Check that the tag names this version
        run: test -f "dist/pxctl-${GITHUB_REF_NAME#v}-${{ matrix.target }}.tar.gz"
      - run: packaging/try dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*

  publish:
    needs: [dependencies, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum pxctl* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes pxctl* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
