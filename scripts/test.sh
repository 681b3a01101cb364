#!/usr/bin/env bash
# Runs every test, Rust and Node, against real MinIO and LocalStack servers.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh

have cargo || die "cargo is not on the PATH: install Rust"
have npm || die "npm is not on the PATH: install Node.js"

# The tests check that the stock tool opens a blob.
if ! have zstd; then
  prefix=$PWD/.servers/tools/zstd
  [ -x "$prefix/bin/zstd" ] || conda_install "$prefix" zstd ||
    die "the tests need the zstd command: apt install zstd, or brew install zstd"
  PATH=$PATH:$prefix/bin
fi

exec scripts/servers.sh run bash -ec '
  cargo test -- --include-ignored
  npm ci
  npm test
'
