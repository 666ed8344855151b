#!/usr/bin/env bash
# Installs missing packages and builds the optimized build/gyre.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

install_packages "${packages[@]}"
build_targets gyre
say "Built $build/gyre"
