#include <array>

#include "ring/planner/planner.hpp"
#include "tests/catch.hpp"
#include "tests/ring/least_movement.hpp"
#include "tests/ring/plan_checks.hpp"

namespace gyre {
namespace {

// Equal nodes with hosts of their own. The racks take turns.
std::vector<Member> equal_nodes(std::size_t count, std::size_t racks) {
  std::vector<Profile> profiles;
  for (std::size_t nth = 0; nth < count; ++nth) {
    profiles.push_back(in_rack(std::to_string(nth % racks), 1, std::to_string(nth)));
  }
  return members_of(profiles);
}

double movement_to(const std::vector<Member>& after, const PlannedCluster::State& state) {
  const Layout next = plan_layout(state.layout, state.members, after);
  return measure_movement(state.layout, state.members, next, after).ratio();
}

}  // namespace

TEST_CASE("any sequence of changes keeps the balance and moves little") {
  int loose = 0;
  for (const Shape& shape : kShapes) {
    for (const std::uint32_t nodes : {5, 12, 40, 100}) {
      Random random(nodes);
      PlannedCluster cluster(shape, nodes, nodes + shape.racks);
      for (int step = 0; step < 30; ++step) {
        CAPTURE(shape.describe(), nodes, step);
        for (auto left = step % 3 == 2 ? 2 + random.below(4) : 1; left > 0; --left) {
          cluster.change_at_random(nodes, random);
        }
        cluster.plan();
        require_good_plan(cluster);
        if (!cluster.tight() && !cluster.two_way()) ++loose;
      }
    }
  }
  CHECK(loose > 400);
}

TEST_CASE("a plan moves more only if every plan would, and then about the least possible") {
  int forced_to_move_more = 0;
  for (Shape shape : kShapes) {
    for (const std::uint32_t replicas : {1, 2, 3, 5}) {
      shape.replicas = replicas;
      Random random(replicas);
      PlannedCluster cluster(shape, 6, shape.racks);
      for (int step = 0; step < 40; ++step) {
        CAPTURE(shape.describe(), step);
        for (auto left = 1 + random.below(3); left > 0; --left) cluster.change_at_random(6, random);
        cluster.plan();
        if (!require_best_plan(cluster)) ++forced_to_move_more;
      }
    }
  }
  CHECK(forced_to_move_more > 20);
}

TEST_CASE("equal racks grow a node at a time, and can then spare any node cheaply") {
  for (const std::size_t racks : {1, 2, 3, 4, 5}) {
    PlannedCluster::State state{{"dc", 3, {}}, {}};
    for (std::size_t nodes = 1; nodes <= 20; ++nodes) {
      CAPTURE(racks, nodes);
      const auto members = equal_nodes(nodes, racks);
      if (nodes > 1) REQUIRE(movement_to(members, state) <= 1.05);
      state = {plan_layout(state.layout, state.members, members), members};
      if (nodes < 4 || nodes % racks != 0) continue;
      const PlannedCluster::State founded{plan_layout({"dc", 3, {}}, {}, members), members};
      for (const Member& leaver : members) {
        auto rest = members;
        std::erase(rest, leaver);
        REQUIRE(movement_to(rest, state) <= 1.05);
        REQUIRE(movement_to(rest, founded) <= 1.05);
      }
    }
  }
}

TEST_CASE("a slight change of weight moves little although a tight plan used up the slack") {
  int strained = 0;
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    Random random(seed);
    PlannedCluster cluster({std::array{1U, 2U, 4U}[seed % 3], 0, {1, 2, 4}}, 9 + seed % 5, seed);
    while (cluster.size() > 5 && cluster.balance().fullest < 1.009) {
      cluster.leave();
      cluster.plan();
    }
    if (cluster.balance().fullest < 1.009) continue;
    ++strained;
    for (const double factor : {1 + 1e-6, 1 - 1e-6, 1.001, 0.999, 1.01, 0.99}) {
      CAPTURE(seed, factor);
      auto members = cluster.now().members;
      random.pick(members).profile.weight *= factor;
      REQUIRE(movement_to(members, cluster.now()) <= 1.05);
    }
  }
  CHECK(strained > 10);
}

TEST_CASE("a join and a leave in one plan move more only across racks, and less than two plans") {
  const auto members = equal_nodes(20, 5);
  const PlannedCluster::State state{plan_layout({"dc", 3, {}}, {}, members), members};
  std::vector<Member> after(members.begin() + 1, members.end());
  after.push_back({node_id(21), MemberNumber{21}, in_rack("0", 1, "new")});
  CHECK(movement_to(after, state) <= 1.05);

  after.back().profile.rack = "1";
  const double share = 3.0 / 20;
  const double possible = least_movement(state.layout, members, after, 0.97, 1.01) / share;
  CHECK(possible > 1.2);
  CHECK(movement_to(after, state) <= 1.01 * possible);
  CHECK(movement_to(after, state) < 1.9);
}

TEST_CASE("a thousand nodes keep the balance and move little") {
  for (const Shape& shape :
       {Shape{1, 1}, Shape{1, 0, kMixed}, Shape{3, 0, kMixed}, Shape{8, 0, kMixed}}) {
    CAPTURE(shape.describe());
    PlannedCluster cluster(shape, 1000, 1);
    require_balanced(cluster);
    for (const int count : {1, 250}) {
      for (const auto change :
           {&PlannedCluster::leave, &PlannedCluster::join, &PlannedCluster::reweight}) {
        for (int i = 0; i < count; ++i) (cluster.*change)();
        cluster.plan();
        CHECK(require_good_plan(cluster));
      }
    }
    CHECK(cluster.tokens_per_node() < 100);
  }
}

}  // namespace gyre
