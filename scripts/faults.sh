#!/usr/bin/env bash
# Runs real nodes through random faults, ten minutes by default, and checks what their clients saw:
#   [GYRE_FAULT_SEED=N] scripts/faults.sh [MINUTES]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$(realpath "$0")")/common.sh"

minutes=${1:-10}
seed=${GYRE_FAULT_SEED:-$SRANDOM}
[[ $# -le 1 && $minutes =~ ^[1-9][0-9]{0,3}$ ]] || fail "give a whole number of minutes, or nothing."
[[ $seed =~ ^[0-9]{1,18}$ ]] || fail "GYRE_FAULT_SEED must be a number of at most 18 digits."

install_packages "${packages[@]}"
build_targets faults_tests
say "To repeat these faults: GYRE_FAULT_SEED=$seed scripts/faults.sh $minutes"
GYRE_FAULT_SEED=$seed GYRE_FAULT_SECONDS=$((minutes * 60)) exec "$build/tests/faults_tests" '[random]'
