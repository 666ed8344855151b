#include "ring/advice.hpp"

#include <cmath>

#include "ring/exposure.hpp"
#include "ring/planner/planner.hpp"
#include "ring/walk.hpp"
#include "tests/catch.hpp"
#include "tests/process/mentions.hpp"
#include "tests/ring/fixtures.hpp"

namespace gyre {
namespace {

using Racks = std::vector<std::vector<double>>;

// The weights of the nodes of racks a, b, c...
std::vector<Profile> racks_of(const Racks& racks, bool own_hosts = true) {
  std::vector<Profile> profiles;
  char rack = 'a';
  for (const auto& weights : racks) {
    for (const double weight : weights) {
      profiles.push_back(in_rack({rack}, weight, std::to_string(own_hosts ? profiles.size() : 0)));
    }
    ++rack;
  }
  return profiles;
}

std::vector<std::string> advice_for(const std::vector<Profile>& profiles) {
  const auto members = members_of(profiles);
  return explain_imbalance(plan_layout({"dc", 3, {}}, {}, members), members);
}

std::string only_remark(const std::vector<Profile>& profiles) {
  const auto advice = advice_for(profiles);
  REQUIRE(advice.size() == 1);
  return advice.front();
}

template <typename Failed>
Exposure exposure_to(const std::vector<Route>& routes, Failed failed) {
  Exposure exposure;
  for (const Route& route : routes) {
    const auto dead = static_cast<std::size_t>(std::ranges::count_if(route.current, failed));
    if (2 * dead < route.current.size()) continue;
    ++exposure.ranges;
    exposure.fraction += route.range.fraction();
  }
  return exposure;
}

}  // namespace

TEST_CASE("a sound topology and a single rack get no advice") {
  for (const Racks& racks :
       {Racks{{1}}, Racks{{1, 1}}, Racks{{1, 1, 1}}, Racks{{1, 2, 1, 2, 1}}, Racks{{1}, {1}},
        Racks{{1, 1}, {2}, {1, 1.1}}, Racks{{1, 1}, {1, 1}, {1, 1}, {1}}}) {
    CAPTURE(racks);
    CHECK(advice_for(racks_of(racks)).empty());
    CHECK(advice_for(racks_of(racks, false)).empty());
  }
}

TEST_CASE("advice names the cause, the figures and the remedy") {
  CHECK(only_remark(racks_of({{2, 2}, {2, 2}, {1}})) ==
        "Rack c has 11.1% of the weight (1 of 9) but must hold a copy of every key, because 3 "
        "copies are spread over only 3 racks. It holds 3.00 times what its weight calls for, and "
        "will fill up first. Give the racks equal weight, or add racks.");
  CHECK(only_remark(racks_of({{4, 3}, {1}, {1}, {1}})) ==
        "Rack a has 70% of the weight (7 of 10), which calls for 2.10 copies of every key, but a "
        "rack holds at most one, so the other racks carry the rest. Add weight in other racks; "
        "until then, weight above 1.5 has no effect.");
  for (const bool own_hosts : {false, true}) {
    CHECK_THAT(only_remark(racks_of({{1, 9, 1, 1, 1}}, own_hosts)),
               mentions("Node " + to_string(node_id(2))) && mentions("above 2 has"));
  }
  auto crowded = racks_of({{1, 1, 1, 1, 1, 1}});
  crowded[1].host = crowded[2].host = "0";
  CHECK_THAT(only_remark(crowded), mentions("Host 0 has 50%") && mentions("1.50 copies"));

  CHECK_THAT(only_remark(racks_of({{1, 1, 1}, {1, 1}})),
             mentions("losing rack a would leave 80% of the keys without a majority"));
  const auto lopsided = advice_for(racks_of({{1, 1, 1, 1}, {1}}));
  REQUIRE(lopsided.size() == 2);
  CHECK_THAT(lopsided[1], mentions("Rack b") && mentions("until it weighs 2."));
}

TEST_CASE("advice stays short for a thousand nodes") {
  Racks racks(2, std::vector<double>(500, kLeastWeight));
  racks[0][0] = racks[0][1] = kMostWeight;
  const auto advice = advice_for(racks_of(racks));
  REQUIRE(advice.size() == 3);
  CHECK_THAT(advice[2], mentions("1 other node is too heavy as well."));
}

TEST_CASE("the worst rack and pair are those that trying every failure finds") {
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    const PlannedCluster cluster({1 + seed % 4, 0, {1, 2, 4}, 1 + seed % 5}, 1 + seed % 9, seed);
    const auto& members = cluster.now().members;
    const auto routes = routes_of({&cluster.now().layout, 1}, members);
    const auto of_rack = [&](const std::string& rack) {
      return exposure_to(routes, [&](MemberNumber node) {
        return find_member(members, node)->profile.rack == rack;
      });
    };
    const auto of_nodes = [&](const std::vector<MemberNumber>& nodes) {
      return exposure_to(routes,
                         [&](MemberNumber node) { return std::ranges::count(nodes, node) > 0; });
    };
    CAPTURE(seed);
    const RackExposure rack = worst_rack(routes, members);
    const PairExposure pair = worst_pair(routes);
    CHECK(rack.lost.ranges == of_rack(rack.rack).ranges);
    CHECK(pair.lost.ranges == of_nodes(pair.nodes).ranges);
    double most_by_rack = 0;
    double most_by_pair = 0;
    for (const Member& one : members) {
      most_by_rack = std::max(most_by_rack, of_rack(one.profile.rack).fraction);
      for (const Member& other : members) {
        most_by_pair = std::max(most_by_pair, of_nodes({one.number, other.number}).fraction);
      }
    }
    CHECK(std::abs(rack.lost.fraction - most_by_rack) < 1e-9);
    CHECK(std::abs(pair.lost.fraction - most_by_pair) < 1e-9);
  }
}

}  // namespace gyre
