#include "tests/bench/load_client/workload.hpp"

#include <algorithm>

#include "tests/bench/load_client/data.hpp"
#include "tests/catch.hpp"

namespace gyre::bench {
namespace {

constexpr int kDraws = 100000;

// The sum of n^-0.99 from 1 to `ranks`: the first terms one by one, and the rest as an integral.
double zipfian_weight(double ranks) {
  double sum = 0;
  int n = 1;
  for (; n <= std::min(ranks, 1000.0); ++n) sum += std::pow(n, -0.99);
  return sum + (std::pow(ranks + 0.5, 0.01) - std::pow(n - 0.5, 0.01)) / 0.01;
}

TEST_CASE("Zipfian ranks follow the power law") {
  const Zipfian zipfian;
  for (const std::uint64_t ranks : {1, 2, 10, 1000, 1000000, 1000000000}) {
    int among_them = 0;
    for (int i = 0; i < kDraws; ++i) among_them += zipfian.rank(1.0 * i / kDraws) < ranks ? 1 : 0;
    const auto share = zipfian_weight(static_cast<double>(ranks)) / zipfian_weight(1e10);
    CAPTURE(ranks);
    CHECK(std::abs(1.0 * among_them / kDraws - share) < (ranks <= 2 ? 0.0001 : 0.01));
  }
}

TEST_CASE("a Zipfian workload keeps its mix, and scatters its hot keys") {
  Pipeline pipeline;
  Workload({0.5, Mix::Write::set_after_get}, 10000, Zipfian(), 7).choose(kDraws, pipeline);
  CHECK(std::abs(std::ssize(pipeline.sequel) - kDraws / 2) < kDraws / 100);

  std::vector<int> draws(10000);
  for (const auto& request : pipeline.requests) ++draws.at(request.key);
  const auto hottest = std::ranges::max_element(draws);
  CHECK(std::abs(1.0 * *hottest / kDraws - 0.038) < 0.003);
  CHECK(hottest != draws.begin());
}

TEST_CASE("a value passes the check only whole, and for its own key") {
  for (const std::size_t size : {16, 17, 100}) {
    std::string value;
    append_value(value, 5, 12345, size);
    CHECK(is_value_of(5, size, value));
    CHECK_FALSE(is_value_of(6, size, value));
    CHECK_FALSE(is_value_of(5, size, value.substr(0, size - 1)));
    for (auto& byte : value) {
      byte ^= 1;
      CHECK_FALSE(is_value_of(5, size, value));
      byte ^= 1;
    }
  }
}

}  // namespace
}  // namespace gyre::bench
