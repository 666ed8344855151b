#include "ring/planner/planner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>

#include "ring/walk.hpp"
#include "tests/catch.hpp"
#include "tests/ring/fixtures.hpp"
#include "tests/ring/least_movement.hpp"

namespace gyre {
namespace {

const std::vector<double> kMixed{0.5, 1, 1, 2, 4};

const std::vector<Shape> kShapes{
    {1, 1},         {1, 0, kMixed}, {1, 5, kMixed}, {2, 0},         {2, 3, kMixed},
    {3, 0, kMixed}, {4, 0},         {5, 0, kMixed}, {8, 0, kMixed},
};

void check_fair_shares(std::uint32_t replicas, const std::vector<Profile>& profiles,
                       const std::vector<double>& expected) {
  const Shares shares = fair_shares({"dc", replicas, {}}, members_of(profiles));
  REQUIRE(shares.size() == expected.size());
  for (const auto& [member, share] : shares) {
    CAPTURE(member, share);
    CHECK(std::abs(share - expected[static_cast<std::size_t>(member) - 1]) < 1e-12);
  }
}

void require_balanced(const PlannedCluster& cluster) {
  const auto& tokens = cluster.now().layout.tokens;
  REQUIRE(std::ranges::adjacent_find(tokens, std::greater_equal{}, &VirtualNode::token) ==
          tokens.end());
  const Balance balance = cluster.balance();
  REQUIRE(balance.fullest <= 1.01);
  REQUIRE(balance.emptiest >= 0.97);
}

// Tells whether the strict bound on movement applied.
bool require_good_plan(const PlannedCluster& cluster) {
  require_balanced(cluster);
  const bool tight = cluster.tight();
  const Movement movement = cluster.movement();
  REQUIRE(movement.moved <= movement.least * (tight ? 2 : 1.05));
  return !tight;
}

// A join, leave or change of weight that keeps the size within a quarter of `usual_size`.
void change_at_random(PlannedCluster& cluster, std::size_t usual_size, Random& random) {
  if (random.chance(0.3)) {
    cluster.reweight();
  } else if (cluster.size() < usual_size * 3 / 4 + 1 + random.below(usual_size / 2 + 1)) {
    cluster.join();
  } else {
    cluster.leave();
  }
}

double least_movement(const PlannedCluster& cluster) {
  return least_movement(cluster.before().layout, cluster.before().members, cluster.now().members,
                        kShareFloor, kShareCeiling);
}

}  // namespace

TEST_CASE("fair shares follow the weights within the bounds of the walk") {
  const auto a = [](double weight = 1, std::string host = "x") {
    return in_rack("a", weight, std::move(host));
  };
  const Profile b = in_rack("b");
  const Profile c = in_rack("c");
  SECTION("by weight alone") {
    check_fair_shares(2, {a(2), a(), a(), a()}, {0.8, 0.4, 0.4, 0.4});
  }
  SECTION("no node holds more than one copy") {
    check_fair_shares(3, {a(), a(9)}, {1, 1});
    check_fair_shares(3, {a(9), a(2), a(), a(), a()}, {1, 0.8, 0.4, 0.4, 0.4});
  }
  SECTION("with enough racks none holds more than one copy") {
    check_fair_shares(3, {a(3), a(), b, c}, {0.75, 0.25, 1, 1});
    check_fair_shares(2, {a(3), a(), b, c}, {0.75, 0.25, 0.5, 0.5});
  }
  SECTION("with too few racks each holds at least one") {
    check_fair_shares(3, {a(), a(), a(), a(), b}, {0.5, 0.5, 0.5, 0.5, 1});
    check_fair_shares(3, {a(), a(), a(), b, b}, {0.6, 0.6, 0.6, 0.6, 0.6});
  }
  SECTION("likewise hosts") {
    check_fair_shares(2, {a(3), a(), a(1, "y"), a(1, "z")}, {0.75, 0.25, 0.5, 0.5});
    check_fair_shares(3, {a(), a(), a(), a(), a(1, "y")}, {0.5, 0.5, 0.5, 0.5, 1});
  }
}

TEST_CASE("the measures see a lopsided layout and needless movement") {
  const auto members = members_of({in_rack("a"), in_rack("a"), in_rack("a")});
  const auto two = std::span(members).first(2);
  const auto ends = [](std::uint64_t eighths, std::uint32_t owner) {
    return VirtualNode{{(eighths << 61U) - 1}, MemberNumber{owner}};
  };
  const Layout from{"dc", 1, {ends(5, 1), ends(8, 2)}};
  CHECK(measure_balance(from, two).fullest == 1.25);
  CHECK(measure_balance(from, two).emptiest == 0.75);
  CHECK(measure_balance(from, members).emptiest == 0);

  const Layout to{"dc", 1, {ends(3, 1), ends(5, 2), ends(8, 3)}};
  const Movement movement = measure_movement(from, two, to, members);
  CHECK(movement.moved == 0.625);
  CHECK(std::abs(movement.ratio() - 1.875) < 1e-9);
}

TEST_CASE("a small cluster is founded with exact shares") {
  for (const Shape& shape : kShapes) {
    for (std::uint32_t nodes = 1; nodes <= 32; ++nodes) {
      CAPTURE(shape.describe(), nodes);
      const Balance balance = PlannedCluster(shape, nodes, nodes).balance();
      REQUIRE(balance.fullest - balance.emptiest < 1e-6);
    }
  }
}

TEST_CASE("planning is deterministic, and no change moves nothing") {
  PlannedCluster cluster({5, 0, kMixed}, 50, 1);
  cluster.join();
  cluster.leave();
  cluster.plan();
  const auto& [layout, members] = cluster.before();
  CHECK(plan_layout(layout, members, cluster.now().members) == cluster.now().layout);
  cluster.plan();
  CHECK(cluster.movement().moved == 0);
}

TEST_CASE("any sequence of changes keeps the balance and moves little") {
  int strictly_checked = 0;
  for (const Shape& shape : kShapes) {
    for (const std::uint32_t nodes : {5, 12, 40}) {
      Random random(nodes);
      PlannedCluster cluster(shape, nodes, nodes + shape.racks);
      for (int step = 0; step < 50; ++step) {
        CAPTURE(shape.describe(), nodes, step);
        change_at_random(cluster, nodes, random);
        cluster.plan();
        if (require_good_plan(cluster)) ++strictly_checked;
      }
    }
  }
  CHECK(strictly_checked > 500);
}

TEST_CASE("where more must move, a plan is near the least possible") {
  int forced_to_move_more = 0;
  for (Shape shape : kShapes) {
    for (const std::uint32_t replicas : {1, 2, 3, 5}) {
      shape.replicas = replicas;
      Random random(replicas);
      PlannedCluster cluster(shape, 6, shape.racks);
      for (int step = 0; step < 50; ++step) {
        CAPTURE(shape.describe(), step);
        for (auto left = 1 + random.below(3); left > 0; --left)
          change_at_random(cluster, 6, random);
        cluster.plan();
        require_balanced(cluster);
        const Movement movement = cluster.movement();
        if (movement.moved <= 1.05 * movement.least) continue;
        ++forced_to_move_more;
        const double least = least_movement(cluster);
        REQUIRE(movement.moved >= least - 1e-9);
        REQUIRE(movement.moved <= 1.1 * least);
      }
    }
  }
  CHECK(forced_to_move_more > 20);
}

TEST_CASE("racks can be added past the replica count and taken away again") {
  for (const std::size_t per_rack : {1, 2, 15}) {
    std::vector<Profile> profiles;
    for (const char* rack : {"a", "b", "c", "d", "e"}) {
      profiles.insert(profiles.end(), per_rack, in_rack(rack));
    }
    const auto everyone = members_of(profiles);
    auto members = std::span(everyone).first(per_rack);
    Layout layout = plan_layout({"dc", 3, {}}, {}, members);
    for (const std::size_t racks : {2, 3, 4, 5, 4, 3, 2, 1, 4, 1}) {
      CAPTURE(per_rack, racks);
      const auto changed = std::span(everyone).first(racks * per_rack);
      const Layout next = plan_layout(layout, members, changed);
      CHECK(measure_balance(next, changed).fullest <= 1.01);
      CHECK(measure_balance(next, changed).emptiest >= 0.97);
      CHECK(measure_movement(layout, members, next, changed).ratio() <= 1.05);
      layout = next;
      members = changed;
    }
  }
}

TEST_CASE("extreme weights, replica counts and batches of changes stay balanced") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const auto up_to = [&](std::uint64_t most) {
      return 1 + static_cast<std::uint32_t>(random.below(most));
    };
    const Shape shape{up_to(7),
                      up_to(4) - 1,
                      {kLeastWeight, 1, 1, 30, kMostWeight},
                      seed % 10 == 0 ? kMostReplicas : up_to(5)};
    PlannedCluster cluster(shape, up_to(40), seed);
    for (int step = 0; step < 6; ++step) {
      CAPTURE(seed, shape.describe(), step);
      require_balanced(cluster);
      for (auto left = random.below(cluster.size()); left > 0; --left) cluster.leave();
      for (auto left = random.below(12); left > 0; --left) cluster.join();
      cluster.reweight();
      cluster.plan();
    }
  }
}

