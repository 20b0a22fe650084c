name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  CARGO_TERM_COLOR: always
  RUSTUP_TOOLCHAIN: "1.100" # rust-version in Cargo.toml

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest # the README's command; the `checks` job tests all features on Linux
          - { os: macos-latest, features: --all-features }
          - { os: windows-latest, features: --all-features }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - uses: Swatinem/rust-cache@v2
      - run: cargo clippy --locked --all-targets ${{ matrix.features }} -- -D warnings
      - run: cargo test --locked --no-fail-fast ${{ matrix.features }}

  checks:
    name: .ci/run, with tmux, Chromium and the official SDKs
    runs-on: ubuntu-latest
    container:
      image: rust:1.100-trixie # Debian, as Ubuntu packages Chromium only as a snap
      options: --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 26
      - run: apt-get -q update && apt-get -q install -y --no-install-recommends python3-venv
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - run: bash .ci/run

  install:
    name: install from the package
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo package --locked --no-verify
      - name: Install and start it outside the checkout
        run: |
          cd "$RUNNER_TEMP"
          tar -xf "$GITHUB_WORKSPACE"/target/package/byr-mcp-*.crate
          cargo install --locked --features web,wiki --root installed --path byr-mcp-*/
          mkdir home
          env -i HOME="$PWD/home" installed/bin/byr-mcp setup cursor
