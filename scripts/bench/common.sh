# shellcheck shell=bash
# Sourced by the benchmarks. Each sets the defaults in `option`, where "no" makes a flag and
# another word a list of words, defines `usage`, and calls `parse_options` and `prepare`.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

declare -A option
servers=()

parse_options() {
  local name value form
  while (($# > 0)); do
    if [[ $1 == --?* && ${option[${1#--}]-} == no ]]; then
      option[${1#--}]=yes
      shift
      continue
    fi
    case $1 in
      -h | --help) usage && exit ;;
      --*=*) name=${1%%=*} value=${1#*=} ;;
      *) name=$1 value=${2-} && (($# > 1)) && shift ;;
    esac
    shift
    form='^[1-9][0-9]{0,8}$'
    [[ $name != --?* || ${option[${name#--}]-} != [a-z]* ]] || form='^[a-z][a-z,-]*$'
    if [[ $name != --?* || -z ${option[${name#--}]-} || ! $value =~ $form ]]; then
      say "$(basename "$0"): cannot use '$name $value'. Each N in --help is a positive number."
      exit 2
    fi
    option[${name#--}]=$value
  done
}

find_valkey() {
  valkey=${VALKEY_SERVER:-$(command -v valkey-server || echo "$build/valkey/bin/valkey-server")}
  command -v "$valkey" >/dev/null && return
  [[ -z ${VALKEY_SERVER-} ]] || fail "VALKEY_SERVER is $valkey, which is not a program."
  command -v micromamba >/dev/null ||
    fail "found no valkey-server. Put Valkey 7.2 or later on PATH or in VALKEY_SERVER," \
      "or install micromamba so that this script can fetch it."
  say "Installing valkey-server from conda-forge into $build/valkey"
  micromamba create -y -q -p "$build/valkey" --override-channels -c conda-forge valkey-server >&2
}

# Arguments: the log, and the command. An empty environment leaves every setting at its default.
start_server() {
  env -i PATH="$PATH" "${@:2}" >>"$1" 2>&1 &
  servers+=($!)
}

# Ends these children at once, even if they are suspended.
kill_children() {
  (($# > 0)) || return 0
  { kill -KILL "$@" || true; wait "$@" || true; } 2>/dev/null
}

# The hundredths of a second of CPU that `servers` have used, with their finished children.
cpu_ticks() {
  local files=("${servers[@]/#//proc/}")
  awk '{ sum += $14 + $15 + $16 + $17 } END { print sum }' "${files[@]/%//stat}"
}

since() { awk -v start="$1" -v now="$EPOCHREALTIME" 'BEGIN { print now - start }'; }

# Waits until the command succeeds, for as long as the server started last is alive.
await() {
  local log=$1 deadline=$((SECONDS + 60))
  shift
  until "$@"; do
    if ((SECONDS > deadline)) || ! kill -0 "${servers[-1]}" 2>/dev/null; then
      tail -n 20 "$log" >&2
      fail "a server did not start; its log is above. If a port is in use, give --port."
    fi
    sleep 0.1
  done
}

clean_up() {
  local children
  mapfile -t children < <(jobs -p)
  kill_children "${children[@]}"
  rm -rf "$work"
}

prepare() {
  export LC_ALL=C
  install_packages "${packages[@]}"
  find_valkey
  gyre=${GYRE_BINARY:-$build/gyre}
  [[ -n ${GYRE_BINARY-} ]] || build_targets gyre
  build_targets load_client
  command -v "$gyre" >/dev/null || fail "GYRE_BINARY is $gyre, which is not a program."

  [[ $(stat -f -c %T "$build") != @(tmpfs|ramfs) ]] ||
    fail "$build is in memory, where fsync costs nothing. Set GYRE_BUILD_DIR to a place on disk."
  work=$(mktemp -d "$build/bench.XXXXXX")
  trap clean_up EXIT
}
