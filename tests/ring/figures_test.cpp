// Prints the tables of docs/placement.md.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "ring/planner/planner.hpp"
#include "ring/walk.hpp"
#include "tests/catch.hpp"
#include "tests/ring/plan_checks.hpp"

namespace gyre {
namespace {

std::string excess_text(const std::vector<double>& movements) {
  const auto over = std::ranges::count_if(movements, [](double ratio) { return ratio > 1.05; });
  if (over == 0) return "none";
  return fmt::format("{:.1f}%, {:.2f}",
                     100 * static_cast<double>(over) / static_cast<double>(movements.size()),
                     std::ranges::max(movements));
}

}  // namespace

TEST_CASE("figures by size", "[.figures]") {
  const auto milliseconds = [](const auto& work) {
    const std::clock_t start = std::clock();
    work();
    return 1000 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  fmt::print(
      "| Nodes | Racks | Imbalance | Emptiest | Movement | Tight plans | Movement when tight "
      "| Tokens per node | Plan | Walk |\n|---|---|---|---|---|---|---|---|---|---|\n");
  for (const std::uint32_t nodes : {12, 100, 1000}) {
    for (const std::uint32_t racks : {1, 2, 3, 4, 8}) {
      Random random(nodes);
      PlannedCluster cluster({racks, 1, kMixed}, nodes, racks);
      const double first_tokens = cluster.tokens_per_node();
      double slowest = milliseconds([&now = cluster.now()] {
        plan_layout({"dc", kDefaultReplicas, {}}, {}, now.members);
      });
      Balance worst;
      std::map<bool, std::vector<double>> movements;
      for (int step = 0; step < 100; ++step) {
        if (step < 98) {
          cluster.change_at_random(nodes, random);
        } else {
          for (auto left = nodes / 4; left > 0; --left)
            step == 98 ? cluster.leave() : cluster.join();
        }
        slowest = std::max(slowest, milliseconds([&] { cluster.plan(); }));
        require_good_plan(cluster);
        REQUIRE(slowest < 1000);
        const Balance balance = cluster.balance();
        worst = {std::max(worst.fullest, balance.fullest),
                 std::min(worst.emptiest, balance.emptiest)};
        movements[cluster.tight()].push_back(cluster.movement().ratio());
      }
      const auto most = [&](bool tight) {
        return movements[tight].empty() ? ""
                                        : fmt::format("{:.3f}", std::ranges::max(movements[tight]));
      };
      const double walk = milliseconds([&now = cluster.now()] {
        routes_of({&now.layout, 1}, now.members);
      });
      fmt::print(
          "| {} | {} | {:.4f} | {:.3f} | {} | {} | {} | {:.0f}, then {:.0f} | {:.0f} ms | {:.1f} "
          "ms |\n",
          nodes, racks, worst.fullest, worst.emptiest, most(false), movements[true].size(),
          most(true), first_tokens, cluster.tokens_per_node(), slowest, walk);
    }
  }
}

TEST_CASE("figures for small clusters", "[.figures]") {
  constexpr std::size_t kSeveral = 3;  // The column after those of the kinds of change.
  fmt::print(
      "\n| Weights | Racks | Joins | Leaves | New weights | Several at once |\n"
      "|---|---|---|---|---|---|\n");
  for (const auto& weights : {std::vector<double>{1}, std::vector<double>{1, 2, 4}}) {
    for (const std::uint32_t racks : {1, 2, 3, 4, 5}) {
      std::array<std::vector<double>, kSeveral + 1> movements;
      for (std::uint32_t seed = 0; seed < 60; ++seed) {
        const std::uint32_t nodes = 5 + seed % 12;
        Random random(seed);
        PlannedCluster cluster({racks, 0, weights}, nodes, 100 * racks + seed);
        for (int step = 0; step < 20; ++step) {
          CAPTURE(racks, weights, seed, step);
          const auto kind = static_cast<std::size_t>(cluster.change_at_random(nodes, random));
          const std::uint64_t more = random.chance(0.2) ? 1 + random.below(2) : 0;
          for (auto left = more; left > 0; --left) cluster.change_at_random(nodes, random);
          cluster.plan();
          require_best_plan(cluster);
          movements[more > 0 ? kSeveral : kind].push_back(cluster.movement().ratio());
        }
      }
      fmt::print("| {} | {} ", fmt::join(weights, ", "), racks);
      for (const auto& column : movements) fmt::print("| {} ", excess_text(column));
      fmt::print("|\n");
    }
  }
}

}  // namespace gyre
