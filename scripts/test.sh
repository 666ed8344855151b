#!/usr/bin/env bash
# Installs missing packages, builds, and runs the tests. Arguments go to ctest, such as `-R ring`.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

install_packages "${packages[@]}"
build_targets all
exec ctest --test-dir "$build" --output-on-failure --no-tests=error --timeout 600 "$@"
