#!/usr/bin/env bash
# Checks layering, formatting, shell scripts, Python and clang-tidy, or only the checks named:
#   scripts/lint.sh [layering] [format] [shell] [python] [tidy]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

# Fails on any include under the folders that matches the pattern.
forbid() {
  local rule=$1 pattern=$2
  shift 2
  local status=0
  grep -rnE --include='*.[ch]pp' "^\s*#\s*include\s*[<\"]($pattern)" "$@" || status=$?
  ((status == 1)) || fail "$rule"
}

check_layering() {
  forbid "ring/ uses no other folder" '(gossip|storage|node|tests)/' ring
  forbid "gossip/ uses only ring/" '(storage|node|tests)/' gossip
  forbid "storage/ uses only ring/" '(gossip|node|tests)/' storage
  forbid "node/ does not use tests/" 'tests/' node
  forbid "includes start at the project's root" '\.\./' ring gossip storage node tests

  # Every folder of node/ that is not an adapter is protocol code.
  local adapters='cli|clients|config|server|transport' libraries='boost/asio|asio|zmq|leveldb/'
  local protocol wrappers
  mapfile -t protocol < <(printf '%s\n' ring/ gossip/ node/*/ | grep -vE "^node/($adapters)/")
  mapfile -t wrappers < <(grep -rlE --include='*.hpp' "#include <($libraries)" storage)
  local IFS='|'
  forbid "protocol code uses no Asio, ZeroMQ or LevelDB, nor their adapters" \
    "$libraries|node/($adapters)/${wrappers[*]:+|${wrappers[*]}}" "${protocol[@]}"
}

check_format() {
  find ring gossip storage node tests -name '*.[ch]pp' | sort | xargs clang-format --dry-run --Werror
}

check_shell() {
  shellcheck --external-sources --check-sourced scripts/*.sh .ci/run
}

check_python() {
  /usr/bin/flake8 --max-line-length 100 scripts tests
}

# On the batches that the build compiles. GYRE_TIDY is a pattern that picks some by their paths.
check_tidy() {
  configure
  # Asio 1.74 looks for coroutines under names that clang with libstdc++ does not have.
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' "$build/compile_commands.json" |
    grep -E "${GYRE_TIDY:-.}" |
    xargs -d '\n' -n 1 -P "$(job_count)" clang-tidy -p "$build" --config-file=.clang-tidy --quiet \
      --extra-arg=-DBOOST_ASIO_DISABLE_CO_AWAIT --extra-arg=-Wno-unknown-warning-option \
      --extra-arg=-fno-caret-diagnostics
}

(($# > 0)) || set -- layering format shell python tidy
for check in "$@"; do
  declare -F "check_$check" >/dev/null ||
    fail "there is no check '$check'. Choose from layering, format, shell, python and tidy."
done

install_packages "${packages[@]}" clang-format clang-tidy flake8 shellcheck
cd "$root"
for check in "$@"; do
  say "Checking: $check"
  "check_$check"
done
