name: release

on:
  push:
    tags: ['v*']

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
          # A binary needs the glibc that it was linked with, and 2.28 is the oldest that is maintained.
          - {runner: ubuntu-24.04, container: 'almalinux:8'}
          - {runner: ubuntu-24.04-arm, container: 'almalinux:8'}
          - {runner: macos-15-intel}
          - {runner: macos-15}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - name: Install a C compiler and rustup
        if: matrix.container
        run: |
          dnf install -y gcc git-core gzip tar
          curl --proto =https -fsS https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >> "$GITHUB_PATH"
      # maturin would choose this itself, and cargo would then compile a second time.
      - name: Choose the oldest macOS to run on
        if: runner.os == 'macOS'
        run: echo MACOSX_DEPLOYMENT_TARGET=11.0 >> "$GITHUB_ENV"
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: uv tool install 'maturin>=1.16,<2' && uv tool dir --bin >> "$GITHUB_PATH"
      - name: Build the archive and the wheel
        run: packaging/build ${{ matrix.container && '--compatibility manylinux_2_28' || '' }}
      - name: Check the version and the size
        run: |
          test "$(target/release/kilter --version)" = "kilter ${GITHUB_REF_NAME#v}"
          test "$(wc -c < target/release/kilter)" -le 40000000
      - name: Try the archive and the wheel
        run: |
          tar -xzf target/dist/kilter-*.tar.gz -C "$RUNNER_TEMP"
          "$RUNNER_TEMP/kilter" demo --ci
          uv tool run --from target/dist/kilter-*.whl kilter demo --ci
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: packaging/index dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Try the installer
        run: KILTER_PREFIX=$RUNNER_TEMP KILTER_DOWNLOAD_URL=file://$PWD/dist sh dist/install.sh
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
