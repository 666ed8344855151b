#include <algorithm>

#include "tests/catch.hpp"
#include "tests/fuzz/target.hpp"

namespace gyre::fuzz {
namespace {

TEST_CASE("each fuzz target accepts most of its seeds, and survives them damaged") {
  const Target& target = *kTargets.at(GENERATE(range(std::size_t{0}, kTargets.size())));
  CAPTURE(target.name);
  std::vector<std::string> inputs = target.seeds();
  const auto valid = std::ranges::count_if(inputs, target.run);
  CHECK(valid > std::ssize(inputs) * 9 / 10);

  Random random(2);
  for (std::string& input : inputs) {
    for (int flips = 0; flips < 3; ++flips) random.pick(input) = static_cast<char>(random.next());
  }
  CHECK(std::ranges::count_if(inputs, target.run) < valid);
}

}  // namespace
}  // namespace gyre::fuzz
