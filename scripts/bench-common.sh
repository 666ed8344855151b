# shellcheck shell=bash
# Sourced by the benchmarks. Each sets the defaults in `option`, where "no" makes a flag, defines
# `usage`, and calls `prepare`.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

declare -A option
servers=()

parse_options() {
  local name value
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
    if [[ $name != --?* || -z ${option[${name#--}]-} || ! $value =~ ^[1-9][0-9]{0,8}$ ]]; then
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

stop_servers() {
  ((${#servers[@]} == 0)) || kill "${servers[@]}" 2>/dev/null || true
  wait
  servers=()
}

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

prepare() {
  parse_options "$@"
  export LC_ALL=C
  install_packages "${packages[@]}"
  find_valkey
  build_targets gyre load_client

  # Not in /tmp, which is often memory, where fsync costs nothing.
  work=$(mktemp -d "$build/bench.XXXXXX")
  trap 'stop_servers && rm -rf "$work"' EXIT
}
