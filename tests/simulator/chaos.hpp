#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace gyre {

// What a run did. Many runs that count too few of something have not tested it.
enum class Tally : std::uint8_t {
  events,
  simulated_ms,
  scans,
  replied,
  refused,
  unknown,
  faults,
  ring_changed,
  epochs,
  aborted,
  removed,
  replaced,
  disk_failures,
  mended_losses,
  // From the nodes' own counters, which a restart clears.
  hinted_records,
  repaired_records,
  expired_keys,
  purged_tombstones,
  purged_under_load,
  count_
};

struct Tallies {
  std::array<std::uint64_t, static_cast<std::size_t>(Tally::count_)> values{};

  std::uint64_t& operator[](Tally tally) { return values.at(static_cast<std::size_t>(tally)); }
  bool operator==(const Tallies&) const = default;
};

struct ChaosResult {
  std::optional<std::string> violation;
  Tallies tallies;
};

// One random cluster under a random workload, with faults and ring changes, all drawn from `seed`.
// It is then healed, and must settle, converge with no command, answer for every key, and have
// given a linearizable history.
ChaosResult run_chaos(std::uint64_t seed);

}  // namespace gyre
