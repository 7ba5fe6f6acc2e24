name: release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # In an older Debian, so that the binary needs no more than glibc 2.31.
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: 'rust:bullseye'}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, container: 'rust:bullseye'}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - run: cargo build --release --locked --target "$TARGET"
      - name: Try the binary
        run: '"target/$TARGET/release/kilter" demo --ci'
      - name: Check its size
        run: test "$(wc -c < "target/$TARGET/release/kilter")" -le 40000000
      - name: Pack it
        run: |
          cp "target/$TARGET/release/kilter" .
          tar -czf "kilter-$TARGET.tar.gz" kilter LICENSE README.md
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: kilter-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum kilter-*.tar.gz > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes kilter-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
