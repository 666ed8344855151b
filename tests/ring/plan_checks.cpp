#include "tests/ring/plan_checks.hpp"

#include <algorithm>

#include "ring/planner/planner.hpp"
#include "tests/catch.hpp"
#include "tests/ring/least_movement.hpp"

namespace gyre {

void require_balanced(const PlannedCluster& cluster) {
  const auto& tokens = cluster.now().layout.tokens;
  REQUIRE(std::ranges::adjacent_find(tokens, std::greater_equal{}, &VirtualNode::token) ==
          tokens.end());
  const Balance balance = cluster.balance();
  REQUIRE(balance.fullest <= 1.01);
  REQUIRE(balance.emptiest >= 0.97);
}

bool require_good_plan(const PlannedCluster& cluster) {
  require_balanced(cluster);
  const double movement = cluster.movement().ratio();
  if (movement <= 1.05) return true;
  CAPTURE(movement);
  // The thresholds of tightness hold for three replicas.
  if (cluster.now().layout.replicas == kDefaultReplicas) {
    REQUIRE((cluster.tight() || cluster.two_way()));
    REQUIRE(movement <= 2);
  }
  return false;
}

bool require_best_plan(const PlannedCluster& cluster) {
  if (require_good_plan(cluster)) return true;
  const Movement movement = cluster.movement();
  const double possible =
      least_movement(cluster.before().layout, cluster.before().members, cluster.now().members,
                     kShareLimits.floor, kShareLimits.ceiling);
  REQUIRE(possible > kMovementLimit * movement.least);
  REQUIRE(movement.moved >= possible - 1e-9);
  REQUIRE(movement.moved <= 1.05 * possible);
  return false;
}

}  // namespace gyre
