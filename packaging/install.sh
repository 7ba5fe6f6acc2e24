#!/bin/sh
# Installs kilter, its man pages and its completions from a release's archive.
#
#   KILTER_PREFIX        where to install; by default ~/.local
#   KILTER_DOWNLOAD_URL  the folder that has the archives and SHA256SUMS, such as a mirror
set -eu

# A release writes its own address here.
released_at=

fail() {
  printf 'Cannot install kilter: %s\n' "$1" >&2
  exit 1
}

find_target() {
  case $(uname -s) in
    Linux) system=unknown-linux-gnu ;;
    Darwin) system=apple-darwin ;;
    *) fail "it runs on Linux and macOS, and this is $(uname -s)" ;;
  esac
  case $(uname -m) in
    x86_64 | amd64) echo "x86_64-$system" ;;
    aarch64 | arm64) echo "aarch64-$system" ;;
    *) fail "there is no archive for $(uname -m)" ;;
  esac
}

download() {
  curl --fail --silent --show-error --location --proto-redir =https --retry 3 \
    --output "$stage/$1" --url "$url/$1" || fail "the download of $url/$1 failed"
}

checksum() {
  if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -d ' ' -f 1
}

main() {
  [ $# = 0 ] || fail "this script takes no arguments. Set KILTER_PREFIX or KILTER_DOWNLOAD_URL instead."
  url=${KILTER_DOWNLOAD_URL:-$released_at}
  url=${url%/}
  [ -n "$url" ] || fail "set KILTER_DOWNLOAD_URL to the folder that has the archives"
  command -v curl >/dev/null || fail "this script needs curl"
  prefix=${KILTER_PREFIX:-$HOME/.local}
  archive=kilter-$(find_target).tar.gz

  # Beside its final place, the binary can be tried even if /tmp is `noexec`, and moved in one step.
  { mkdir -p "$prefix/bin" "$prefix/share" && stage=$(mktemp -d "$prefix/bin/.kilter.XXXXXX"); } ||
    fail "cannot write to $prefix. Set KILTER_PREFIX to a folder of yours."
  trap 'rm -rf "$stage"' EXIT
  trap 'exit 1' HUP INT TERM

  download SHA256SUMS
  expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$stage/SHA256SUMS")
  [ -n "$expected" ] || fail "$url/SHA256SUMS does not list $archive"
  download "$archive"
  [ "$(checksum <"$stage/$archive")" = "$expected" ] || fail "$archive does not match its checksum"

  tar -xzof "$stage/$archive" -C "$stage"
  version=$("$stage/kilter" --version) || fail "the binary does not run here. On Linux it needs glibc, in a version that the error above may name."
  cp -R "$stage/share/." "$prefix/share"
  # Unlike a copy, this works while kilter runs.
  mv -f "$stage/kilter" "$prefix/bin/"

  printf 'Installed %s as %s. Try: kilter demo\n' "$version" "$prefix/bin/kilter"
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) printf 'First add %s to your PATH.\n' "$prefix/bin" ;;
  esac
}

# Nothing runs before this last line, so half a download does no harm.
main "$@"
