#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gyre {

struct ChaosResult {
  std::optional<std::string> violation;
  std::size_t replied = 0;
  std::size_t unknown = 0;
  int epochs = 0;
  std::uint64_t events = 0;
};

// One random cluster under a random workload, with faults and ring changes, all drawn from `seed`.
// It is then healed, and must settle, answer for every key, hold no copy that it does not own, and
// have given a linearizable history.
ChaosResult run_chaos(std::uint64_t seed);

}  // namespace gyre
