#!/usr/bin/env bash
# Installs missing packages, builds, and runs the tests. Arguments go to ctest, such as `-R ring`.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

# The clients that tests/clients drives. Debian's npm conflicts with other builds of Node.js.
install_clients() {
  local wanted=$root/tests/clients home=$build/clients
  install_packages python3-redis
  command -v npm >/dev/null || install_packages nodejs npm
  cmp -s "$wanted/package-lock.json" "$home/installed.json" && return
  say "Installing the JavaScript clients in $home"
  mkdir -p "$home"
  cp "$wanted/package.json" "$wanted/package-lock.json" "$home"
  (cd "$home" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2)
  cp "$wanted/package-lock.json" "$home/installed.json"
}

install_packages "${packages[@]}"
install_clients
build_targets all
exec ctest --test-dir "$build" --output-on-failure --no-tests=error --timeout 600 "$@"
