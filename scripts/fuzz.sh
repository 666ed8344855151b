#!/usr/bin/env bash
# Runs libFuzzer under ASan and UBSan, on all targets or those named, and stops at the first find:
#   scripts/fuzz.sh [SECONDS_PER_TARGET] [resp] [session] [frames] [stored]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

known=(resp session frames stored)
seconds=600
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
  seconds=$1
  shift
fi
(($# > 0)) || set -- "${known[@]}"
for target in "$@"; do
  [[ " ${known[*]} " == *" $target "* ]] ||
    fail "'$target' is neither a number of seconds nor a target. Choose from: ${known[*]}."
done

install_packages "${packages[@]}" clang libclang-rt-dev llvm
build=$build-fuzz
configure_options=(-DCMAKE_CXX_COMPILER=clang++ -DGYRE_FUZZ=ON)
build_targets fuzzer

export UBSAN_OPTIONS=print_stacktrace=1
for target in "$@"; do
  work=$build/$target
  mkdir -p "$work/corpus" "$work/seeds"
  say "Fuzzing $target for $seconds s; the log is $work/log"
  if ! "$build/tests/fuzzer" "--target=$target" "--seeds=$work/seeds" "-artifact_prefix=$work/" \
    "-max_total_time=$seconds" -max_len=70000 -timeout=20 -malloc_limit_mb=512 \
    -entropic_scale_per_exec_time=1 -print_funcs=0 \
    "$work/corpus" "$work/seeds" >"$work/log" 2>&1; then
    grep -v '^#[0-9]' "$work/log" | tail -n 80 >&2
    fail "$target failed. Replay the input above with: $build/tests/fuzzer --target=$target FILE"
  fi
  awk -v target="$target" '
    $2 == "INITED" { first = $4 }
    $2 == "DONE" { print target ": nothing found in " substr($1, 2) " runs; edges covered: " \
                         first " at the start, " $4 " at the end" }' "$work/log"
done
