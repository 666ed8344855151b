# shellcheck shell=bash
# Sourced by the other scripts. GYRE_BUILD_DIR moves the build; GYRE_JOBS sets its parallelism.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$(realpath -m "${GYRE_BUILD_DIR:-$root/build}")

# shellcheck disable=SC2034  # The other scripts use it.
packages=(
  g++ cmake ninja-build pkgconf catch2 redis-tools iproute2 nftables libfaketime
  cppzmq-dev libabsl-dev libboost-dev libcli11-dev libfmt-dev libhiredis-dev libisal-dev
  libleveldb-dev libmimalloc-dev libmsgpack-cxx-dev libnghttp2-dev libprotozero-dev libsnappy-dev
  libsodium-dev libspdlog-dev libtomlplusplus-dev libxxhash-dev libzmq3-dev nlohmann-json3-dev
)

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "$(basename "$0"): $*"
  exit 1
}

# Installs whichever of the named packages are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    say "Without apt, install the equivalents of these Debian packages yourself: $*"
    return
  fi
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "packages are missing, and so is sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing missing packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "apt-get update failed; trying the lists at hand."
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# One job per core, as far as memory allows: a compiler can take 1.5 GiB.
job_count() {
  local cores kib limit
  cores=$(nproc)
  kib=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < kib)); then kib=$((limit / 1024)); fi
  local fit=$((kib / (1536 * 1024)))
  echo "${GYRE_JOBS:-$((fit < 1 ? 1 : fit < cores ? fit : cores))}"
}

configure_options=()

configure() {
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING "${configure_options[@]}" >&2
}

build_targets() {
  configure
  cmake --build "$build" --parallel "$(job_count)" --target "$@" >&2
}
