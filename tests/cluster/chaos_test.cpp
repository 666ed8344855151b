#include "tests/simulator/chaos.hpp"

#include <cstdlib>

#include "tests/catch.hpp"

namespace gyre {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

TEST_CASE("random faults and ring changes keep every history linearizable", "[chaos]") {
  const auto first = setting("GYRE_SIM_SEED", 1);
  const auto runs = setting("GYRE_SIM_RUNS", 300);
  ChaosResult total;
  for (auto seed = first; seed < first + runs; ++seed) {
    const ChaosResult result = run_chaos(seed);
    INFO("replay: GYRE_SIM_LOG=1 GYRE_SIM_SEED=" << seed
                                                 << " GYRE_SIM_RUNS=1 cluster_tests [chaos]");
    INFO(result.violation.value_or("").substr(0, 2000));
    CHECK_FALSE(result.violation.has_value());
    total.replied += result.replied;
    total.unknown += result.unknown;
    total.epochs += result.epochs;
  }
  if (runs < 100) return;
  // The runs did work, changed rings, and were hurt.
  CHECK(total.replied > 200 * runs);
  CHECK(static_cast<std::uint64_t>(total.epochs) > 2 * runs);
  CHECK(total.unknown > runs / 2);
}

TEST_CASE("a seed replays the same run") {
  const ChaosResult first = run_chaos(7);
  const ChaosResult again = run_chaos(7);
  CHECK(first.events > 1000);
  CHECK(first.events == again.events);
  CHECK(first.replied == again.replied);
  CHECK(first.events != run_chaos(8).events);
}

}  // namespace
}  // namespace gyre
