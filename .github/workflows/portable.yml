# The README's two commands on real Windows and macOS. `.ci/run` has the checks for Linux.
name: Portable tests

on:
  workflow_dispatch:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --target wasm32-unknown-unknown --no-self-update
      - run: rustup default 1.95
      - run: cargo run --locked -- demo --headless
      - run: cargo test --workspace --locked --no-fail-fast
