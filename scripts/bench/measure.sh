# shellcheck shell=bash
# What a row of the plan can do to the system whose turn it is. Each action records its figures
# under the row's `label`, and always the figure "errors".

# The most that any one process of a system has used, by "SYSTEM FIELD" of /proc/PID/status.
declare -A peak_kib

client() {
  "$build/tests/load_client" --keys="$keys" --value_size="$value_size" \
    --connections="${option[connections]}" --seconds="${option[seconds]}" "${target[@]}" "$@"
}

# The kernel keeps no peak of the heap, so it is sampled. This starts no process, to stay cheap.
sample_memory() {
  local pid field status
  for pid in "${servers[@]}"; do
    [[ -e /proc/$pid ]] || fail "a process of $system has ended: $(tail -qn 5 "$work/$system"/*.log)"
    read -rd '' status <"/proc/$pid/status" || true
    for field in RssAnon VmHWM; do
      if [[ $status =~ $field:[[:space:]]*([0-9]+) ]] &&
        ((BASH_REMATCH[1] > ${peak_kib[$system $field]-0})); then
        peak_kib[$system $field]=${BASH_REMATCH[1]}
      fi
    done
  done
}

# Runs the client while sampling memory. Leaves its line in $work/figures, or nothing if it fails.
watch_client() {
  while read -rt 0.1 || (($? > 128)); do sample_memory; done < <(
    client "$@" >"$work/figures" || true
  )
}

# Waits for what a load has left to do, such as compactions and AOF rewrites: until nothing is to be
# written, no process has a child, and they average under a twentieth of a core each.
settle() {
  local before deadline=$((SECONDS + 300)) IFS=,
  # Gyre begins to audit a second after the last write.
  if [[ $kind == gyre ]] && awk '{ exit $7 == 0 }' "$work/figures"; then sleep 1.2; fi
  while ((SECONDS < deadline)); do
    sync -f "$work"
    before=$(cpu_ticks)
    sleep 0.4
    sample_memory
    (($(cpu_ticks) - before > 2 * nodes)) || pgrep -P "${servers[*]}" >/dev/null || return 0
  done
  fail "$system is still busy 300 s after its load."
}

# A client that gives up counts as one error, and the benchmark goes on.
errors_of_client() { awk '{ errors = $4 } END { print NR == 1 ? errors : 1 }' "$work/figures"; }

# A pipeline to etcd is then one transaction, which may have 128 writes.
fill() {
  local label="Loading $keys keys of $value_size bytes" start=$EPOCHREALTIME most=16 connections=50
  [[ $kind != etcd ]] || most=128 connections=8
  local fits=$((262144 / value_size + 1))
  watch_client --workload=fill --pipeline=$((fits < most ? fits : most)) --connections=$connections
  record errors "$(errors_of_client)"
  record seconds "$(since "$start")"
  settle
}

# Arguments: a workload, and further options of the client.
drive() {
  local rate p50 p99 p999 longest longest_write operations figure ticks
  ticks=$(cpu_ticks)
  watch_client --workload="$1" "${@:2}"
  ticks=$(($(cpu_ticks) - ticks))
  settle
  record errors "$(errors_of_client)"
  # shellcheck disable=SC2034  # They are read by name.
  read -r rate p50 p99 _ p999 longest longest_write operations <"$work/figures" || return 0
  for figure in rate p50 p99 p999 longest longest_write; do record $figure "${!figure}"; done
  record cpu_us "$(awk "BEGIN { print $ticks * 10000 / $operations }")"
  record heap_mib $((${peak_kib[$system RssAnon]} / 1024))
  record resident_mib $((${peak_kib[$system VmHWM]} / 1024))
}

# Earlier writes owe audits, which go slowly. A repair does them at once.
stay_idle() {
  local ticks seconds=$((option[seconds] * 3))
  ask_gyre 0 repair >/dev/null
  settle
  ticks=$(cpu_ticks)
  sleep "$seconds"
  record errors 0
  record cpu_percent "$(awk "BEGIN { print ($(cpu_ticks) - $ticks) / $seconds / $nodes }")"
}

answers_reads() {
  client --workload=get --seconds=0 --connections="$nodes" >"$work/figures" 2>/dev/null &&
    [[ $(errors_of_client) == 0 ]]
}

# Kills all nodes straight after SETs with these options, so that they have journals to replay.
restart() {
  local start
  watch_client --workload=set "$@"
  record errors "$(errors_of_client)"
  kill_children "${servers[@]}"
  start=$EPOCHREALTIME
  start_system
  await "$(log_of 0)" answers_reads
  record seconds "$(since "$start")"
}
