#!/usr/bin/env bash
# Times Gyre beside Valkey and etcd, and holds the figures against its goals. See --help.
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")
# shellcheck source=scripts/bench/common.sh
source "$scripts/bench/common.sh"
# shellcheck source=scripts/bench/plan.sh
source "$scripts/bench/plan.sh"
# shellcheck source=scripts/bench/systems.sh
source "$scripts/bench/systems.sh"
# shellcheck source=scripts/bench/measure.sh
source "$scripts/bench/measure.sh"
# shellcheck source=scripts/bench/report.sh
source "$scripts/bench/report.sh"

option=([groups]=all [skip]=none [seconds]=3 [rounds]=3 [sustain]=60 [keys]=1000000
  [value-size]=100 [connections]=50 [port]=7479)

usage() {
  cat <<EOF
Usage: scripts/bench.sh [OPTIONS]

Times three Gyre nodes beside a Valkey primary with two replicas and three etcd members, and holds
the figures against Gyre's goals. It takes about 25 minutes, and 5 more for the group "ring". The
tables print as they come, and are saved with results.tsv and a chart under build/bench-results/.
The exit status is 1 if any reply was wrong. docs/performance.md has the method.

  --groups A,B     Run only these groups
  --skip A,B       Leave these groups out
  --seconds N      Length of a measurement; minor ones take two thirds of it (default 3)
  --rounds N       Measurements behind each median of the group "main" (default 3)
  --sustain N      Seconds of each sustained measurement (default 60)
  --keys N         Keys; the other data sets scale with it (default 1000000)
  --value-size N   Incompressible bytes in a value, at least 16 (default 100)
  --connections N  Spread over all Gyre nodes (default 50)
  --port N         First of the 110 loopback ports to use (default 7479)

Groups:
$(group_titles | sed 's/^/  /; s/ | /  /')

Gyre is \$GYRE_BINARY, else built here. Valkey is \$VALKEY_SERVER, else valkey-server on PATH, else
installed with micromamba. etcd is \$ETCD_SERVER, else etcd on PATH, else unpacked from Debian.
EOF
}

is_chosen() {
  [[ ${option[groups]} == all || ,${option[groups]}, == *,$1,* ]] &&
    [[ ,${option[skip]}, != *,$1,* ]]
}

# Sets `rows` to the lines of the plan that are to run.
choose_rows() {
  local group line
  for group in ${option[groups]//,/ } ${option[skip]//,/ }; do
    [[ $group == @(all|none) || -n $(look_up group_titles "$group") ]] && continue
    say "bench.sh: there is no group '$group'. See --help."
    exit 2
  done
  rows=()
  while read -r line; do
    if is_chosen "${line%%|*}"; then rows+=("$line"); fi
  done < <(cells planned_rows)
}

# Prints the systems of those rows, from number $1 on, whose field number $2 is $3. Each comes once.
systems_of_rows() {
  printf '%s\n' "${rows[@]:$1}" | awk -F '|' -v field="$2" -v value="$3" '$field == value {
    count = split($3, names, " ")
    for (i = 1; i <= count; i++) if (!seen[names[i]]++) printf "%s ", names[i] }'
}

# The systems take turns, in the opposite order in every other round. A row that an earlier group
# has measured is not repeated.
run_row() {
  local label=$1 data=$3 rounds=$4 systems action round turn next
  read -ra systems <<<"$2"
  read -ra action <<<"$5"
  for ((round = 0; round < rounds; round++)); do
    for turn in "${!systems[@]}"; do
      next=${systems[round % 2 == 0 ? turn : -1 - turn]}
      (($(sample_count "$label" "$next" errors) <= round)) || continue
      give_turn "$next" "$data"
      "${action[@]}"
    done
  done
}

run_rows() {
  local index group label systems data rounds action name previous=
  for index in "${!rows[@]}"; do
    IFS='|' read -r group label systems data rounds action <<<"${rows[index]}"
    if [[ $group != "$previous" ]]; then
      say "After $SECONDS s, starting the group $group"
      begin_table "$group" "$(systems_of_rows 0 1 "$group")"
    fi
    previous=$group
    run_row "$label" "$systems" "$data" "$rounds" "$action"
    report_row "$label"
    for name in $systems; do
      [[ " $(systems_of_rows $((index + 1)) 4 "$data")" == *" $name "* ]] || discard_system "$name"
    done
  done
}

run_ring() {
  emit '' "### $(look_up group_titles ring)"
  "$scripts/bench-ring.sh" --keys "${option[keys]}" --value-size "${option[value-size]}" \
    --port "${option[port]}" | sed 's/^./    &/' | tee -a "$results/tables.md"
}

parse_options "$@"
((option[value-size] >= 16)) || fail "--value-size must be at least 16."
choose_rows
packages+=(curl gnuplot-nox procps)
prepare
find_etcd
ulimit -n "$(ulimit -Hn)"

begin_report
trap 'clean_up && report_goals' EXIT # A run that is cut short still shows what it has.
run_rows
trap clean_up EXIT
report_peer_wins
report_goals
if is_chosen main && is_chosen hot-key && is_chosen sustained; then draw_chart; fi
if is_chosen ring; then run_ring; fi
say "Done after $SECONDS s. The results are in $results"
report_errors
