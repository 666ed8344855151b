#!/usr/bin/env bash
# Times a fourth node joining three, beside Valkey Cluster, and what clients feel of it. See --help.
set -euo pipefail
# shellcheck source=scripts/bench/common.sh
source "$(dirname "$(realpath "$0")")/bench/common.sh"

option=([keys]=1000000 [value-size]=100 [seconds]=10 [port]=7479
  [rebalance]=no [no-valkey]=no [no-latency]=no)

usage() {
  cat <<EOT
Usage: scripts/bench-ring.sh [OPTIONS]

Times a fourth Gyre node joining three, with no stream limit, from the start of its process until
the ring has settled. It fetches and fsyncs three quarters of the keys. Beside it, a Valkey Cluster
of three primaries, in memory and without replicas, moves a quarter of them to a fourth. Then it
compares clients' p99 before, during and after a join under the default limit.

  --keys N        Keys (default 1000000)
  --value-size N  Incompressible bytes in a value, at least 16 (default 100)
  --seconds N     How long the usual latency is measured (default 10)
  --port N        First of the eight loopback ports to use (default 7479)
  --rebalance     Also time valkey-cli --cluster rebalance, which takes about a minute
  --no-valkey     Leave out Valkey
  --no-latency    Leave out the clients

If GYRE_BENCH_DATA names a directory, the filled nodes are saved there, and later runs with the
same options start from a copy. Gyre and Valkey are found as for scripts/bench.sh.
Valkey must be 9.0 or later.
EOT
}

cli() { redis-cli -p "$((option[port] + $1))" "${@:2}"; }

# The first value of that name in a node's answer to a verb.
figure() { cli "$1" GYRE.ADMIN "$2" | grep -oP "\"$3\":\\K[^,}]+" | sed -n 1p; }

sum_of() {
  local node sum=0
  for node in "${@:3}"; do sum=$((sum + $(figure "$node" "$1" "$2"))); done
  echo "$sum"
}

kib_of() { awk -v name="$2:" '$1 == name { print $2 }' "/proc/$1/status"; }

# Sends a command every 10 ms until a reply has the pattern.
poll() {
  local port=$((option[port] + $1))
  grep -qP -m1 "$2" < <(redis-cli -p "$port" -r -1 -i 0.01 "${@:3}" 2>/dev/null) ||
    fail "the server on port $port has gone."
}

load() {
  exec "$build/tests/load_client" --keys="${option[keys]}" --value_size="${option[value-size]}" "$@"
}

fill() {
  [[ $(load --ports="$1" --workload=fill --pipeline=16 | cut -d ' ' -f 4) == 0 ]] ||
    fail "the keys did not load."
}

start_node() {
  start_server "$work/gyre$1.log" "$gyre" node --data-dir "$work/gyre/$1" \
    --listen "127.0.0.1:$((option[port] + $1))" --seeds "127.0.0.1:${ports//,/,127.0.0.1:}"
}

stop_servers() {
  kill "${servers[@]}"
  wait
  servers=()
}

serves() { [[ $(figure "$1" info serving 2>/dev/null) == true ]]; }

start_gyre() {
  local node
  for node in 0 1 2; do start_node "$node"; done
  for node in 0 1 2; do await "$work/gyre$node.log" serves "$node"; done
}

# Until audits and compactions are over: the nodes together take under a tenth of a core.
await_idle() {
  local ticks before=0 quiet=0
  while ((quiet < 3)); do
    ticks=$(cpu_ticks)
    quiet=$((ticks - before < 10 ? quiet + 1 : 0)) before=$ticks
    sleep 1
  done
}

start_filled_gyre() {
  local saved=${GYRE_BENCH_DATA-}
  if [[ -n $saved && -d $saved/0 ]]; then
    cp -r "$saved" "$work/gyre" && sync -f "$work"
    start_gyre
    return
  fi
  say "Loading ${option[keys]} keys into Gyre"
  start_gyre
  fill "$ports"
  [[ -n $saved ]] || return 0
  await_idle
  stop_servers
  mkdir -p "$saved" && cp -r "$work/gyre/." "$saved" && sync -f "$saved"
  start_gyre
}