TEST_CASE("the planner balances tokens that it did not choose") {
  Random random(5);
  const Shape shape{5, 0, kMixed};
  std::vector<Profile> profiles(30);
  for (std::uint32_t nth = 0; nth < profiles.size(); ++nth)
    profiles[nth] = shape.profile(nth, random);
  const auto members = members_of(profiles);
  Layout layout{"dc", 3, {}};
  for (std::uint64_t token = 0; token < 40; ++token) {
    layout.tokens.push_back({{token * token * token}, random.pick(members).number});
  }
  const Balance balance = measure_balance(plan_layout(layout, members, members), members);
  CHECK(balance.fullest <= 1.01);
  CHECK(balance.emptiest >= 0.97);
}

TEST_CASE("tokens do not pile up") {
  for (const Shape& shape : {Shape{1, 1}, Shape{4, 0, kMixed}}) {
    Random random(3);
    PlannedCluster cluster(shape, 20, 3);
    double most = 0;
    for (int step = 0; step < 600; ++step) {
      change_at_random(cluster, 20, random);
      cluster.plan();
      most = std::max(most, cluster.tokens_per_node());
    }
    CHECK(most < 250);
  }
}

TEST_CASE("a thousand nodes keep the balance and move little") {
  for (const Shape& shape : {Shape{1, 1}, Shape{3, 0, kMixed}, Shape{8, 0, kMixed}}) {
    CAPTURE(shape.describe());
    PlannedCluster cluster(shape, 1000, 1);
    require_balanced(cluster);
    for (const int count : {1, 250}) {
      for (const auto change : {&PlannedCluster::leave, &PlannedCluster::join}) {
        for (int i = 0; i < count; ++i) (cluster.*change)();
        cluster.plan();
        CHECK(require_good_plan(cluster));
      }
    }
    CHECK(cluster.tokens_per_node() < 100);
  }
}

// Prints the table of docs/placement.md.
TEST_CASE("placement figures", "[.figures]") {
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
          change_at_random(cluster, nodes, random);
        } else {
          for (auto left = nodes / 4; left > 0; --left)
            step == 98 ? cluster.leave() : cluster.join();
        }
        slowest = std::max(slowest, milliseconds([&] { cluster.plan(); }));
        require_balanced(cluster);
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

}  // namespace gyre
