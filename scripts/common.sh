# shellcheck shell=bash
# Sourced by the other scripts, all of which also run on macOS's bash 3.2.

say() { echo "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

have() { command -v "$1" >/dev/null 2>&1; }

# conda_install PREFIX PACKAGE: installs from conda-forge, or fails when no client can.
conda_install() {
  local client
  for client in micromamba mamba conda; do
    have "$client" || continue
    say "Installing $2 from conda-forge"
    rm -rf "$1"
    "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" >&2 &&
      return
  done
  rm -rf "$1"
  return 1
}
