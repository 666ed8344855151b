#!/usr/bin/env bash
# Times SET and GET on three Gyre nodes beside Valkey with two replicas. See --help.
set -euo pipefail
# shellcheck source=scripts/bench-common.sh
source "$(dirname "$(realpath "$0")")/bench-common.sh"

option=([seconds]=5 [rounds]=3 [keys]=1000000 [value-size]=100 [connections]=50 [port]=7479)

usage() {
  cat <<EOF
Usage: scripts/bench.sh [OPTIONS]

Times SET and GET on three Gyre nodes beside a Valkey primary with two replicas. Both acknowledge
a write once two copies are fsynced. Valkey reads from the primary's memory; Gyre from a majority.
Then it times a ring change with scripts/bench-ring.sh, which has further options.

  --seconds N      Length of each measurement (default 5)
  --rounds N       Measurements behind each median (default 3)
  --keys N         Keys, all loaded beforehand (default 1000000)
  --value-size N   Incompressible bytes in a value, at least 16 (default 100)
  --connections N  Spread over all Gyre nodes (default 50)
  --port N         First of the eight loopback ports to use (default 7479)

Valkey is \$VALKEY_SERVER, else valkey-server on PATH, else installed with micromamba.
EOF
}

start_gyre() {
  local port=${option[port]}
  env -u GYRE_CACHE_SIZE -u GYRE_VERBOSE \
    "$build/gyre" dev --data-dir "$work/gyre" --port "$port" >"$work/gyre.log" 2>&1 &
  servers+=($!)
  await "$work/gyre.log" grep -qs 'cluster is ready' "$work/gyre.log"
  gyre_ports=$port,$((port + 1)),$((port + 2))
}

start_valkey() {
  valkey_port=$((option[port] + 3))
  local index directory role=() ready='Ready to accept connections'
  for index in 0 1 2; do
    directory=$work/valkey$index
    mkdir "$directory"
    "$valkey" --bind 127.0.0.1 --port $((valkey_port + index)) --dir "$directory" --save '' \
      --appendonly yes --appendfsync always --repl-diskless-sync-delay 0 \
      --shutdown-on-sigterm 'nosave now force' "${role[@]}" >"$directory.log" 2>&1 &
    servers+=($!)
    await "$directory.log" grep -qs "$ready" "$directory.log"
    role=(--replicaof 127.0.0.1 "$valkey_port")
  done
  await "$work/valkey0.log" replicas_are_online
}

replicas_are_online() {
  [[ $(redis-cli -p "$valkey_port" INFO replication | grep -c state=online) == 2 ]]
}

# Prints operations a second, p50 and p99 in milliseconds, and the number of errors.
load() {
  local system=$1 workload=$2 pipeline=$3 ports=$valkey_port waitaof=never
  case $system in
    gyre) ports=$gyre_ports ;;
    valkey-*) waitaof=${system#valkey-} ;;
  esac
  "$build/tests/load_client" --ports="$ports" --workload="$workload" --pipeline="$pipeline" \
    --waitaof="$waitaof" --seconds="${option[seconds]}" --keys="${option[keys]}" \
    --value_size="${option[value-size]}" --connections="${option[connections]}"
}

# Valkey can be sent WAITAOF after each write or after each pipeline; the faster way counts.
valkey_ways() {
  case $1 in
    get*) echo valkey ;;
    'set 1') echo valkey-write ;;
    *) echo valkey-write valkey-pipeline ;;
  esac
}

measure() {
  local round cell systems system
  for ((round = 1; round <= option[rounds]; round++)); do
    say "Round $round of ${option[rounds]}"
    for cell in "${cells[@]}"; do
      # Whoever goes second inherits the other's background work, so they take turns.
      systems="gyre $(valkey_ways "$cell")"
      ((round % 2 == 1)) || systems="$(valkey_ways "$cell") gyre"
      for system in $systems; do
        load "$system" "${cell% *}" "${cell#* }" >>"$work/$system $cell.result"
      done
    done
  done
}

median() {
  cut -d ' ' -f "$2" "$work/$1.result" | sort -g |
    awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

summary() { echo "$(median "$1" 1) $(median "$1" 2) $(median "$1" 3)"; }

report() {
  local cell way best
  echo
  echo "$("$build/gyre" --version) beside Valkey $("$valkey" --version | grep -oP 'v=\K\S+')" \
    "on $(nproc) cores: ${option[keys]} keys of ${option[value-size]} bytes," \
    "${option[connections]} connections, medians of ${option[rounds]} x ${option[seconds]} s."
  echo "Latency is that of a whole pipeline, in ms. Ratios are Gyre over Valkey."
  echo
  printf '%-16s | %-25s | %-25s | %s\n' '' Gyre Valkey Ratio
  printf '%-16s | %9s %7s %7s | %9s %7s %7s | %6s %6s %6s\n' '' {,,}{ops/s,p50,p99}
  for cell in "${cells[@]}"; do
    best=$(for way in $(valkey_ways "$cell"); do echo "$(summary "$way $cell") $way"; done |
      sort -gr | sed -n 1p)
    echo "${cell^^} $(summary "gyre $cell") $best" | awk '{
      printf "%s, pipeline %-2d | %9.0f %7.2f %7.2f | %9.0f %7.2f %7.2f | %5.2fx %5.2fx %5.2fx%s\n",
        $1, $2, $3, $4, $5, $6, $7, $8, $3 / $6, $4 / $7, $5 / $8,
        sub(/^valkey-/, "", $9) ? "  (WAITAOF per " $9 ")" : "" }'
  done
  echo
  ((option[connections] >= 5)) ||
    echo "With under 5 connections WAITAOF can stall for a second: this understates Valkey."
  echo "Wrong or failed replies: Gyre $(errors gyre), Valkey $(errors valkey)."
  [[ $(errors '') == 0 ]] || fail "there were errors, so these figures do not count."
}

errors() { cat "$work/$1"*.result | awk '{ sum += $4 } END { print sum }'; }

prepare "$@"
cells=('set 1' 'set 16' 'get 1' 'get 16')
start_gyre
start_valkey

say "Loading ${option[keys]} keys into each"
load gyre fill 16 >"$work/gyre fill.result"
load valkey-pipeline fill 16 >"$work/valkey fill.result"
measure
report

stop_servers
"$root/scripts/bench-ring.sh" --keys "${option[keys]}" --value-size "${option[value-size]}" \
  --port "${option[port]}"
