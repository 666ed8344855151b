# shellcheck shell=bash
# Starts the systems of the plan and gives them turns. Only one runs at a time. The others are
# suspended, so that not even their periodic work counts against it.
#
# Of the system whose turn it is, these are set: `system`, `kind`, `nodes`, `settings`, `servers`,
# `first_port`, `keys`, `value_size`, and `target`, the client's options for reaching it. A kind has
# the functions start_KIND, and aim_at_KIND, which waits until it serves and sets `target`.

declare -A pids_of data_of
system=
waitaof=

# Debian's etcd is newer than conda-forge's. It is only unpacked, as installing starts a service.
find_etcd() {
  etcd=${ETCD_SERVER:-$(command -v etcd || echo "$build/etcd/usr/bin/etcd")}
  command -v "$etcd" >/dev/null && return
  [[ -z ${ETCD_SERVER-} ]] || fail "ETCD_SERVER is $etcd, which is not a program."
  say "Unpacking Debian's etcd-server into $build/etcd"
  (cd "$work" && apt-get download -qq etcd-server >&2) &&
    dpkg-deb -x "$work"/etcd-server*.deb "$build/etcd" && return
  fail "found no etcd. Put 3.4 or later on PATH or in ETCD_SERVER, or run apt-get update."
}

# Prints the nodes' ports, each after $1, with commas between.
each_port() { seq -s , -f "${1-}%.0f" "$first_port" $((first_port + nodes - 1)); }

log_of() { echo "$work/$system/$1.log"; }

start_gyre() {
  local node
  [[ -d $work/secrets ]] || "$gyre" keygen "$work/secrets" >/dev/null
  for ((node = 0; node < nodes; node++)); do
    start_server "$(log_of "$node")" "$gyre" node --data-dir "$work/$system/$node" \
      --listen "127.0.0.1:$((first_port + node))" --seeds "$(each_port 127.0.0.1:)" \
      --rack "r$((node % 3 + 1))" "${settings[@]}"
  done
}

# Arguments: the number of a node, then a command of gyre.
ask_gyre() {
  local secrets=()
  [[ ${settings[0]-} != --secrets ]] || secrets=("${settings[@]:0:2}")
  "$gyre" "${@:2}" --node "127.0.0.1:$((first_port + $1))" "${secrets[@]}"
}

gyre_sees_all() { [[ $(ask_gyre "$1" status 2>/dev/null | grep -c '^UN ') == "$nodes" ]]; }

aim_at_gyre() {
  local node
  for ((node = nodes - 1; node >= 0; node--)); do await "$(log_of "$node")" gyre_sees_all "$node"; done
  target=(--ports="$(each_port)")
  [[ ${settings[0]-} != --secrets ]] || target+=(--password_file="${settings[1]}/password")
}

# The long timeout lets replication outlast being suspended.
start_valkey() {
  local node role=()
  for ((node = 0; node < nodes; node++)); do
    mkdir "$work/$system/$node"
    start_server "$(log_of "$node")" "$valkey" --bind 127.0.0.1 --port $((first_port + node)) \
      --dir "$work/$system/$node" --save '' --repl-diskless-sync-delay 0 --repl-timeout 86400 \
      "${settings[@]}" "${role[@]}"
    await "$(log_of "$node")" grep -qs 'Ready to accept connections' "$(log_of "$node")"
    role=(--replicaof 127.0.0.1 "$first_port")
  done
}

replicas_are_online() {
  [[ $(redis-cli -p "$first_port" INFO replication | grep -c state=online) == $((nodes - 1)) ]]
}

aim_at_valkey() {
  await "$(log_of 0)" replicas_are_online
  target=(--ports="$first_port")
  ((nodes > 1)) || return 0
  [[ -n $waitaof ]] || choose_waitaof
  target+=(--waitaof="$waitaof")
}

# WAITAOF can follow each write or each pipeline. The faster way counts.
choose_waitaof() {
  local way rate best=0 rates=
  for way in write pipeline; do
    rate=$(client --workload=set --pipeline=16 --seconds=1 --value_size=100 --waitaof=$way)
    rate=${rate%% *} rates+="${rates:+, }$rate per $way"
    if ((rate > best)); then best=$rate waitaof=$way; fi
  done
  say "Valkey gets WAITAOF per $waitaof (SETs a second: $rates)"
}

# The quota is the largest that etcd recommends. It holds a whole run's history, so that etcd need
# not spend time on compacting that.
start_etcd() {
  local node client peer members=
  for ((node = 0; node < nodes; node++)); do
    members+=${members:+,}$node=http://127.0.0.1:$((first_port + nodes + node))
  done
  for ((node = 0; node < nodes; node++)); do
    client=http://127.0.0.1:$((first_port + node))
    peer=http://127.0.0.1:$((first_port + nodes + node))
    start_server "$(log_of "$node")" "$etcd" --name "$node" --data-dir "$work/$system/$node" \
      --listen-client-urls "$client" --advertise-client-urls "$client" \
      --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" \
      --initial-cluster "$members" --quota-backend-bytes $((8 << 30)) "${settings[@]}"
  done
}

# Arguments: a port, a path and a JSON body.
ask_etcd() { curl -sf --noproxy '*' --max-time 10 "http://127.0.0.1:$1/v3/$2" -d "$3"; }

# Sets `leader` to its port.
find_etcd_leader() {
  local leads='"member_id":"([0-9]+)".*"leader":"\1"'
  for ((leader = first_port; leader < first_port + nodes; leader++)); do
    ask_etcd "$leader" maintenance/status '{}' | grep -qE "$leads" && return
  done
  return 1
}

# etcd is at its best through the leader. And every read of version 3.4 copies a buffer as large as
# the last burst of writes, which slows it fourfold, until a commit without keys frees the buffer.
# Granting a lease makes such a commit, within 100 ms.
aim_at_etcd() {
  local leader
  await "$(log_of 0)" find_etcd_leader
  ask_etcd "$leader" lease/grant '{"TTL": 86400}' >/dev/null || fail "etcd granted no lease."
  sleep 0.2
  target=(--protocol=etcd --ports="$leader")
}

discard_system() {
  local doomed
  read -ra doomed <<<"${pids_of[$1]}"
  kill_children "${doomed[@]}"
  rm -rf "${work:?}/$1"
  sync -f "$work"
  unset "pids_of[$1]" "data_of[$1]" "peak_kib[$1 RssAnon]" "peak_kib[$1 VmHWM]"
  [[ $system != "$1" ]] || system='' servers=()
}

start_system() {
  servers=()
  mkdir -p "$work/$system"
  "start_$kind"
  pids_of[$system]=${servers[*]}
}

# Arguments: a system, and the keys and value size that it is to hold.
give_turn() {
  local further
  [[ ${data_of[$1]-$2} == "$2" ]] || discard_system "$1"
  [[ -z $system || $system == "$1" ]] || kill -STOP "${servers[@]}"
  system=$1
  IFS='|' read -r _ kind nodes further < <(look_up planned_systems "$system")
  read -ra settings <<<"$further"
  read -r keys value_size <<<"$2"
  first_port=$(cells planned_systems | awk -F '|' -v name="$system" -v port="${option[port]}" \
    '$1 == name { print port + 10 * (NR - 1) }')

  if [[ -z ${pids_of[$system]-} ]]; then
    start_system
    data_of[$system]=$2
    "aim_at_$kind"
    fill
  fi
  read -ra servers <<<"${pids_of[$system]}"
  kill -CONT "${servers[@]}"
  "aim_at_$kind"
}