# Sets `took`.
join_fourth() {
  local epoch start
  epoch=$(figure 0 status epoch)
  start=$EPOCHREALTIME
  start_node 3
  poll 0 "\"epoch\":$((epoch + 2))\\b.*\"settled\":true" GYRE.ADMIN status
  took=$(since "$start")
}

drop_fourth() {
  cli 0 GYRE.ADMIN setstreamthroughput 0 >/dev/null
  "$gyre" decommission --yes --node "127.0.0.1:$((option[port] + 3))" >/dev/null 2>&1
  wait "${servers[-1]}"
  unset 'servers[-1]'
  rm -r "$work/gyre/3"
}

row() { awk -v name="$1" -v keys="$2" -v took="$3" \
  'BEGIN { printf "%-32s %9d %8.2f %10.0f\n", name, keys, took, keys / took }'; }

time_gyre() {
  local node sent stored grown=0 resident=()
  cli 0 GYRE.ADMIN setstreamthroughput 0 >/dev/null
  await_idle
  sent=$(sum_of netstats sent_bytes 0 1 2)
  for node in 0 1 2; do
    echo 5 >"/proc/${servers[node]}/clear_refs" # Resets the peak.
    resident+=("$(kib_of "${servers[node]}" VmRSS)")
  done
  join_fourth
  sent=$(($(sum_of netstats sent_bytes 0 1 2 3) - sent))
  await_idle
  for node in 0 1 2; do
    grown=$(($(kib_of "${servers[node]}" VmHWM) - resident[node] > grown ?
      $(kib_of "${servers[node]}" VmHWM) - resident[node] : grown))
  done
  local peak keys
  peak=$(kib_of "${servers[3]}" VmHWM)
  keys=$(figure 3 tablestats keys)
  stored=$(figure 3 tablestats disk_bytes)
  (($(sum_of tablestats keys 0 1 2) + keys == 3 * option[keys])) ||
    fail "the nodes do not hold exactly three copies of each key."

  gyre_rate=$(row Gyre "$keys" "$took" | awk '{ print $NF }')
  printf '\n%-32s %9s %8s %10s\n' 'From 3 to 4 nodes' keys seconds keys/s >"$work/table"
  row 'Gyre, joining' "$keys" "$took" >>"$work/table"
  awk -v sent="$sent" -v own=$((keys * (14 + option[value-size]))) -v stored="$stored" \
    -v peak="$peak" -v grown="$grown" 'BEGIN {
    printf "Gyre sent %.1f MB: %.2fx the names and values that moved, %.2fx their stored size.\n",
      sent / 1e6, sent / own, sent / stored
    printf "Peak memory: %.0f MiB on the joiner, and up to %.0f MiB more than before on the others.\n",
      peak / 1024, grown / 1024 }' >"$work/notes"
}

# Arguments: the workload and the number of connections.
time_clients() {
  local client=(--ports="$ports" --workload="$1" --connections="$2") usual after
  say "Joining under $2 connections of $1"
  drop_fourth
  cli 0 GYRE.ADMIN setstreamthroughput "$default_limit" >/dev/null
  fill "$ports" # So that every cache is warm again.
  await_idle
  usual=$(load "${client[@]}" --seconds="${option[seconds]}")
  load "${client[@]}" --seconds=86400 >"$work/during" &
  local pid=$!
  join_fourth
  kill "$pid" && wait "$pid"
  await_idle
  fill "$ports"
  await_idle
  after=$(load "${client[@]}" --seconds="${option[seconds]}")
  echo "${1^^} $2 $usual $(<"$work/during") $after $took" | awk '{
    printf "%-5s %2d connections | %7.0f %6.2f | %7.0f %6.2f %5.2fx %7.1f | %7.0f %6.2f | %6d\n",
      $1, $2, $3, $5, $11, $13, $13 / $5, $27, $19, $21, $6 + $14 + $22 }' >>"$work/latency"
}

