#!/usr/bin/env bash
# Installs missing packages, builds, and runs a local cluster. Arguments go to `gyre dev`.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

"$root/scripts/build.sh"
exec "$build/gyre" dev "$@"
