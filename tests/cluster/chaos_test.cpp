#include "tests/simulator/chaos.hpp"

#include "tests/catch.hpp"

namespace gyre {
namespace {

TEST_CASE("a seed replays the same run") {
  const auto seed = GENERATE(range(1U, 11U));
  ChaosResult first = run_chaos(seed);
  CHECK(first.tallies[Tally::events] > 1000);
  CHECK(first.tallies != run_chaos(seed + 1).tallies);
  CHECK(first.tallies == run_chaos(seed).tallies);
}

}  // namespace
}  // namespace gyre
