#!/usr/bin/env bash
# Fuzzes each parser, or those named, for FUZZ_SECONDS (600). Needs nightly Rust and cargo-fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- blob plain entries names

for target; do
  mkdir -p "fuzz/corpus/$target"
  cargo +nightly fuzz run "$target" "fuzz/corpus/$target" tests/golden -- \
    -max_total_time="${FUZZ_SECONDS:-600}" -max_len=4096 -dict=fuzz/tokens.dict
done