# Arguments: the source, the target, and the first and last slot.
migrate() {
  [[ $(cli "$1" CLUSTER MIGRATESLOTS SLOTSRANGE "$3" "$4" NODE "$(cli "$2" CLUSTER MYID)") == OK ]] ||
    fail "this Valkey has no CLUSTER MIGRATESLOTS. Use 9.0 or later, or --no-valkey."
}

await_slots() { poll "$1" "myself.* $2( |\\r?$)" CLUSTER NODES; }
valkey_agrees() { redis-cli --cluster check "127.0.0.1:$((option[port] + 4))" >/dev/null; }
knows_all() { [[ $(cli "$1" CLUSTER NODES | grep -c 'master.* connected') == 4 ]]; }

# The client follows no redirections, so one node takes all keys and then shares them out.
start_valkey() {
  local node
  for node in 4 5 6 7; do
    mkdir "$work/valkey$node"
    start_server "$work/valkey$node.log" "$valkey" --bind 127.0.0.1 --port $((option[port] + node)) \
      --dir "$work/valkey$node" --save '' --cluster-enabled yes --cluster-allow-replica-migration no
    await "$work/valkey$node.log" grep -qs 'Ready to accept' "$work/valkey$node.log"
    cli "$node" CLUSTER MEET 127.0.0.1 $((option[port] + 4)) >/dev/null
  done
  cli 4 CLUSTER ADDSLOTSRANGE 0 16383 >/dev/null
  for node in 4 5 6 7; do
    await "$work/valkey$node.log" knows_all "$node"
    poll "$node" cluster_state:ok CLUSTER INFO
  done
  say "Loading ${option[keys]} keys into Valkey"
  fill $((option[port] + 4))
  migrate 4 5 5461 10922 && await_slots 5 5461-10922
  migrate 4 6 10923 16383 && await_slots 6 10923-16383
  await "$work/valkey4.log" valkey_agrees
  await_idle
}

valkey_row() {
  row "$1" "$(cli 7 DBSIZE)" "$2" |
    awk -v gyre="$gyre_rate" '{ printf "%s   Gyre has %.2fx the rate\n", $0, gyre / $NF }' \
      >>"$work/table"
}

time_valkey() {
  local start=$EPOCHREALTIME
  migrate 4 7 4096 5460
  migrate 5 7 5461 6826
  migrate 6 7 10923 12287
  await_slots 7 '4096-6826 10923-12287'
  valkey_row 'Valkey, CLUSTER MIGRATESLOTS' "$(since "$start")"
  [[ ${option[rebalance]} == yes ]] || return 0

  await "$work/valkey7.log" valkey_agrees
  migrate 7 4 4096 5460 && await_slots 4 0-5460
  migrate 7 5 5461 6826 && await_slots 5 5461-10922
  migrate 7 6 10923 12287 && await_slots 6 10923-16383
  await "$work/valkey7.log" valkey_agrees
  say "Rebalancing Valkey"
  start=$EPOCHREALTIME
  "$(dirname "$(command -v "$valkey")")/valkey-cli" --cluster rebalance \
    "127.0.0.1:$((option[port] + 4))" --cluster-use-empty-masters >"$work/rebalance.log"
  valkey_row 'Valkey, --cluster rebalance' "$(since "$start")"
}

parse_options "$@"
prepare
ports=${option[port]},$((option[port] + 1)),$((option[port] + 2))
start_filled_gyre
default_limit=$(figure 0 setstreamthroughput mib_per_s)
time_gyre
if [[ ${option[no-latency]} == no ]]; then
  {
    printf '\n%-20s | %-14s | %-29s | %-14s |\n' \
      "Limit $default_limit MiB/s" 'Three nodes' 'During the join' 'Four nodes'
    printf '%-20s | %7s %6s | %7s %6s %6s %7s | %7s %6s | %6s\n' \
      'p99 in ms' ops/s p99 ops/s p99 ratio seconds ops/s p99 errors
  } >"$work/latency"
  time_clients mixed 4
  time_clients mixed 50
fi
stop_servers
if [[ ${option[no-valkey]} == no ]]; then
  start_valkey
  time_valkey
fi
cat "$work/table" <(echo) "$work/notes"
[[ ${option[no-latency]} == yes ]] || cat "$work/latency"
